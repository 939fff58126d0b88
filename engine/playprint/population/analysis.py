"""The complete population analysis of a study, as a resumable task.

>>> from playprint import HANDMADE_PATH, simulate
>>> analyse(HANDMADE_PATH, simulate(HANDMADE_PATH, 30)).everyone.people
30
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from importlib.metadata import version
from itertools import batched, chain, product
from typing import Any, get_args

import torch

from playprint.core.task_sequence import Subtask, TaskSequence
from playprint.core.tasks import ProgressCallback, finish, ignore_progress
from playprint.designs import Design
from playprint.environment.boards import Move
from playprint.environment.moves import group_by_board
from playprint.inference.adaptive import next_board
from playprint.inference.exact import posterior
from playprint.population import report_text
from playprint.population.agreement import estimate_agreements, pair_samples
from playprint.population.calibration import check_calibration
from playprint.population.choice_check import check_choices
from playprint.population.estimates import (
    fit_sample,
    select_with_covariates,
    summarize_adjusted,
    summarize_associations,
    summarize_population,
)
from playprint.population.findings import (
    Attendance,
    Diagnostics,
    Findings,
    RepeatedMeasures,
    SampleName,
)
from playprint.population.fitting import PopulationFit
from playprint.population.flags import is_inattentive
from playprint.population.reading import read_sample
from playprint.population.reliability import summarize_reliabilities
from playprint.population.samples import Sample, check_sample
from playprint.population.valuation import compare_valuations
from playprint.spreadsheets import Source
from playprint.tables.moves import read_moves

FLAG_BATCH_SIZE = 50
FIT_SUBTASK_PREFIXES = ("population ", "slopes ", "adjusted ", "correlations")


class Analysis(TaskSequence):
    """A `ResumableTask` that produces `Findings`.

    Args:
        sample: The participants to analyse.
        second: The same participants' moves in another design, for the agreement between designs.

    Raises:
        InputError: If `check_sample` or `pair_samples` rejects the samples.
    """

    def __init__(self, sample: Sample, second: Sample | None = None) -> None:
        check_sample(sample)
        self.sample, self.second = sample, second
        subtasks: dict[str, Subtask] = {}

        def add(name: str, cost: float, run: Callable[..., object], *arguments: object) -> None:
            subtasks[name] = Subtask(cost, partial(run, *arguments))

        for index, names in enumerate(batched(sample.moves, FLAG_BATCH_SIZE, strict=False)):
            add(f"flags {index * FLAG_BATCH_SIZE}", 0.7, self._flag_participants, names)
        # Checkpoints store results by name. These names differ from those of format 1 findings.
        add("population everyone", 8, self._estimate_distributions, "everyone")
        add("population unflagged", 3, self._estimate_distributions, "unflagged")
        check_fit = check_calibration if sample.is_sparse else check_choices
        add("choice check", 0.5, lambda: check_fit(sample, self._base_fit))
        add("valuation check", 3, compare_valuations, sample)
        for name, covariate in product(get_args(SampleName), sample.covariates):
            add(f"slopes {name} {covariate}", 3, self._estimate_associations, name, covariate)
        for name in get_args(SampleName) if sample.adjusted_for else ():
            add(f"adjusted {name}", 4, self._estimate_adjusted, name)
        if second:
            add("correlations", 10, self._estimate_agreements, pair_samples(sample, second))
        super().__init__(subtasks)

    def result(self) -> Findings:
        """Assemble the findings from the results of all subtasks."""
        sample, design = self.sample, self.sample.design
        unflagged = self.results["population unflagged"]
        has_unflagged = unflagged and unflagged["diagnostics"]["converged"]
        fits = [part for part in chain(*map(self.get_results, FIT_SUBTASK_PREFIXES)) if part]
        findings = Findings(
            version=version("playprint"),
            design=design.name,
            fingerprint=design.fingerprint,
            second_design=self.second.design.name if self.second else None,
            targets=design.model.targets,
            ranges=design.model.ranges,
            payoff_scale=design.model.payoff_scale,
            unmeasured=tuple(t for t in design.model.ranges if t not in sample.measured_traits),
            attendance=self._count_attendance(),
            repeated=self._describe_schedule(),
            flagged=self._get_flagged(),
            everyone=self._collect_estimates("everyone"),
            unflagged=self._collect_estimates("unflagged") if has_unflagged else None,
            associations=self._collect_rows("slopes everyone "),
            unflagged_associations=tuple(self._collect_rows("slopes unflagged ")),
            agreements=self._collect_rows("correlations"),
            fit=self.results["choice check"],
            valuation=self.results["valuation check"],
            diagnostics=tuple(part["diagnostics"] for part in fits),
            warnings=[],
        )
        warnings = report_text.build_warnings(findings, sample.covariates, sample.adjusted_for)
        methods = report_text.build_methods(sample, findings)
        return findings.model_copy(update={"warnings": warnings, "methods": methods})

    def _flag_participants(self, names: Sequence[str]) -> dict[str, list[object]]:
        """Return `[is_flagged, is_finished]` for each play in `names`.

        In repeated measures, the play's posterior means of the free traits follow.
        """
        design, rows = self.sample.design, dict[str, list[object]]()
        for name in names:
            moves = self.sample.moves[name]
            result = posterior(design, moves)
            is_flagged = is_inattentive(design, moves, result.log_evidence)
            rows[name] = [is_flagged, _is_finished(design, moves)]
            if self.sample.schedule:
                rows[name] += result.marginals[0].tolist()
        return rows

    def _collect_plays(self) -> dict[str, list[Any]]:
        return {name: row for batch in self.get_results("flags ") for name, row in batch.items()}

    def _get_flagged(self) -> list[str]:
        """Return the participants with a flagged play."""
        plays = (name for name, row in self._collect_plays().items() if row[0])
        return list(dict.fromkeys(map(self.sample.get_participant, plays)))

    @cached_property
    def _base_fit(self) -> PopulationFit:
        """The fit to everyone. It is deterministic, so a checkpoint need not hold it."""
        return fit_sample(self.sample)

    def _refit(
        self, subset: Sample, covariate: str | None = None, is_adjusted: bool = False
    ) -> PopulationFit:
        """Fit some of the participants, starting from their importance samples in the base fit."""
        if covariate is None and not is_adjusted and len(subset.moves) == len(self.sample.moves):
            return self._base_fit
        is_selected = torch.tensor([name in subset.moves for name in self.sample.moves])
        samples = self._base_fit.posterior.samples.select(is_selected)
        return fit_sample(subset, covariate, samples, is_adjusted=is_adjusted)

    def _select_sample(self, name: SampleName) -> Sample | None:
        """Return the sample, or None for "unflagged" if none is flagged or too few remain."""
        if name == "everyone":
            return self.sample
        flagged = set(self._get_flagged())
        kept = self.sample.select(lambda participant: participant not in flagged)
        return kept if flagged and kept.covers_conditions(self.sample) else None

    def _estimate_distributions(self, name: SampleName) -> object:
        if not (sample := self._select_sample(name)):
            return None
        fit = self._refit(sample)
        estimates = summarize_population(sample, fit)
        if sample.schedule:
            means = {play: row[2:] for play, row in self._collect_plays().items()}
            reliabilities = summarize_reliabilities(sample, fit, means)
            estimates = estimates.model_copy(update={"reliabilities": reliabilities})
        return _pack_fit(estimates, fit.diagnostics, name, "distributions")

    def _estimate_adjusted(self, name: SampleName) -> object:
        sample = self._select_sample(name)
        subset = sample and select_with_covariates(sample, sample.adjusted_for)
        if not subset or not subset.covers_conditions(self.sample):
            return None
        fit = self._refit(subset, is_adjusted=True)
        return _pack_fit(summarize_adjusted(subset, fit), fit.diagnostics, name, "adjusted")

    def _collect_estimates(self, name: SampleName) -> Any:
        adjusted = self.results.get(f"adjusted {name}") or {}
        return self.results[f"population {name}"]["result"] | {"adjusted": adjusted.get("result")}

    def _estimate_associations(self, name: SampleName, covariate: str) -> object:
        """Use a separate fit, so that the contrasts are never adjusted for a covariate."""
        sample = self._select_sample(name)
        if not (sample := sample and select_with_covariates(sample, [covariate])):
            return None
        fit = self._refit(sample, covariate)
        rows = summarize_associations(sample, covariate, fit)
        return _pack_fit(rows, fit.diagnostics, name, "associations", covariate)

    def _estimate_agreements(self, samples: tuple[Sample, Sample]) -> object:
        fits = self._refit(samples[0]), fit_sample(samples[1])
        return _pack_fit(*estimate_agreements(samples, fits), "everyone", "agreements")

    def _collect_rows(self, prefix: str) -> list[Any]:
        return [row for part in self.get_results(prefix) if part for row in part["result"]]

    def _count_attendance(self) -> list[Attendance]:
        sample, plays = self.sample, self._collect_plays()
        members: defaultdict[str, list[list[str]]] = defaultdict(list)
        for name in sample.conditions or sample.moves:
            members[sample.get_condition(name)].append([name])
        return [_count_members(c, members[c], plays) for c in sample.sizes | members]

    def _describe_schedule(self) -> RepeatedMeasures | None:
        if not (schedule := self.sample.schedule):
            return None
        plays, by_group = self._collect_plays(), schedule.group_plays()
        return RepeatedMeasures(
            occasions=schedule.occasions,
            attendance=[_count_members(g, members, plays) for g, members in by_group.items()],
            incomplete=sum(
                0 < sum(name in plays for name in names) < len(names)
                for names in chain(*by_group.values())
            ),
        )


def _count_members(
    condition: str, members: list[list[str]], plays: dict[str, list[Any]]
) -> Attendance:
    """Count `members`, each a list of play names. `plays` has the rows of `_flag_participants`."""
    rows = [[plays.get(name, (False, False)) for name in names] for names in members]
    return Attendance(
        condition=condition,
        enrolled=len(members),
        played=sum(any(name in plays for name in names) for names in members),
        finished=sum(all(row[1] for row in member) for member in rows),
        flagged=sum(any(row[0] for row in member) for member in rows),
    )


def analyse(
    design: Design,
    moves: Source,
    people: Source | None = None,
    *,
    condition: str | None = None,
    covariates: Sequence[str] = (),
    baseline: str | None = None,
    time: str | None = None,
    adjust_for: Sequence[str] = (),
    second: tuple[Design, Source] | None = None,
    on_progress: ProgressCallback = ignore_progress,
) -> Findings:
    """Run the population analysis of a moves table.

    Args:
        design: The design that was played.
        moves: The moves table.
        people: An optional table with one row for each participant.
        condition: The column of conditions, between or within participants; see `read_sample`.
        covariates: The numeric columns to correlate with the traits.
        baseline: The condition that contrasts subtract.
        time: The column of occasions in a design of condition by time.
        adjust_for: The numeric columns to adjust for together, in a further fit.
        second: Another design and the same participants' moves in it.
        on_progress: Called with the completed fraction.

    Returns:
        The estimates, model checks, warnings and methods paragraph.
    """
    sample = read_sample(design, moves, people, condition, covariates, baseline, time, adjust_for)
    other = Sample(second[0], read_moves(*second)) if second else None
    return finish(Analysis(sample, other), on_progress)


def _pack_fit(
    value: object, diagnostics: Diagnostics, sample: str, result: str, covariate: str | None = None
) -> dict[str, object]:
    """Return a subtask's result: `value`, and the fields of its `FitDiagnostics`."""
    labels = {"sample": sample, "result": result, "covariate": covariate}
    return {"result": value, "diagnostics": dict(diagnostics) | labels}


def _is_finished(design: Design, moves: list[Move]) -> bool:
    if not design.is_playable:
        return True
    paths = group_by_board(moves)
    if any(len(path) < design.boards[path[0].board - 1].moves for path in paths):
        return False
    stops_early = bool(design.adaptive and design.adaptive.stop_at)
    return len(paths) >= design.rounds or (stops_early and next_board(design, moves) is None)
