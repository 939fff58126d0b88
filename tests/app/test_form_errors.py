"""Posts invalid values in the text fields of the researchers' forms, and reads the messages."""

import re
from html import unescape

from tests.app.form_helpers import parse_forms
from tests.app.helpers import PATH
from tests.app.study_helpers import STEP_KINDS, StudyClient, sqlite_only

from playprint_app.accounts.tables import users

INVALID_VALUES = ("", "-7.5", "9" * 30, "Deutsch? " * 250)
# Pydantic's wording, a regular expression, a field's name in the source, or a Python value.
RAW_TEXT = re.compile(
    r"should (be|have|match)|[Ff]ield required|unable to parse|Value error|pydantic|\[A-Za-z"
    r"|\b[a-z]+_[a-z_]+\b|\w\[\d+\]|\w\.\d+\.\w|\bNone\b"
)
PAGES = [
    *("/designs/new", "/analyses/explain", "/analyses/reproduce", "/tokens", "/people", "/studies"),
    *(f"{{study}}{page}" for page in ("", "/settings", "/pay", "/recruit", "/protocol")),
    *(f"{{study}}/steps/new/{kind}" for kind in STEP_KINDS),
    *("{study}/results", "{study}/explain", "/sharing{study}", "{design}"),
]


def list_names(form):
    """Return the text fields, with one row of each list or table."""
    by_pattern = {re.sub(r"^\w+\.(?!items)|\d", ".", name): name for name in form.text_names}
    return list(by_pattern.values())


@sqlite_only
def test_invalid_values_get_plain_messages(db, owner):
    db.execute_write(users.update().values(is_admin=True))
    study = StudyClient(
        owner, ["game", "negotiation"], PATH, "draft", {"way": "personal"}, conditions=["a", "b"]
    )
    faults, messages, seen_urls = {}, set(), set()
    for pattern in PAGES:
        page = owner.get(pattern.format(study=study.url, design=f"/designs/{study.design_id}"))
        assert page.status_code == 200, pattern
        for form in (form for form in parse_forms(page) if form.url not in seen_urls):
            seen_urls.add(form.url)
            files = {"file": ("table.csv", b"")} if pattern == "/analyses/explain" else None
            fields = {k: v for k, v in form.fields.items() if k != "submission_key"}
            for name in list_names(form):
                for value in INVALID_VALUES:
                    response = owner.post(
                        form.url, data=fields | {name: value}, files=files, follow_redirects=False
                    )
                    assert response.status_code < 500, (form.url, name, value)
                    alerts = r'(?s)(?:id="error"[^>]*>|data-error-page.*?<p>)(.*?)</p>'
                    for message in map(unescape, re.findall(alerts, response.text)):
                        messages.add(message)
                        if RAW_TEXT.search(message):
                            faults[message[:200]] = pattern, name
    assert faults == {}
    assert len(messages) > 80
