"""Renders a program as an English sentence."""

import re
from collections.abc import Callable

from playprint.acba.programs import Program
from playprint.acba.simplification import simplify

_VARIABLES = {
    "PropPayoff": "their last offer",
    "OffPayoff": "the last reply",
    "InitPropPayoff": "their first offer",
    "InitOffPayoff": "the first reply",
    "MeanPropPayoff": "their mean offer so far",
    "MinPropPayoff": "their lowest offer so far",
    "PrevPropPayoff": "their second-last offer",
    "Round": "the round number",
}
_PHRASES = {
    "+": "{} plus {}",
    "-": "{} minus {}",
    "*": "{} times {}",
    "/": "{} divided by {}",
    "^": "{} to the power of {}",
    "max": "the larger of {} and {}",
    "min": "the smaller of {} and {}",
    "?": "if {} is zero then {}, if positive {}, otherwise {}",
}


def reading(program: Program, target: str | None = None) -> str:
    """Return `program` as a sentence about offers or, if given, about the column `target`."""
    simplified = simplify(program)
    program = simplified if simplified.length < program.length else program
    words = format_phrase(program, _format_variable if target is None else str)
    always = "" if program.variables else "always "
    if target is not None:
        return f"{target} is {always}{words}."
    if program.symbol == "PropPayoff":
        return "Repeats their last offer."
    return f"{always}asks for".capitalize() + f" {words}."


def format_phrase(program: Program, format_name: Callable[[str], str], nested: bool = False) -> str:
    """Return `program` in words, with `format_name` for variables and brackets if `nested`."""
    if not isinstance(program.symbol, str):
        return f"{program.symbol:.10g}"
    if not program.children:
        return format_name(program.text)
    symbol, (first, *rest) = program.symbol, program.children
    if symbol in ("max", "min") and first.children and not rest[0].children:
        first, rest = rest[0], [first]
    if symbol in ("max", "min") and not first.children and rest[0].children:
        limit = "at least" if symbol == "max" else "at most"
        inner, bound = (format_phrase(child, format_name) for child in (rest[0], first))
        words = f"{inner}, but {limit} {bound}"
    else:
        # A sum needs no brackets around its products, nor around a sum that comes first.
        plain = [("+", "-", "*", "/"), ("*", "/")] if symbol in ("+", "-") else [()] * 4
        parts = (
            format_phrase(child, format_name, nested=child.symbol not in symbols)
            for child, symbols in zip(program.children, plain, strict=False)
        )
        words = _PHRASES[symbol].format(*parts)
    return f"({words})" if nested else words


def _format_variable(name: str) -> str:
    if name not in _VARIABLES and (item := re.fullmatch(r"(Prop|Off)(.+)", name)):
        item_name = re.sub(r"(?<=.)(?=[A-Z])", " ", item[2]).lower()
        return f"their {item_name} in {_VARIABLES[item[1] + 'Payoff']}"
    return _VARIABLES.get(name, name)
