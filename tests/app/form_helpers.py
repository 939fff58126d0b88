"""Reads a page's forms as a browser would submit them."""

from dataclasses import dataclass, field
from html.parser import HTMLParser

NAVIGATION_HEADERS = {"Accept": "text/html"}


@dataclass
class ParsedForm:
    url: str
    fields: dict = field(default_factory=dict)
    text_names: list = field(default_factory=list)
    buttons: dict = field(default_factory=dict)


class FormParser(HTMLParser):
    def __init__(self, url):
        super().__init__()
        self.url, self.forms, self.form, self.text, self.control = url, [], None, "", {}

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        name, kind = attributes.get("name"), attributes.get("type")
        if tag == "form" and attributes.get("method") == "post":
            self.form = ParsedForm(str(self.url.join(attributes.get("action", ""))))
            self.forms.append(self.form)
        if self.form is None:
            return
        if tag in ("button", "textarea", "select"):
            self.text, self.control = "", attributes
        if tag == "option":
            self.text, self.option = "", attributes
        if name and tag in ("input", "textarea") and kind in (None, "text", "number", "email"):
            self.form.text_names.append(name)
        is_toggle = kind in ("checkbox", "radio")
        is_included = "checked" in attributes if is_toggle else kind != "file"
        if tag == "input" and name and is_included:
            value = attributes.get("value", "on" if is_toggle else "")
            self.form.fields.setdefault(name, []).append(value)

    def handle_data(self, data):
        self.text += data

    def handle_endtag(self, tag):
        if self.form is None:
            return
        name = self.control.get("name")
        if tag == "form":
            self.form = None
        elif tag == "button":
            self.form.buttons[self.text.strip()] = self.control
        elif tag == "textarea":
            self.form.fields[name] = [self.text.replace("\n", "\r\n")]
        elif tag == "option" and ("selected" in self.option or name not in self.form.fields):
            self.form.fields[name] = [self.option.get("value", self.text)]


def parse_forms(page):
    parser = FormParser(page.url)
    parser.feed(page.text)
    return parser.forms


def press_button(client, page, label, files=None, **changes):
    """Submit the first form of `page` that has the button `label`, with `changes` typed in."""
    form = next(form for form in parse_forms(page) if label in form.buttons)
    button = form.buttons[label]
    url = page.url.join(button["formaction"]) if "formaction" in button else form.url
    pressed = {button["name"]: button.get("value", "")} if "name" in button else {}
    data = form.fields | pressed | changes
    return client.post(url, data=data, files=files, headers=NAVIGATION_HEADERS)
