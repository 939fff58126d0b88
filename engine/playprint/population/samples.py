"""A study's participants, with their moves, conditions and covariates, and its validation."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product, starmap

import torch

from playprint.core.caches import cache_per_design
from playprint.core.display import Displayable
from playprint.core.errors import InputError
from playprint.designs import Design
from playprint.designs.schema import MAX_PLAYABLE_BOARDS
from playprint.environment.boards import Move
from playprint.mdp.choice_table import ChoiceTable, Plays, get_choice_table
from playprint.players.catalog import Trait
from playprint.players.priors import draw_sobol_points, get_prior
from playprint.population.hierarchy import Hierarchy
from playprint.population.repeated_hierarchy import RepeatedHierarchy
from playprint.population.schedules import Play, Schedule, sort_labels

MAX_PARTICIPANTS = 2500
MAX_CONDITIONS = 12
MAX_COVARIATES = 30
MIN_CONDITION_SIZE = 3
DEFAULT_CONDITION = "Everyone"
PROBE_POINT_COUNT = 64
MIN_VISITS_PER_BOARD = 3


@dataclass(frozen=True, repr=False)
class Sample(Displayable):
    """The input of a population analysis.

    Attributes:
        design: The design that was played.
        moves: The moves of each participant, by participant name.
        conditions: The condition of each participant, including any who made no move.
        covariates: For each covariate, the value of each participant who has one.
        baseline: The condition that contrasts subtract.
        adjusted_for: The covariates to adjust for together.
        schedule: Set for repeated measures. `moves` and `conditions` are then keyed by the name of
            a play, a condition is one group on one occasion, and `baseline` is a group.
        has_hidden_outcomes: Whether participants were not shown lottery draws while playing.
    """

    design: Design
    moves: dict[str, list[Move]]
    conditions: dict[str, str] = field(default_factory=dict)
    covariates: dict[str, dict[str, float]] = field(default_factory=dict)
    baseline: str | None = None
    adjusted_for: tuple[str, ...] = ()
    schedule: Schedule | None = None
    has_hidden_outcomes: bool = False

    def with_occasions(self, moves: dict[str, dict[str, list[Move]]]) -> "Sample":
        """Return the repeated-measures sample in which this sample's conditions are the groups.

        Args:
            moves: Each participant's moves by occasion, with the baseline occasion first. They
                replace this sample's moves.
        """
        names = dict.fromkeys(name for by_name in moves.values() for name in by_name)
        groups = sort_labels({self.get_condition(name) for name in names}, self.baseline)
        plays = {
            f"{name} ({occasion})": Play(name, self.get_condition(name), occasion)
            for name in self.conditions or sorted(names)
            for occasion in moves
        }
        schedule = Schedule(tuple(groups), tuple(moves), plays)
        return replace(
            self,
            moves={
                key: moves[occasion][name]
                for key, (name, _, occasion) in plays.items()
                if name in moves[occasion]
            },
            conditions={key: schedule.format_condition(*play[1:]) for key, play in plays.items()},
            schedule=schedule,
        )

    def ignore_pairing(self) -> "Sample":
        """Return the sample in which every play is by a participant of its own."""
        return replace(self, schedule=None) if self.schedule else self

    @cached_property
    def sizes(self) -> dict[str, int]:
        """Participant counts by condition: `baseline` (or "control") first, then by name."""
        counts = Counter(map(self.get_condition, self.moves))
        names = self.schedule.conditions if self.schedule else sort_labels(counts, self.baseline)
        return {name: counts[name] for name in names}

    @cached_property
    def participants(self) -> list[str]:
        """The names of the participants who made a move."""
        return list(dict.fromkeys(map(self.get_participant, self.moves)))

    @cached_property
    def plays(self) -> Plays:
        """Each participant's rows of the design's choice table, padded with `NO_MOVE`."""
        return get_choice_table(self.design).encode_plays(self.moves.values())

    @property
    def is_sparse(self) -> bool:
        """Whether the boards are single choices of which too few people met any one to test it."""
        if self.design.adaptive or any(board.moves > 1 for board in self.design.boards):
            return False
        boards = [move.board for moves in self.moves.values() for move in moves]
        return len(boards) < MIN_VISITS_PER_BOARD * len(set(boards))

    def get_participant(self, name: str) -> str:
        """Return the participant who made the moves under the key `name`."""
        return self.schedule.plays[name].participant if self.schedule else name

    def _get_headline(self) -> str:
        sizes = ", ".join(f"{name} {size:,}" for name, size in self.sizes.items())
        return f"Sample of {len(self.participants):,} participants in {self.design.name!r}: {sizes}"

    def get_condition(self, participant: str) -> str:
        """Return the condition of `participant`."""
        return self.conditions[participant] if self.conditions else DEFAULT_CONDITION

    def select(self, predicate: Callable[[str], bool]) -> "Sample":
        """Return the sample of the participants whose names satisfy `predicate`."""
        names = (name for name in self.moves if predicate(self.get_participant(name)))
        return replace(self, moves={name: self.moves[name] for name in names})

    def covers_conditions(self, other: "Sample") -> bool:
        """Return whether this sample has enough participants in every condition of `other`."""
        return all(self.sizes.get(condition, 0) >= MIN_CONDITION_SIZE for condition in other.sizes)

    @property
    def measured_traits(self) -> list[Trait]:
        """The free traits that can affect a choice in this design."""
        return find_measured_traits(self.design)

    @cached_property
    def condition_indices(self) -> dict[str, int]:
        """Conditions in order of appearance, so that a fit does not depend on their names."""
        if not (schedule := self.schedule):
            return _index_labels(map(self.get_condition, self.moves))
        cells = product(self.group_indices, self.occasion_indices)
        return _index_labels(starmap(schedule.format_condition, cells))

    @cached_property
    def group_indices(self) -> dict[str, int]:
        """The groups of repeated measures in order of appearance."""
        return _index_labels(play.group for play in self._iter_plays())

    @cached_property
    def occasion_indices(self) -> dict[str, int]:
        """The occasions of repeated measures in order of appearance."""
        return _index_labels(play.occasion for play in self._iter_plays())

    def _iter_plays(self) -> Iterator[Play]:
        return map(self.schedule.plays.__getitem__, self.moves) if self.schedule else iter(())

    def build_hierarchy(self, covariate: str | None = None, is_adjusted: bool = False) -> Hierarchy:
        """Return the population model.

        It has a slope on `covariate` if one is named, or on all of `adjusted_for` if `is_adjusted`.
        """
        values, trait_count = None, len(self.measured_traits)
        if names := self.adjusted_for if is_adjusted else [covariate] if covariate else []:
            participants = map(self.get_participant, self.moves)
            rows = [[self.covariates[name][p] for name in names] for p in participants]
            values = torch.tensor(rows, dtype=torch.double)
        if not self.schedule:
            indices = [self.condition_indices[self.get_condition(name)] for name in self.moves]
            return Hierarchy(trait_count, torch.tensor(indices), values, is_adjusted)
        people = _index_labels(self.participants)
        triples = [
            (people[name], self.group_indices[group], self.occasion_indices[occasion])
            for name, group, occasion in self._iter_plays()
        ]
        return RepeatedHierarchy(trait_count, torch.tensor(triples), values, is_adjusted)


def _index_labels(labels: Iterable[str]) -> dict[str, int]:
    return {label: index for index, label in enumerate(dict.fromkeys(labels))}


@cache_per_design
def find_measured_traits(design: Design) -> list[Trait]:
    """Return the free traits on which the probability of at least one choice depends."""
    boards = design.boards[:: math.ceil(len(design.boards) / MAX_PLAYABLE_BOARDS)]
    table, prior = ChoiceTable(design.model, boards), get_prior(design)
    points = draw_sobol_points(PROBE_POINT_COUNT, len(prior.names))
    traits, mirrored = prior.compute_traits(points), prior.compute_traits(1 - points)
    probabilities = table.compute_log_probabilities(traits).exp()

    def is_measured(name: Trait) -> bool:
        changed = table.compute_log_probabilities(
            prior.complete_traits(traits | {name: mirrored[name]})
        ).exp()
        return not changed.allclose(probabilities, atol=1e-4)

    return list(filter(is_measured, prior.names))


def check_sample(sample: Sample) -> None:
    """Raise `InputError` if `sample` exceeds a limit or cannot be analysed."""
    for count, limit, noun in (
        (len(sample.moves), MAX_PARTICIPANTS, "plays" if sample.schedule else "participants"),
        (len(sample.sizes), MAX_CONDITIONS, "conditions"),
        (len(sample.covariates), MAX_COVARIATES, "covariates"),
    ):
        if count > limit:
            raise InputError(f"there are {count:,} {noun} and the limit is {limit:,}")
    if not sample.measured_traits:
        raise InputError("no free trait affects any choice in this design")
    if len(sample.moves) < MIN_CONDITION_SIZE:
        raise InputError(f"a population needs at least {MIN_CONDITION_SIZE} players")
    for name, size in sample.sizes.items():
        if size < MIN_CONDITION_SIZE:
            plays = (play for play in sample.moves if sample.get_condition(play) == name)
            players = ", ".join(map(sample.get_participant, plays))
            remedy = f", or leave out participant{'s' * (size > 1)} {players}" * bool(size)
            raise InputError(
                f"condition {name} has {size} of the {MIN_CONDITION_SIZE} players that it needs: "
                f"collect more{remedy}"
            )
    if sample.schedule and len(sample.moves) - len(sample.participants) < MIN_CONDITION_SIZE:
        raise InputError(f"repeated measures need {MIN_CONDITION_SIZE} players who played again")
    names = list(sample.schedule.groups if sample.schedule else sample.sizes)
    if sample.baseline and sample.baseline.casefold() != names[0].casefold():
        raise InputError(f"baseline: {sample.baseline} is not one of {', '.join(names)}")
