"""The layout of a repeated-measures sample: who is in which group, and plays on which occasions."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

# The names that make an occasion the baseline by default, in order of preference.
BASELINE_OCCASIONS = (
    *("control", "baseline", "pre", "pretest", "pre-test", "before"),
    *("placebo", "sham", "test"),
)


class Play(NamedTuple):
    """One participant's play on one occasion."""

    participant: str
    group: str
    occasion: str


@dataclass(frozen=True)
class Schedule:
    """Groups crossed with occasions. The first of each is the baseline.

    Attributes:
        groups: The groups in which somebody played.
        occasions: The levels of the repeated measure.
        plays: Every enrolled participant's play on every occasion, by name, even if it was missed.
    """

    groups: tuple[str, ...]
    occasions: tuple[str, ...]
    plays: dict[str, Play]

    @property
    def conditions(self) -> list[str]:
        """The name of every group on every occasion."""
        return [self.format_condition(g, t) for g in self.groups for t in self.occasions]

    def format_condition(self, group: str, occasion: str) -> str:
        """Return the name of `group` on `occasion`. The only group is not named."""
        return occasion if self.groups == (group,) else label_group(group, occasion)

    def group_plays(self) -> dict[str, list[list[str]]]:
        """Return, for each group, the names of each participant's plays."""
        names = {group: defaultdict[str, list[str]](list) for group in self.groups}
        for name, play in self.plays.items():
            names.setdefault(play.group, defaultdict(list))[play.participant].append(name)
        return {group: list(by_participant.values()) for group, by_participant in names.items()}


def label_group(group: str, occasion: str) -> str:
    """Return the name of one of several groups on an `occasion`, or in a `format_change`."""
    return f"{group} ({occasion})"


def format_change(first: str, second: str) -> str:
    """Return the name of the change from the occasion `first` to `second`."""
    return f"{second} − {first}"


def sort_labels(
    labels: Iterable[str], baseline: str | None, defaults: Sequence[str] = ("control",)
) -> list[str]:
    """Sort `labels` by name, after `baseline` or else those in `defaults`, in any letter case."""
    leaders = [baseline.casefold()] if baseline else list(defaults)
    return sorted(
        labels, key=lambda name: ([*leaders, name.casefold()].index(name.casefold()), name)
    )
