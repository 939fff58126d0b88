"""The analysis of board play, as a resumable task."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from itertools import batched

import numpy as np

from playprint.acba.heuristics.features import Choices, OptionTable
from playprint.acba.heuristics.findings import EVERYONE, GroupRules, MovesFindings, RuleFit
from playprint.acba.heuristics.report import MovesResult
from playprint.acba.heuristics.rules import (
    MAX_RULE_TERMS,
    RANDOM_RULE,
    Rule,
    compute_loss,
    search_rule,
    search_shared_rule,
)
from playprint.core.errors import InputError
from playprint.core.task_sequence import Subtask, TaskSequence
from playprint.core.tasks import ProgressCallback, finish, ignore_progress
from playprint.designs import Design
from playprint.environment.boards import Move
from playprint.players.prospect_theory import ProspectTheory
from playprint.population.comparison import Comparing
from playprint.population.reading import read_sample
from playprint.population.samples import MAX_CONDITIONS
from playprint.spreadsheets import Source

_BATCH_SIZE = 10

_RuleFitter = Callable[[list[Choices]], list[Rule]]
"""Maps each participant's choices to that participant's rule."""


class MovesAnalysis(TaskSequence):
    """A `ResumableTask` that finds rules for everyone, each group and each participant.

    Rules are scored on the folds of `compare_models`, beside its loss for prospect theory.

    Args:
        design: The design that was played.
        plays: Each participant's valid moves.
        groups: Each participant's group, or empty.
        seed: The seed of prospect theory's importance samples.
        simulated: Whether to label the results as a rehearsal.

    Raises:
        InputError: If no participant played two boards, or a size limit is exceeded.
    """

    def __init__(
        self,
        design: Design,
        plays: Mapping[str, Sequence[Move]],
        groups: Mapping[str, str] | None = None,
        seed: int = 0,
        simulated: bool = False,
    ) -> None:
        models = [ProspectTheory.name]
        comparing = Comparing(design, plays, models, seed)
        self._design, self._plays, self._simulated = design, plays, simulated
        self._folds, self._names = comparing.folds, list(comparing.folds[0])
        self._groups = {name: groups[name] for name in self._names} if groups else {}
        levels = sorted(set(self._groups.values()))
        if len(levels) > MAX_CONDITIONS:
            raise InputError(f"there are {len(levels):,} groups; the limit is {MAX_CONDITIONS}")
        self._levels = levels if len(levels) > 1 else []
        members = [[n for n in self._names if self._groups[n] == level] for level in self._levels]
        subtasks = {}
        for index, names in enumerate([self._names, *members]):
            # Fitted to the same participants as the rule, so that neither side knows more.
            baseline = partial(Comparing, design, {n: plays[n] for n in names}, models, seed)
            subtasks[f"baseline {index}"] = Subtask(3 * len(names), baseline)
            subtasks[f"group {index}"] = Subtask(len(names) / 4, partial(self._fit_group, names))
        for index, batch in enumerate(batched(self._names, _BATCH_SIZE, strict=False)):
            subtasks[f"own {index}"] = Subtask(len(batch), partial(self._fit_participants, batch))
        super().__init__(subtasks)

    @property
    def title(self) -> str:
        """What the analysis compares."""
        return "Simple rules against prospect theory" + ", by group" * bool(self._levels)

    def result(self) -> MovesResult:
        """Collect the rules and their losses."""
        baselines = [b["losses"][ProspectTheory.name] for b in self.get_results("baseline ")]
        groups = zip([EVERYONE, *self._levels], baselines, self.get_results("group "), strict=True)
        findings = MovesFindings(
            title=self.title,
            words=self._table.words,
            participants=self._names,
            participant_groups=self._groups,
            omitted_count=len(self._plays) - len(self._names),
            move_counts=[len(self._plays[name]) for name in self._names],
            uniform_losses=self._cross_validate(self._names, lambda c: [RANDOM_RULE] * len(c)),
            groups=[GroupRules(name=n, baseline_losses=b, **fits) for n, b, fits in groups],
            own=[fit for batch in self.get_results("own ") for fit in batch],
            simulated=self._simulated,
        )
        return MovesResult(findings)

    @cached_property
    def _table(self) -> OptionTable:
        return OptionTable(self._design, self._plays)

    def _cross_validate(self, names: Sequence[str], fit_rules: _RuleFitter) -> list[float]:
        """Return each participant's loss on both folds, under rules found from the other fold."""
        folds = [[self._table.encode(fold[name]) for name in names] for fold in self._folds]
        losses = [
            list(map(partial(compute_loss, self._table), fit_rules(training), test, strict=True))
            for training, test in (folds, folds[::-1])
        ]
        return [float(total) for total in np.sum(losses, axis=0)]

    def _fit_group(self, names: Sequence[str]) -> dict[str, object]:
        choices = [self._table.encode(self._plays[name]) for name in names]

        def fit_shared(max_terms: int) -> RuleFit:
            search = partial(search_shared_rule, self._table, max_terms=max_terms)
            return self._build_fit(
                search(choices)[0], self._cross_validate(names, lambda c: search(c)[1])
            )

        return {
            "participants": names,
            "single": fit_shared(1),
            "shared": fit_shared(MAX_RULE_TERMS),
        }

    def _fit_participants(self, names: Sequence[str]) -> list[RuleFit]:
        search = partial(search_rule, self._table)
        losses = self._cross_validate(names, lambda choices: list(map(search, choices)))
        return [
            self._build_fit(search(self._table.encode(self._plays[name])), [loss])
            for name, loss in zip(names, losses, strict=True)
        ]

    def _build_fit(self, rule: Rule, losses: list[float]) -> RuleFit:
        order = np.argsort(-np.abs(rule.weights), kind="stable")
        signs = {
            self._table.terms[rule.terms[i]].text: 1 if rule.weights[i] > 0 else -1 for i in order
        }
        program = rule.to_program(self._table).text
        return RuleFit(program=program, signs=signs, lapse=rule.lapse, losses=losses)


def explain_moves(
    design: Design,
    moves: Source,
    group: str | None = None,
    seed: int = 0,
    on_progress: ProgressCallback = ignore_progress,
) -> MovesResult:
    """Find the shortest scoring rules that predict board play, and compare prospect theory.

    Args:
        design: The design that was played.
        moves: The moves table.
        group: Its column of each participant's group. The default is `condition`, if there is one.
        seed: The seed of prospect theory's importance samples.
        on_progress: Called with the completed fraction.

    Returns:
        The findings and their report files.

    Raises:
        InputError: If the table is invalid, or no participant played two boards.
    """
    sample = read_sample(design, moves, condition=group)
    return finish(MovesAnalysis(design, sample.moves, sample.conditions, seed), on_progress)
