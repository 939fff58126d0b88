"""Lists the games and scores of a study that an analysis can use."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from playprint.designs import Design
from playprint_app.db.database import Database
from playprint_app.designs.repository import get_named_design
from playprint_app.studies.protocol import Protocol
from playprint_app.studies.steps.base import GameSpec, Step, get_games


class StudyGame(NamedTuple):
    """A game of a study.

    Attributes:
        label: The design's name and play number, which is unique within the study.
        steps: The names of the steps in which it is played.
        follows_manipulation: Whether it can follow a step that only some conditions get.
        conditions: The conditions that play it.
    """

    design_id: str
    design: Design
    label: str
    steps: tuple[str, ...] = ()
    follows_manipulation: bool = False
    conditions: frozenset[str] = frozenset()

    @property
    def title(self) -> str:
        """The label and the steps, which every result of this game names."""
        return f"“{self.label}” in step {' or '.join(self.steps)}"


def index_games(steps: Iterable[Step]) -> dict[str, GameSpec]:
    """Return the games in one participant's `steps`, keyed by "<design id>:<play number>".

    Step names are not used as keys, because conditions may play the same design in steps with
    different names, and those plays are analysed together.
    """
    play_counts: Counter[str] = Counter()
    games = {}
    for game in get_games(steps):
        play_counts[game.design] += 1
        games[f"{game.design}:{play_counts[game.design]}"] = game
    return games


def load_games(db: Database, protocols: Iterable[Protocol]) -> dict[str, StudyGame]:
    """Return the games of all `protocols`, by the keys of `index_games`."""
    games: dict[str, StudyGame] = {}
    for protocol in protocols:
        for arm in protocol.arms:
            steps = protocol.get_steps(arm)
            for key, step in index_games(steps).items():
                design, play_number = get_named_design(db, step.design), key.rpartition(":")[2]
                label = design.name if play_number == "1" else f"{design.name}, play {play_number}"
                if label in (other.label for other in games.values()):
                    label = f"{label} ({design.fingerprint[:6]})"
                game = games.get(key) or StudyGame(step.design, design, label)
                follows = _follows_manipulation(step.name, steps, len(protocol.arms))
                games[key] = game._replace(
                    steps=tuple(dict.fromkeys([*game.steps, step.name])),
                    follows_manipulation=game.follows_manipulation or follows,
                    conditions=game.conditions | {arm},
                )
    return games


def find_occasions(games: dict[str, StudyGame], key: str) -> dict[str, str]:
    """Return the repeated measure that the game `key` is part of, or {} if there is none.

    Its occasions are the plays of that design which every condition with a first play has. The
    result maps their step names to their keys in `games`, in order.
    """
    plays = {k: game for k, game in games.items() if game.design_id == games[key].design_id}
    first = next(iter(plays.values()))
    occasions = {
        " or ".join(game.steps): k
        for k, game in plays.items()
        if first.conditions - {""} <= game.conditions
    }
    return occasions if len(occasions) > 1 and key in occasions.values() else {}


def _follows_manipulation(name: str, steps: Sequence[Step], arm_count: int) -> bool:
    index = [step.name for step in steps].index(name)
    shuffled = [index for index, step in enumerate(steps) if step.shuffled]
    earlier = steps[: (shuffled[-1] if index in shuffled else index) + 1]
    if shuffled and shuffled[0] <= index:
        earlier = [*earlier, *(steps[index] for index in shuffled)]
    return any(0 < len(step.conditions) < arm_count for step in earlier)
