"""A study's language translates its default texts and sets its number formats."""

import json
import lzma
import sqlite3
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import pytest
from tests.app.form_helpers import press_button
from tests.app.study_helpers import PROTOCOL_TYPE, StudyClient, sqlite_only

from playprint_app.i18n.catalog_files import load_catalog
from playprint_app.i18n.locales import get_locale
from playprint_app.i18n.texts import substitute_placeholders
from playprint_app.studies.payment.terms import Payment, PaymentTerms
from playprint_app.studies.translation import convert_texts, translate_protocol

RELEASED_DATABASE = Path(__file__).parents[1] / "released" / "database.sqlite.xz"


def edit_form(owner, url, **changes):
    assert press_button(owner, owner.get(url), "Save", **changes).status_code == 200


def create_protocol(language, **settings):
    steps = [{"kind": "consent", "name": "consent"}]
    return PROTOCOL_TYPE(language=language, steps=steps, **settings)


@pytest.mark.parametrize(
    ("language", "start", "money", "percent"),
    [
        ("en", "Start", "€1.50", "12.5%"),
        ("de", "Starten", "1,50\xa0€", "12,5\xa0%"),
        ("DE-ch", "Starten", "€\xa01.50", "12.5%"),
        ("es", "Empezar", "1,50\xa0€", "12,5\xa0%"),
        ("es-MX", "Empezar", "€1.50", "12.5%"),
        ("fr-XX", "Commencer", "1,50\xa0€", "12,5\xa0%"),
        ("zh-CN", "开始", "€1.50", "12.5%"),
        ("zh-TW", "Start", "€1.50", "12.5%"),
        ("tr", "Start", "€1,50", "%12,5"),
        ("qqq", "Start", "€1.50", "12.5%"),
    ],
)
def test_language_code_selects_catalog_and_formats(language, start, money, percent):
    texts = create_protocol(language).texts
    terms = PaymentTerms(Payment(currency="€"), 0, texts)
    assert (texts.start, terms.format_money(150), terms.currency_label) == (start, money, "€")
    assert texts.locale.localize_number("12.5%").replace("\u202f", "\xa0") == percent


@pytest.mark.parametrize(
    ("language", "forms", "expected"),
    [
        ("en", "a|b", {0: "b", 1: "a", "−1": "a", 1.5: "b", 21: "b"}),
        ("fr", "a|b", {0: "a", 1: "a", "+1,5": "a", 1.5: "a", 2: "b"}),
        ("ru", "a|b|c", {1: "a", 21: "a", 3: "b", 5: "c", 11: "c"}),
        ("ja", "a|b", {1: "a", 2: "b"}),
    ],
)
def test_plural_form_follows_locale(language, forms, expected):
    locale, text = get_locale(language), f"$count [{forms}]"
    actual = {n: substitute_placeholders(text, {"count": n}, locale)[-1] for n in expected}
    assert actual == expected


def test_datetime_follows_locale():
    time = datetime(2027, 3, 4, 15, 30, tzinfo=UTC)
    assert get_locale("de").format_datetime(time) == "4. März 2027, 15:30 UTC"


def test_stored_texts_load_unchanged_and_missing_ones_are_translated():
    stored = json.loads(create_protocol("en").model_dump_json()) | {"language": "de"}
    del stored["texts"]["back"]
    protocol = PROTOCOL_TYPE.model_validate(stored)
    stored["texts"]["back"] = "Zurück"
    assert protocol.model_dump(mode="json") == stored


def test_study_of_released_version_is_translated_whole(tmp_path):
    path = tmp_path / "released.sqlite"
    path.write_bytes(lzma.decompress(RELEASED_DATABASE.read_bytes()))
    with closing(sqlite3.connect(path)) as connection:
        rows = connection.execute("SELECT protocol FROM study_versions").fetchall()
    catalog, untranslated = load_catalog("zh"), set()
    keys = {key for key, _ in catalog} - {"questionnaire.questions.text"}  # the fixture has its own

    def collect_untranslated(key, text):
        if key in keys and text not in catalog.values():
            untranslated.add((key, text))
        return text

    for (stored,) in rows:
        previous = PROTOCOL_TYPE.model_validate_json(stored)
        changed = PROTOCOL_TYPE.model_validate(dict(previous) | {"language": "zh"})
        convert_texts(translate_protocol(changed, previous), collect_untranslated)
    assert rows and untranslated == set(), "add replaced defaults to former_defaults.po"


@sqlite_only
def test_changing_language_translates_only_unedited_texts(db, owner):
    study = StudyClient(owner, ["consent", "game"], state="draft", texts={"onward": "Los"})
    edit_form(owner, f"{study.url}/steps/0", heading="Willkommen")
    english = study.load(db).protocol

    def list_texts():
        protocol = study.load(db).protocol
        consent, texts = protocol.steps[0], protocol.texts
        return [consent.heading, consent.decline, texts.onward, texts.back]

    edit_form(owner, f"{study.url}/settings", language="de")
    assert list_texts() == ["Willkommen", "Ich willige nicht ein", "Los", "Zurück"]
    edit_form(owner, f"{study.url}/settings", language="fr")
    assert list_texts() == ["Willkommen", "Je n’accepte pas", "Los", "Retour"]
    edit_form(owner, f"{study.url}/settings", language="en")
    assert study.load(db).protocol == english


@sqlite_only
def test_wording_overrides_translation_and_new_steps_are_translated(db, owner):
    study = StudyClient(owner, ["game"], state="draft", language="de", texts={"onward": "Los"})
    edit_form(owner, f"{study.url}/wording", back="Go back", onward="")
    study.add_step("questionnaire")
    protocol = study.load(db).protocol
    assert (protocol.texts.back, protocol.texts.onward) == ("Go back", "Weiter")
    assert [step.heading for step in protocol.steps] == ["Das Spiel", "Einige Fragen"]
    assert protocol.steps[1].questions[0].text == "Wie alt sind Sie?"
    assert "A language model" in owner.get(f"{study.url}/wording").text
