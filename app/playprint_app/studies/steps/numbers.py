"""Parses numbers as participants type them."""

import re

from playprint_app.i18n.locales import get_locale
from playprint_app.studies.messages import PageTexts

# The Unicode minus, the Arabic decimal separator and comma, and the full-width punctuation.
_TO_ASCII = str.maketrans("\u2212\u066b\u060c\uff0b\uff0c\uff0d\uff0e", "-,,+,-.")
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")
_THOUSANDS = re.compile(r"[+-]?(?!0)\d{1,3}([.,])\d{3}")


def parse_number(text: str, language: str, texts: PageTexts) -> float:
    """Parses a number with a decimal point or a decimal comma, in any script's digits.

    >>> parse_number("1,5", "en", PageTexts()), parse_number("−2.125", "en", PageTexts())
    (1.5, -2.125)

    Args:
        text: The answer, stripped of whitespace.
        language: The study's language code. `1.500` is a decimal only if it writes them so.
        texts: The error messages in the participant's language.

    Returns:
        The number.

    Raises:
        ValueError: If `text` is not a number, or if its separator could also group thousands.
    """
    number = text.translate(_TO_ASCII)
    if not _NUMBER.fullmatch(number):
        raise ValueError(texts.not_a_number)
    locale = get_locale(language)
    is_known = locale.tag.partition("-")[0] == language.lower().partition("-")[0]
    has_decimal_point = is_known and locale.decimal_symbol == "."
    if (match := _THOUSANDS.fullmatch(number)) and not (match[1] == "." and has_decimal_point):
        whole, decimal = number.replace(match[1], ""), f"{number}0"
        raise ValueError(texts.format_message("ambiguous_number", whole=whole, decimal=decimal))
    return float(number.replace(",", "."))
