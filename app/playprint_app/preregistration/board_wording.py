"""Finds the messages about kinds of boards that a study does not have."""

import re
from collections.abc import Iterable, Sequence
from typing import get_args

from playprint.designs import Design
from playprint.environment.grid import OFFSETS
from playprint_app.play.rules import RuleName, get_applicable_rules
from playprint_app.studies.steps.check import RULES_BY_QUESTION
from playprint_app.studies.steps.tutorials import build_tutorials

_GRIDS: set[RuleName] = {"moves", "path", "grid"}
_CARDS: set[RuleName] = {"gambles", "cards"}
_LOTTERIES: set[RuleName] = {"coins", "lotteries", *_CARDS}

# A message whose key matches a pattern is shown only if one of its rules applies.
RULES_BY_PATTERN: dict[str, set[RuleName]] = {
    **{f"rule_{rule}": {rule} for rule in get_args(RuleName)},
    **{f"ask_{name}(_.+)?": rules for name, rules in RULES_BY_QUESTION.items()},
    "|".join(OFFSETS): _GRIDS | _CARDS,
    "board_count|moves_left|move_number|new_board|board": _GRIDS | {"route", "graph"},
    "position|row|column|wall": _GRIDS | {"route"},
    "lane_.+|route_.+": {"route"},
    "state_position|sure_transition|all_states": {"graph"},
    "stochastic_transition": {"transitions"},
    "slip|slipped": {"slips"},
    "choice_count|choose|for_sure|even_chance|probability|last_choice": _CARDS,
    "coin|coin_landed|lottery_.+|alternatives": _LOTTERIES,
    "outcome_hidden|practice_hidden|all_outcomes": {"hidden"},
}


def find_unused_keys(
    keys: Iterable[str], designs: Sequence[Design], hides_outcomes: bool
) -> set[str]:
    """Return the wording `keys` that only boards unlike those of `designs` can show.

    Args:
        keys: Any wording keys. One that is not known to depend on the boards is never returned.
        designs: The designs of a study's game steps, in order.
        hides_outcomes: Whether the study hides the results of lotteries.
    """
    # A step describes the games ahead of it, and may do so for any one of them.
    groups = [group for i, design in enumerate(designs) for group in ([design], designs[i:])] or [
        []
    ]
    rules = {
        r for group in groups for r in get_applicable_rules(*group, hides_outcomes=hides_outcomes)
    }
    tutorials = [tutorial for group in groups for tutorial in build_tutorials(group)]
    guides = {prompt.text_key for tutorial in tutorials for prompt in tutorial.prompts}
    actions = {
        action for design in designs for s in set(design.shapes) for action in s.topology.actions
    }

    def is_unused(key: str) -> bool:
        if key.startswith("guide_"):
            return key not in guides
        if not designs:  # a practice step then has a default grid
            return key.startswith(("rule_", "lane_", "route_"))
        if key in OFFSETS and key not in actions:
            return True
        patterns = RULES_BY_PATTERN.items()
        return any(re.fullmatch(pattern, key) and rules.isdisjoint(r) for pattern, r in patterns)

    return set(filter(is_unused, keys))
