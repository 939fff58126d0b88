"""The paper's conclusions, as predicates on any set of results."""

from collections.abc import Callable
from statistics import mean
from typing import NamedTuple

from playprint.paper import published as paper
from playprint.paper.published import DesignMethod, PaperCase
from playprint.paper.results import PaperResults

Metric = Callable[[PaperCase], float]
# The paper calls its best game's margin of 0.136 large; half of that is the threshold.
LARGE_MARGIN = 0.068


class Trend(NamedTuple):
    """One claim of the paper, and whether the results support it."""

    claim: str
    holds: bool


def check_trends(loss: Metric, accuracy: Metric) -> list[Trend]:
    """Evaluate each claim, given functions that return the `loss` and the `accuracy` of a case."""
    handmade, learnt = list(map(PaperCase, paper.HANDMADE)), list(map(PaperCase, paper.LEARNT))
    diagonal = [case._replace(prior="diagonal") for case in learnt]
    hand_path, path, grid = map(PaperCase, (paper.HAND_PATH, paper.PATH, paper.GRID))
    best, noises = PaperCase(paper.SLIPPERY_GRID), paper.NOISES[1:]
    others = [case for case in learnt if case != best]
    claims = {
        "Every learnt game has a lower loss than the hand-made ones": (
            max(map(loss, learnt)) < min(map(loss, handmade))
        ),
        "With payoffs alone, the grid has a lower loss than the path": loss(grid) < loss(path),
        "The grid with slips has the lowest loss": loss(best) < min(map(loss, others)),
        "Every learnt game classifies better than the hand-made ones": (
            min(map(accuracy, learnt)) > max(map(accuracy, handmade))
        ),
        "The grid with slips classifies best by a large margin": (
            accuracy(best) > max(map(accuracy, others)) + LARGE_MARGIN
        ),
        "Noise lowers the accuracy of learnt games": all(
            accuracy(case._replace(noise=noises[-1])) < accuracy(case) for case in (path, best)
        ),
        "Noise raises the accuracy of the hand-made path": all(
            accuracy(hand_path._replace(noise=noise)) > accuracy(hand_path) for noise in noises
        ),
        "The grid with slips stays ahead of the paths under noise": all(
            accuracy(best._replace(noise=noise)) > accuracy(case._replace(noise=noise))
            for noise in noises
            for case in (hand_path, path)
        ),
        "The diagonal prior gives a lower loss in every setting": all(
            loss(narrow) < loss(full) for narrow, full in zip(diagonal, learnt, strict=True)
        ),
        "The diagonal prior lowers accuracy on average": (
            mean(map(accuracy, diagonal)) < mean(map(accuracy, learnt))
        ),
    }
    return [Trend(*claim) for claim in claims.items()]


def check_reproduced_trends(results: PaperResults, method: DesignMethod) -> list[Trend]:
    """Evaluate each claim for `method`, with squared error as loss and `many` as accuracy."""

    def get_loss(case: PaperCase) -> float:
        scores = results.get_game(case, method).scores
        assert scores is not None
        return scores.squared_error.value

    return check_trends(get_loss, lambda case: mean(results.get_accuracies(case, method).many))
