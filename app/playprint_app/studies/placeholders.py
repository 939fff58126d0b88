"""Finds placeholders in a protocol that participants would see unsubstituted.

This is not a model validator, because stored protocols that contain them must still load.
"""

import re
from collections.abc import Collection, Iterator
from string import Template

from playprint_app.studies.protocol import Protocol
from playprint_app.studies.steps.base import Step
from playprint_app.studies.steps.context import TEXT_PLACEHOLDERS
from playprint_app.web.forms import get_schema

# What `Template` substitutes, and what only looks as if it would: `${a`, `$минуты` and `{a}`.
_CANDIDATE = re.compile(
    r"\$\$|\$(?P<named>[a-z_][a-z0-9_]*)|\$\{(?P<braced>\w+)\}|\$\{\w*|\$[^\W\d]\w*"
    r"|\{(?P<bare>\w+)\}",
    re.IGNORECASE,
)


def find_placeholder_problems(protocol: Protocol) -> list[str]:
    """Returns a message for each text of `protocol` with a placeholder that it does not support."""
    problems = [problem for step in protocol.steps for problem in _find_problems_in_step(step)]
    for key, field in protocol.texts.get_source_type().model_fields.items():
        names = Template(field.default).get_identifiers()
        if placeholder := _find_unknown_placeholder(getattr(protocol.texts, key), names):
            problems.append(_format_problem(f"Wording of “{field.default}”", placeholder, names))
    return problems


def _find_problems_in_step(step: Step) -> Iterator[str]:
    for key, node in get_schema(type(step))["properties"].items():
        location, value = f"Step {step.name}, {node['label']}", getattr(step, key)
        if node.get("widget") == "prose":
            if placeholder := _find_unknown_placeholder(value, TEXT_PLACEHOLDERS):
                yield _format_problem(location, placeholder, TEXT_PLACEHOLDERS)
        else:
            names = Template(step.model_dump_json(include={key})).get_identifiers()
            if name := next((name for name in names if name in TEXT_PLACEHOLDERS), None):
                yield f"{location}: ${name} is filled in only in a step's main text."


def _find_unknown_placeholder(text: str, names: Collection[str]) -> str | None:
    for match in _CANDIDATE.finditer(text):
        if match["bare"]:
            if match["bare"] in names:
                return match[0]
        elif match[0] != "$$" and (match["named"] or match["braced"]) not in names:
            return match[0]
    return None


def _format_problem(location: str, placeholder: str, names: Collection[str]) -> str:
    supported = ", ".join(f"${name}" for name in names)
    advice = f"Use {supported}, or $$ for a dollar sign." if names else "This text has no values."
    return f"{location}: {placeholder} would not be filled in. {advice}"
