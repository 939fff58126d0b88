"""The options of the protocol form, and its conversion to and from a protocol's values."""

from collections.abc import Iterator, Sequence
from itertools import combinations, permutations
from typing import Any

from starlette.datastructures import FormData

from playprint.core.errors import InputError
from playprint.population.samples import MAX_CONDITIONS
from playprint.population.schedules import format_change
from playprint_app.preregistration.document import (
    ExclusionRules,
    PrimaryEstimand,
    ProtocolDocument,
)
from playprint_app.preregistration.games import StudyGame, find_occasions
from playprint_app.studies.protocol import Protocol
from playprint_app.web.forms import label_errors, read_text_fields

ANSWER_FIELDS = ("question", "operator", "value")
ERROR_LABELS = {
    "trait": "Primary trait",
    "other": "Any other rule",
    "answers": "Rules on answers",
    "min_minutes": "Shortest duration",
    "max_minutes": "Longest duration",
}

type Comparisons = dict[str, dict[str, Any]]


def list_comparisons(
    protocol: Protocol, games: dict[str, StudyGame], scores: Sequence[str]
) -> Comparisons:
    """Return the `PrimaryEstimand` fields of each option by its label, with the default first."""
    names = sorted(protocol.conditions[:MAX_CONDITIONS], key=lambda n: n.casefold() != "control")
    return {
        **dict(_iter_repeated_comparisons(games, names)),
        **{f"{c} − {b}": {"condition": c, "baseline": b} for b, c in permutations(names, 2)},
        "The mean in the population": {},
        **{f"Correlation with {score}": {"score": score} for score in scores},
    }


def _iter_repeated_comparisons(
    games: dict[str, StudyGame], conditions: list[str]
) -> Iterator[tuple[str, dict[str, Any]]]:
    for occasions in dict.fromkeys(tuple(find_occasions(games, key)) for key in games):
        for change in combinations(occasions, 2):
            label, fields = f"Change {format_change(*change)}", {"change": change}
            if len(conditions) < 2:
                yield label, fields
                continue
            for baseline, name in permutations(conditions, 2):
                pair = {"condition": name, "baseline": baseline}
                yield f"{label}, {name} − {baseline}", fields | pair
            yield from ((f"{label} in {c}", fields | {"condition": c}) for c in conditions)
        if occasions:
            yield f"Retest reliability of {' and '.join(occasions)}", {"retest": occasions}


def parse_protocol_form(
    form: FormData, comparisons: Comparisons
) -> tuple[PrimaryEstimand, ExclusionRules]:
    """Return the values in `form`, or raise an `InputError` that labels the invalid field."""
    comparison = comparisons.get(str(form.get("comparison")))
    if comparison is None:
        raise InputError("Choose what is compared; the study may have changed meanwhile.")
    game, _, trait = str(form.get("measure", "")).rpartition(" ")
    fields = read_text_fields(form)
    rows = zip(*(form.getlist(f"answers.{name}") for name in ANSWER_FIELDS), strict=False)
    answers = [dict(zip(ANSWER_FIELDS, (str(c).strip() for c in row), strict=True)) for row in rows]
    if any(rule["question"] and not rule["value"] for rule in answers):
        raise InputError("A rule on an answer needs the answer or number to compare with.")
    primary = {"game": game, "trait": trait, "adjusted_for": form.getlist("adjusted_for")}
    exclusions: dict[str, object] = {
        **{
            name: fields[name] for name in ("other", "min_minutes", "max_minutes") if name in fields
        },
        **{name: name in form for name in ("flagged", "unfinished")},
        "timing_flags": form.getlist("timing_flags"),
        "answers": [rule for rule in answers if rule["question"]],
    }
    with label_errors(ERROR_LABELS):
        estimand = PrimaryEstimand.model_validate(primary | comparison)
        return estimand, ExclusionRules.model_validate(exclusions)


def get_comparison_fields(primary: PrimaryEstimand) -> dict[str, Any]:
    """Return the fields of `primary` that `list_comparisons` sets."""
    return primary.model_dump(exclude_none=True, exclude={"game", "trait", "adjusted_for"})


def build_protocol_form(document: ProtocolDocument, comparisons: Comparisons) -> FormData:
    """Return the form that would register the values of `document` again."""
    primary, rules = document.primary, document.exclusions
    fields = get_comparison_fields(primary)
    values = rules.model_dump(exclude={"answers", "timing_flags"})
    return FormData(
        [
            ("measure", f"{primary.game} {primary.trait}"),
            ("comparison", next((key for key in comparisons if comparisons[key] == fields), "")),
            *((name, str(value)) for name, value in values.items() if value),
            *(("adjusted_for", name) for name in primary.adjusted_for),
            *(("timing_flags", name) for name in rules.timing_flags),
            *((f"answers.{name}", value) for rule in rules.answers for name, value in rule),
        ]
    )
