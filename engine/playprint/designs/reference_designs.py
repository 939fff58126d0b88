"""Published tasks as designs, to compare designed games with."""

import random

from playprint.designs import Adaptive, Design
from playprint.designs.presets import PRESETS, UNSCALED_MODEL
from playprint.environment.boards import Board

HANDMADE_PATH = Design(
    name="Hand-made path",
    model=PRESETS["paper"].model,
    boards=(Board(moves=15, payoffs=((0, 0, -3, 0, 0, 5),)),),
)
HANDMADE_GRID = Design(
    name="Hand-made grid",
    model=PRESETS["paper"].model,
    boards=(Board(moves=15, payoffs=((0, 0, 0, 0, 0, 5), (0, 0, -3, 0, 0, 0), (0,) * 6)),),
)


def create_gamble(sure: float, first: float, second: float) -> Board:
    """Return a one-move board that offers `sure` or a fair coin of `first` and `second`."""
    return Board(moves=1, payoffs=((sure, (first, second)),))


def _create_sokol_hessner_gambles() -> tuple[Board, ...]:
    mixed = [
        create_gamble(0, gain, -((gain * eighths * 100 + 4) // 8) / 100)  # to the nearest cent
        for gain in (2, 4, 5, 6, 8, 9, 10, 12)
        for eighths in range(16, 1, -1)
    ]
    gains_by_sure_payoff = {
        1: (2, 3),
        2: (4, 5),
        3: (7, 8),
        4: (12,),
        5: (12, 13),
        6: (12, 13),
        8: (19,),
        9: (25,),
        10: (22, 23, 25, 26),
        12: (26, 30),
        13: (28,),
    }
    gains = [
        create_gamble(sure, gain, 0) for sure, won in gains_by_sure_payoff.items() for gain in won
    ]
    return (*mixed, *gains)


def sample_gambles(count: int, seed: int = 0) -> tuple[Board, ...]:
    """Return `count` distinct gambles with integer payoffs in [-20, 20]; the median is sure."""
    generator = random.Random(seed)
    payoffs: dict[tuple[int, ...], None] = {}
    while len(payoffs) < count:
        # Python guarantees the same stream in every version for random() only.
        drawn = {int(generator.random() * 41) - 20 for _ in range(3)}
        if len(drawn) == 3:
            payoffs[tuple(sorted(drawn))] = None
    return tuple(create_gamble(sure, high, low) for low, sure, high in payoffs)


GAMBLES = Design(
    name="140 gambles (Sokol-Hessner et al. 2009)",
    model=UNSCALED_MODEL,
    boards=_create_sokol_hessner_gambles(),
)
ADAPTIVE_GAMBLES = Design(
    name="40 adaptive gambles",
    model=UNSCALED_MODEL,
    boards=sample_gambles(1500),
    adaptive=Adaptive(rounds=40),
)

# By their ids on a server, which stored studies refer to.
REFERENCE_DESIGNS = {
    "140-gambles-sokol-hessner-et-al-2009": GAMBLES,
    "40-adaptive-gambles": ADAPTIVE_GAMBLES,
    "hand-made-path": HANDMADE_PATH,
    "hand-made-grid": HANDMADE_GRID,
}
