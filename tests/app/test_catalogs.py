"""Every shipped language translates exactly the current messages, with their placeholders."""

import json
import re
from collections import Counter
from string import Template

import pytest
from babel.messages.pofile import read_po
from tests.app.study_helpers import PROTOCOL_TYPE

from playprint_app.i18n.catalog_files import CATALOG_DIRECTORY, list_catalog_languages, load_catalog
from playprint_app.i18n.locales import MONEY_MESSAGE, get_locale
from playprint_app.i18n.texts import substitute_placeholders
from playprint_app.negotiation.routes import SETTINGS as NEGOTIATION_SETTINGS
from playprint_app.studies.participation.visitors import VisitorTexts
from playprint_app.studies.translation import convert_texts

LANGUAGES = ("de", "es", "fr", "zh")
# The last component of the key of a string that participants never see.
NON_MESSAGE_FIELDS = {"kind", "name", "design", "type", "picture", "option_order"}
NON_MESSAGE_KEYS = {"language", "feedback", "payment.bonus", "payment.currency"}


def list_messages():
    """The key and the English text of each message of the default steps and starter studies."""
    steps = [kind.create_default(name, "", ()) for name, kind in PROTOCOL_TYPE.step_kinds.items()]
    messages = {}

    def collect_message(key, text):
        is_identifier = "." in key and key.rpartition(".")[2] in NON_MESSAGE_FIELDS
        if text and not is_identifier and key not in NON_MESSAGE_KEYS:
            messages[key, text] = None
        return text

    for protocol in (PROTOCOL_TYPE(steps=steps), PROTOCOL_TYPE(**NEGOTIATION_SETTINGS)):
        convert_texts(protocol, collect_message)
    convert_texts(VisitorTexts(), collect_message)
    return [message for message in messages if message != MONEY_MESSAGE]


def format_entries(messages):
    quote = json.JSONEncoder(ensure_ascii=False).encode
    return "".join(f'\nmsgctxt "{key}"\nmsgid {quote(text)}\nmsgstr ""\n' for key, text in messages)


def test_shipped_languages_are_listed():
    assert list_catalog_languages() == LANGUAGES


@pytest.mark.parametrize("language", LANGUAGES)
def test_catalog_has_exactly_the_current_messages(language):
    messages, catalog = list_messages(), load_catalog(language)
    if missing := [message for message in messages if message not in catalog]:
        pytest.fail(f"Translate these in catalogs/{language}/:\n{format_entries(missing)}")
    assert catalog.keys() - set(messages) == set(), "remove these outdated entries"


@pytest.mark.parametrize("language", LANGUAGES)
def test_catalog_files_have_no_duplicate_entry(language):
    counts = Counter()
    for path in (CATALOG_DIRECTORY / language).glob("*.po"):
        with path.open("rb") as file:
            counts.update((entry.context, entry.id) for entry in read_po(file) if entry.id)
    assert [entry for entry, count in counts.items() if count > 1] == []


@pytest.mark.parametrize("language", LANGUAGES)
def test_translation_keeps_placeholders_and_markup(language):
    def extract_syntax(text):
        return set(Template(text).get_identifiers()), text.count("**"), text.count("\n\n")

    for (key, source), translation in load_catalog(language).items():
        assert extract_syntax(translation) == extract_syntax(source), key
        values = dict.fromkeys(Template(source).get_identifiers(), 2)
        rendered = substitute_placeholders(translation, values, get_locale(language))
        assert not re.search(r"[$|]", rendered), key
