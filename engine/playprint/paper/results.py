"""The settings and the results of a reproduction, as stored in its checkpoints."""

from typing import NamedTuple

from pydantic import BaseModel

from playprint.designs import Design
from playprint.designs.requests import Effort
from playprint.evaluation.estimates import Score
from playprint.evaluation.scores import Scores
from playprint.paper.published import DesignMethod, PaperCase


class ReproductionPlan(NamedTuple):
    """The search effort and the sample sizes of a reproduction."""

    effort: Effort
    classifier_seeds: int
    test_players: int
    scored_players: int


FULL = ReproductionPlan("standard", classifier_seeds=5, test_players=10_000, scored_players=20_000)
QUICK = ReproductionPlan("quick", classifier_seeds=2, test_players=2000, scored_players=2000)


class Accuracies(BaseModel):
    """Accuracies on player types.

    Attributes:
        few: The classifier's accuracy by seed, on the paper's `TEST_SIZE` players.
        many: The same on the plan's `test_players`.
        bayes: The Bayes classifier's accuracy.
    """

    few: list[float] = []
    many: list[float] = []
    bayes: Score | None = None


class GameResult(BaseModel):
    """A design, its scores at noise 1, and its accuracies by noise."""

    design: Design
    scores: Scores | None = None
    by_noise: dict[float, Accuracies] = {}


class PaperResults(BaseModel):
    """All results so far, with `games` keyed by `get_game_name`."""

    plan: ReproductionPlan
    games: dict[str, GameResult] = {}

    def get_game(self, case: PaperCase, method: DesignMethod) -> GameResult:
        """Return the result of the game that `method` designed for `case`."""
        return self.games[get_game_name(case, method)]

    def get_accuracies(self, case: PaperCase, method: DesignMethod) -> Accuracies:
        """Return that game's accuracies at `case.noise`."""
        return self.get_game(case, method).by_noise[case.noise]


def get_game_name(case: PaperCase, method: DesignMethod) -> str:
    """Return a game's key and file name stem. Hand-made games ignore `method`."""
    setting = case.setting
    if not setting.learn:
        return f"{setting.shape}-hand"
    return f"{setting.shape}-{setting.learn}-{case.prior}-{method}"


def get_methods(case: PaperCase) -> tuple[DesignMethod, ...]:
    """Return the methods for `case`. "types" replaces the prior, so it has no diagonal variant."""
    if not case.setting.learn:
        return ("hand",)
    return ("variational", "exact", "types") if case.prior == "full" else ("variational", "exact")


def with_noise(design: Design, noise: float) -> Design:
    """Return a copy of `design` whose `noise` trait is fixed at the given value."""
    model = design.model.model_copy(update={"traits": design.model.traits | {"noise": noise}})
    return Design(name=design.name, model=model, boards=design.boards)
