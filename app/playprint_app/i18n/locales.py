"""The translations, plural rules and number formats of a language code, from Babel's CLDR data."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from functools import cache, lru_cache

import babel
from babel import dates, numbers
from babel.core import get_global, parse_locale

from playprint_app.i18n.catalog_files import list_catalog_languages, load_catalog

# The key and the English text of the one message that is translated from CLDR data.
MONEY_MESSAGE = "money", "$currency$amount"

_PLURAL_CATEGORIES = "zero", "one", "two", "few", "many", "other"
_LANGUAGE_RANGE = re.compile(r"(?:^|,) *([A-Za-z]{2,3}(?:-[A-Za-z0-9]{2,8}){0,2})\b")
_MAX_ACCEPTED_LANGUAGES = 10
_NUMERAL = re.compile(r"[+−-]?\d+(\.\d+)?%?")


class Locale:
    """The conventions of one language and region. `get_locale` returns the shared instances.

    Attributes:
        tag: The BCP 47 tag of the CLDR locale.
        has_catalog: Whether Playprint ships a translation for it.
        decimal_symbol: The decimal separator.
        plural_categories: The CLDR plural categories of the language, ending with "other".
    """

    def __init__(self, cldr: babel.Locale) -> None:
        self._cldr = cldr
        self.tag = str(cldr).replace("_", "-")
        self.has_catalog = cldr.language in list_catalog_languages() and _has_usual_script(cldr)
        self.decimal_symbol = numbers.get_decimal_symbol(cldr)
        used_categories = {*cldr.plural_form.tags, "other"}
        self.plural_categories = [name for name in _PLURAL_CATEGORIES if name in used_categories]
        percent = cldr.percent_formats[None]
        self._percent_affixes = percent.prefix[0], percent.suffix[0]
        catalog = load_catalog(cldr.language) if self.has_catalog else {}
        self._translations = {**catalog, MONEY_MESSAGE: _get_money_pattern(cldr)}
        self._sources = {(key, text): source for (key, source), text in self._translations.items()}

    def translate_message(self, key: str, source: str) -> str:
        """Return the translation of the message `key` with the English `source`, or `source`."""
        return self._translations.get((key, source), source)

    def find_source(self, key: str, text: str) -> str:
        """Return the English text that the message `key` translates as `text`, or `text`."""
        return self._sources.get((key, text), text)

    def localize_number(self, text: str) -> str:
        """Rewrite `text` if it is one number or percentage as `web.formatting` writes them.

        Digits are not grouped, since a reader could take the separator for a decimal one.

        >>> get_locale("de").localize_number("−2.5"), get_locale("tr").localize_number("30%")
        ('−2,5', '%30')
        """
        if not _NUMERAL.fullmatch(text):
            return text
        number = text.replace(".", self.decimal_symbol)
        return number[:-1].join(self._percent_affixes) if text[-1] == "%" else number

    def get_plural_category(self, value: object) -> str:
        """Return the CLDR plural category of the number `value`, or "other" for any other text."""
        text = str(value).lstrip("+−-").replace(self.decimal_symbol, ".")
        if text == "1":  # also in a language without plurals, which may be shown English texts
            return "one"
        is_number = _NUMERAL.fullmatch(text) and text[-1] != "%"
        return self._cldr.plural_form(Decimal(text)) if is_number else "other"

    def select_plural_form(self, forms: Sequence[str], category: str) -> str:
        """Select from two `forms` for "one" and the rest, or from one for each plural category."""
        if len(forms) == 2 or category not in self.plural_categories:
            return forms[0] if category == "one" else forms[-1]
        return forms[min(self.plural_categories.index(category), len(forms) - 1)]

    def join_items(self, items: Iterable[str]) -> str:
        """Join `items` with the language's list separator, without a conjunction."""
        separator: str = self._cldr.list_patterns["standard"]["middle"].format("", "")
        return separator.join(items)

    def format_datetime(self, time: datetime) -> str:
        """Format `time`, which must be in UTC, to the minute and with the month's name."""
        date = dates.format_date(time, "long", self._cldr)
        return f"{date}, {dates.format_time(time, 'short', locale=self._cldr)} UTC"


def _has_usual_script(cldr: babel.Locale) -> bool:
    """Return False for a locale such as zh-TW, whose script is not that of its catalog."""
    return cldr.script in (None, parse_locale(get_global("likely_subtags")[cldr.language])[2])


def _get_money_pattern(cldr: babel.Locale) -> str:
    pattern = cldr.currency_formats["standard"]
    prefix, suffix = pattern.prefix[0], pattern.suffix[0]
    space = "\N{NO-BREAK SPACE}" * any(map(str.isspace, prefix + suffix))
    return space.join(["$amount", "$currency"] if "¤" in suffix else ["$currency", "$amount"])


@cache
def _create_locale(identifier: str) -> Locale:
    return Locale(babel.Locale.parse(identifier))


@lru_cache(maxsize=256)
def get_locale(code: str) -> Locale:
    """Return the CLDR locale of the language `code`, or of its longest known prefix, or English."""
    subtags = code.split("-")
    for length in range(len(subtags), 0, -1):
        with suppress(ValueError, LookupError, babel.UnknownLocaleError):
            return _create_locale(str(babel.Locale.parse("_".join(subtags[:length]))))
    return _create_locale("en")


def negotiate_locale(accept_language: str) -> Locale:
    """Return the first locale with a catalog in an `Accept-Language` header, or else English.

    >>> negotiate_locale("it-IT, fr-CA;q=0.9, en;q=0.8").tag, negotiate_locale("en, de").tag
    ('fr-CA', 'en')
    """
    # Browsers list languages in order of preference, so the weights add nothing.
    for code in _LANGUAGE_RANGE.findall(accept_language)[:_MAX_ACCEPTED_LANGUAGES]:
        if code.lower().partition("-")[0] == "en":
            break
        if (locale := get_locale(code)).has_catalog:
            return locale
    return ENGLISH


ENGLISH = get_locale("en")
