"""The paper's games and its published results."""

from typing import Literal, NamedTuple

from playprint.designs.requests import Learn
from playprint.players.configuration import PriorKind

# `types` is the exact method with that objective; the other searches maximise `information`.
DesignMethod = Literal["hand", "variational", "exact", "types"]
METHODS: dict[DesignMethod, str] = {
    "variational": "Variational method",
    "exact": "Exact method",
    "types": "Exact, told the types",
}


class Setting(NamedTuple):
    """A board's row count and what its search learns; `learn` is None for a hand-made board."""

    rows: int
    learn: Learn | None

    @property
    def shape(self) -> str:
        return "path" if self.rows == 1 else "grid"

    @property
    def label(self) -> str:
        learnt = {None: "hand-made", "payoffs": "payoffs", "both": "payoffs and slips"}[self.learn]
        return f"{self.shape.capitalize()}, {learnt}"


HAND_PATH, HAND_GRID = HANDMADE = Setting(1, None), Setting(3, None)
PATH, GRID = Setting(1, "payoffs"), Setting(3, "payoffs")
SLIPPERY_PATH, SLIPPERY_GRID = Setting(1, "both"), Setting(3, "both")
LEARNT = PATH, GRID, SLIPPERY_PATH, SLIPPERY_GRID
NOISES = 1, 1.5, 2.5


class PaperCase(NamedTuple):
    """A table row: a setting, the prior for which it was designed, and the players' noise."""

    setting: Setting
    prior: PriorKind = "full"
    noise: float = 1


LOSSES = {
    PaperCase(HAND_PATH): 0.111,
    PaperCase(HAND_GRID): 0.115,
    PaperCase(PATH): 0.108,
    PaperCase(GRID): 0.099,
    PaperCase(SLIPPERY_PATH): 0.107,
    PaperCase(SLIPPERY_GRID): 0.078,
    PaperCase(PATH, "diagonal"): 0.043,
    PaperCase(GRID, "diagonal"): 0.039,
    PaperCase(SLIPPERY_PATH, "diagonal"): 0.043,
    PaperCase(SLIPPERY_GRID, "diagonal"): 0.036,
}

# The mean and standard deviation over five seeds.
ACCURACIES = {
    PaperCase(HAND_PATH): (0.442, 0.056),
    PaperCase(HAND_GRID): (0.482, 0.052),
    PaperCase(PATH): (0.678, 0.044),
    PaperCase(GRID): (0.658, 0.066),
    PaperCase(SLIPPERY_PATH): (0.686, 0.044),
    PaperCase(SLIPPERY_GRID): (0.822, 0.027),
    PaperCase(HAND_PATH, noise=1.5): (0.510, 0.053),
    PaperCase(HAND_PATH, noise=2.5): (0.482, 0.041),
    PaperCase(PATH, noise=1.5): (0.678, 0.039),
    PaperCase(PATH, noise=2.5): (0.650, 0.048),
    PaperCase(SLIPPERY_GRID, noise=1.5): (0.778, 0.044),
    PaperCase(SLIPPERY_GRID, noise=2.5): (0.730, 0.061),
    PaperCase(PATH, "diagonal"): (0.658, 0.034),
    PaperCase(GRID, "diagonal"): (0.662, 0.060),
    PaperCase(SLIPPERY_PATH, "diagonal"): (0.668, 0.048),
    PaperCase(SLIPPERY_GRID, "diagonal"): (0.712, 0.051),
}
