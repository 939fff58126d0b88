"""The base class of messages, and the syntax of their placeholders and plural forms."""

import re
from collections.abc import Mapping
from functools import cache, lru_cache
from string import Template
from typing import Any, ClassVar, Self, cast

from pydantic import BaseModel, create_model

from playprint_app.i18n.catalog_files import load_former_defaults
from playprint_app.i18n.locales import ENGLISH, Locale

_PLURAL_FORMS = re.compile(
    r"(?P<prefix>\$\{?(?P<name>\w+)[^$\[\n]{0,20})\[(?P<forms>[^|\]]*\|[^\]]*)\]", re.ASCII
)
_RIGHT_TO_LEFT = re.compile("[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]")
_SIGNED_NUMBER = re.compile(r"(?:(?<![^\s(*])-|(?<!\d)[+−])\d+(?:[.,]\d+)*")


def substitute_placeholders(
    text: str, values: Mapping[str, object], locale: Locale, category: str | None = None
) -> str:
    """Replace each `$name` in `text` with its item of `values`, leaving unknown placeholders.

    >>> values = {"a": "+1", "b": 2}
    >>> substitute_placeholders("$a [point|points], $b [point|points]", values, ENGLISH)
    '+1 point, 2 points'

    Args:
        text: A message. `[one|other]` after a placeholder lists its plural forms.
        values: The value of each placeholder.
        locale: Selects plural forms, and rewrites each value that is a number or a percentage.
        category: A plural category to use instead of those of `values`.

    Returns:
        The text to display.
    """

    def select_form(match: re.Match[str]) -> str:
        selected = category or locale.get_plural_category(values.get(match["name"]))
        return match["prefix"] + locale.select_plural_form(match["forms"].split("|"), selected)

    if "[" in text:
        text = _PLURAL_FORMS.sub(select_form, text)
    if locale is not ENGLISH:
        values = {name: locale.localize_number(str(value)) for name, value in values.items()}
    return Template(text).safe_substitute(values)


def isolate_signed_numbers(text: str) -> str:
    """Keep each sign left of its number if `text` is right-to-left. This is a Jinja filter."""
    if text.isascii() or not _RIGHT_TO_LEFT.search(text):
        return text
    return _SIGNED_NUMBER.sub("\N{LEFT-TO-RIGHT ISOLATE}\\g<0>\N{POP DIRECTIONAL ISOLATE}", text)


class Texts(BaseModel, frozen=True):
    """Messages with `$name` placeholders. A field's name is its key, and its default is English.

    Attributes:
        locale: The locale of the defaults and of numbers. `localize` sets it in a subclass.
    """

    locale: ClassVar[Locale] = ENGLISH

    @classmethod
    def get_source_type(cls) -> type[Self]:
        """Return the class with the English defaults."""
        return cls if cls.locale is ENGLISH else cast(type[Self], cls.__base__)

    def localize(self, locale: Locale) -> Self:
        """Return these messages in `locale`. Those that were set explicitly are unchanged."""
        if locale is self.locale:
            return self
        localized: Self = _build_localized_type(self.get_source_type(), locale)(
            **{key: getattr(self, key) for key in self.model_fields_set}
        )
        return localized

    def format_message(self, name: str, **values: object) -> str:
        """Return the message `name` with `values` substituted, leaving unknown placeholders."""
        text: str = getattr(self, name)
        if "$" not in text:
            return text
        return _format_message(text, self.locale, **{key: str(v) for key, v in values.items()})

    def list_plural_forms(self, name: str) -> dict[str, str]:
        """Return the message `name` by plural category, for a script to fill its placeholder."""
        text, locale = getattr(self, name), self.locale
        categories = "one", *locale.plural_categories
        return {c: substitute_placeholders(text, {}, locale, c) for c in categories}

    def is_reworded(self, name: str) -> bool:
        """Return whether the message `name` is no English, translated or former default."""
        text = getattr(self, name)
        defaults = [cls.model_fields[name].default for cls in (type(self), self.get_source_type())]
        return text not in defaults and (name, text) not in load_former_defaults()


@lru_cache(maxsize=4096)
def _format_message(text: str, locale: Locale, /, **values: str) -> str:
    return isolate_signed_numbers(substitute_placeholders(text, values, locale))


@cache
def _build_localized_type(source_type: type[Texts], locale: Locale) -> Any:
    if locale is ENGLISH:
        return source_type
    fields: dict[str, Any] = {
        key: (str, locale.translate_message(key, field.default))
        for key, field in source_type.model_fields.items()
    }
    localized_type = create_model(source_type.__name__, __base__=source_type, **fields)
    localized_type.locale = locale
    return localized_type
