"""Translates the default texts of a protocol when it is saved.

The translations are stored like any other wording, so a catalog's later changes reach no running
study. The catalog key of a step's text is its kind and its field path, such as `consent.agree`.
"""

from collections.abc import Callable
from typing import Any

from pydantic import BaseModel

from playprint_app.i18n.catalog_files import load_former_defaults
from playprint_app.i18n.locales import ENGLISH, Locale
from playprint_app.studies.protocol import Protocol
from playprint_app.studies.steps.base import Step

type TextConverter = Callable[[str, str], str]


def translate_protocol(protocol: Protocol, previous: Protocol | None) -> Protocol:
    """Puts the texts of `protocol` that the researcher has not edited into its language.

    Args:
        protocol: The protocol to save.
        previous: The protocol that it replaces, if any. If that has the same locale, only omitted
            texts are translated, so that a text can be reworded to the English default.

    Returns:
        `protocol` with translated texts.
    """
    locale = protocol.texts.locale
    previous_locale = previous.texts.locale if previous else ENGLISH
    skips_explicit = previous_locale is locale
    return convert_texts(protocol, _create_translator(previous_locale, locale), skips_explicit)


def translate_step(step: Step, locale: Locale) -> Step:
    """Returns the new `step` with its English default texts translated into `locale`."""
    return convert_texts(step, locale.translate_message)


def _create_translator(previous_locale: Locale, locale: Locale) -> TextConverter:
    former_defaults = load_former_defaults() if locale.has_catalog else {}

    def translate_text(key: str, text: str) -> str:
        source = former_defaults.get((key, text)) or previous_locale.find_source(key, text)
        return locale.translate_message(key, source)

    return translate_text


def convert_texts[Value](
    value: Value, convert: TextConverter, skips_explicit: bool = False, key: str = ""
) -> Value:
    """Applies `convert` to every string in a protocol or a part of one.

    Args:
        value: A model, a tuple or a scalar.
        convert: Maps a catalog key and a string to the new string.
        skips_explicit: Whether to convert only the strings that are defaults of omitted fields.
        key: The catalog key of `value`.

    Returns:
        A converted copy of `value`.
    """
    converted: Any = value
    if isinstance(value, str) and not skips_explicit:
        converted = convert(key, value)
    elif isinstance(value, tuple):
        converted = tuple(convert_texts(item, convert, skips_explicit, key) for item in value)
    elif isinstance(value, BaseModel):
        prefix = f"{value.kind}." if isinstance(value, Step) else f"{key}." if key else ""
        changes = {}
        for name, item in value:
            is_skipped = skips_explicit and name in value.model_fields_set
            # The key of a message is its bare field name.
            item_key = "" if prefix + name == "texts" else prefix + name
            if (new_item := convert_texts(item, convert, is_skipped, item_key)) != item:
                changes[name] = new_item
        converted = value.model_copy(update=changes)
    result: Value = converted
    return result
