"""The rules found in board play, their held-out losses, and their description in words."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from playprint.acba.heuristics.features import is_indicator
from playprint.acba.paired import PairedDifference, compute_ratio_difference
from playprint.acba.program_text import format_phrase
from playprint.acba.programs import Program, parse
from playprint.acba.summary_text import REHEARSAL_NOTICE, format_interval
from playprint.core.schema import FrozenModel

EVERYONE = "Everyone"


class RuleFit(FrozenModel):
    """A rule fitted to all moves, and the held-out loss of the search that found it.

    Attributes:
        program: The score of an option, in log odds.
        signs: The sign of each term's weight, strongest term first.
        lapse: The probability of a random move.
        losses: Each participant's total loss, under rules found without the boards scored.
    """

    program: str
    signs: dict[str, int]
    lapse: float
    losses: list[float]


class GroupRules(FrozenModel):
    """The best rule with one term, and the shortest adequate rule, of some `participants`."""

    name: str
    participants: list[str]
    single: RuleFit
    shared: RuleFit
    baseline_losses: list[float]
    """Each participant's held-out loss under prospect theory, fitted to this group."""


class LossRow(NamedTuple):
    """One model's held-out loss per move, and its difference from prospect theory's."""

    model: str
    program: str
    loss: float
    difference: PairedDifference | None


class MovesFindings(FrozenModel):
    """The result of `explain_moves`. Lists follow `participants`; losses are totals in nats.

    Attributes:
        words: The words for each feature.
        omitted_count: The number of participants who played fewer than two boards.
        groups: The rules of everyone, and then of each group.
        own: Each participant's own rule.
    """

    title: str
    words: dict[str, str]
    participants: list[str]
    participant_groups: dict[str, str]
    omitted_count: int
    move_counts: list[int]
    uniform_losses: list[float]
    groups: list[GroupRules]
    own: list[RuleFit]
    simulated: bool

    def compare_losses(self, group: GroupRules) -> dict[str, LossRow]:
        """Return the rows `shared`, `single`, `own`, `prospect_theory` and `chance` of `group`."""
        rows = np.isin(self.participants, group.participants)
        counts, baseline = np.array(self.move_counts)[rows], np.array(group.baseline_losses)

        def build_row(model: str, program: str, losses: np.ndarray) -> LossRow:
            difference = (
                None if losses is baseline else compute_ratio_difference(losses - baseline, counts)
            )
            return LossRow(model, program, float(losses.sum() / counts.sum()), difference)

        own = np.array([fit.losses[0] for fit in self.own])[rows]
        return {
            "shared": build_row(
                "The shortest rule", group.shared.program, np.array(group.shared.losses)
            ),
            "single": build_row(
                "One feature alone", group.single.program, np.array(group.single.losses)
            ),
            "own": build_row("A separate rule for each person", "", own),
            "prospect_theory": build_row("Prospect theory", "", baseline),
            "chance": build_row("Choosing at random", "", np.array(self.uniform_losses)[rows]),
        }

    def describe_rule(self, signs: dict[str, int]) -> str:
        """Return what a rule with `signs` favours and avoids, as a sentence."""
        clauses = [self._describe_term(parse(term), sign > 0) for term, sign in signs.items()]
        text = "; ".join(clauses) or "no rule predicts better than chance"
        return f"{text[0].upper()}{text[1:]}."

    def _describe_term(self, term: Program, is_positive: bool) -> str:
        verb = "favours" if is_positive else "avoids"
        words = [self.words.get(node.text, "") for node in term.children or [term]]
        if is_indicator(term):
            return f"{verb} {words[0]}"
        if term.children and is_indicator(term.children[1]):
            return f"{verb} {words[1]} more the higher {words[0]}"
        phrase = format_phrase(term, self.words.__getitem__)
        if term.symbol in ("min", "max"):
            phrase = f"{words[1]}, counting only {'losses' if term.symbol == 'min' else 'gains'}"
        return f"{'maximises' if is_positive else 'minimises'} {phrase}"

    def count_leading_terms(self) -> list[tuple[str, dict[str, int]]]:
        """Return each strongest term of a person's own rule in words, with its count by group."""
        leading = {
            name: self.describe_rule(dict(list(fit.signs.items())[:1]))
            for name, fit in zip(self.participants, self.own, strict=True)
        }
        return [
            (text, {g.name: sum(leading[n] == text for n in g.participants) for g in self.groups})
            for text, _ in Counter(leading.values()).most_common()
        ]

    def describe_comparison(self, group: GroupRules) -> str:
        """Return how the shortest rule of `group` compares with prospect theory."""
        rows = self.compare_losses(group)
        rule, difference = rows["shared"], rows["shared"].difference
        assert difference
        return (
            f"It predicts held-out boards {difference.describe_sign()} prospect theory: a loss of "
            f"{rule.loss:.3f} a move against {rows['prospect_theory'].loss:.3f} (difference "
            f"{format_interval(difference, 3)}), where chance is {rows['chance'].loss:.3f}."
        )

    def summary(self) -> list[str]:
        """Return the main results as sentences for researchers."""
        count, (everyone, *groups) = len(self.participants), self.groups
        sample = f"Explained the moves of {count:,} of {count + self.omitted_count:,} people."
        if self.omitted_count:
            sample += f" Set aside {self.omitted_count:,} who played only one board."
        return [
            *[REHEARSAL_NOTICE] * self.simulated,
            sample,
            f"The shortest rule for everyone: {self.describe_rule(everyone.shared.signs)}",
            self.describe_comparison(everyone),
            *(f"In {group.name}: {self.describe_rule(group.shared.signs)}" for group in groups),
        ]
