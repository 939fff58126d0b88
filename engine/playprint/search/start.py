"""The entry points of the design search, which dispatch on the request's method."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, Protocol

import torch

from playprint.core.errors import InputError
from playprint.core.tasks import ProgressCallback, ResumableTask, finish, ignore_progress
from playprint.designs import Design
from playprint.designs.layouts import Layout
from playprint.designs.pilots import Pilot
from playprint.designs.presets import PresetName
from playprint.designs.requests import (
    DesignRequest,
    Effort,
    Learn,
    Lock,
    LotteryProbabilities,
    Method,
    Objective,
)
from playprint.environment.boards import Board
from playprint.environment.graphs import GraphBoard
from playprint.environment.grid import BlockedMoves
from playprint.players.catalog import PlayerModelSource, Trait
from playprint.players.configuration import Model, PlayerType, PriorKind
from playprint.players.parameters import Range
from playprint.players.protocol import Weighting
from playprint.search.exact import ExactSearch
from playprint.search.variational import VariationalSearch

# A value as a design file states it, in place of an instance of its class.
type Fields = Mapping[str, Any]


class Search(ResumableTask[Design], Protocol):
    """A resumable design search with intermediate results."""

    @property
    def score_label(self) -> str:
        """The display label of the scores in `curve`."""

    @property
    def curve(self) -> list[tuple[float, float]]:
        """Pairs of progress and the best candidate's score on the search's training sample."""

    def get_best_boards(self) -> tuple[Board | GraphBoard, ...]:
        """Return the best boards so far."""


def start_search(request: DesignRequest, device: str = "cpu") -> Search:
    """Create a design search, to be run by `finish` or by calls to its `advance` method.

    Args:
        request: The search settings.
        device: "cpu", or a CUDA device.

    Returns:
        The search, before its first step.

    Raises:
        InputError: If `device` is unavailable.
    """
    if device != "cpu" and not (device.startswith("cuda") and torch.cuda.is_available()):
        raise InputError(f"device: PyTorch finds no {device!r} on this machine; use cpu")
    if request.method == "variational":
        return VariationalSearch(request, device)
    return ExactSearch(request, device)


def design(
    *,
    preset: PresetName | None = None,
    name: str | None = None,
    pilot: Pilot | None = None,
    boards: int | None = None,
    layout: Layout | None = None,
    rows: int | None = None,
    cols: int | None = None,
    moves: int | None = None,
    topology: Design | Sequence[Board | GraphBoard | Fields] | None = None,
    adaptive: bool | None = None,
    stop_at: float | None = None,
    learn: Learn | None = None,
    lowest_payoff: float | None = None,
    highest_payoff: float | None = None,
    probabilities: LotteryProbabilities | None = None,
    max_coins: int | None = None,
    max_slips: int | None = None,
    locks: Sequence[Lock | Fields] | None = None,
    start: Sequence[Board | GraphBoard | Fields] | None = None,
    base_model: Model | Fields | None = None,
    player_model: PlayerModelSource | None = None,
    models: Sequence[PlayerModelSource | Model | Fields] | None = None,
    planning: Literal["infinite", "finite"] | None = None,
    blocked_moves: BlockedMoves | None = None,
    payoff_scale: float | None = None,
    weighting: Weighting | None = None,
    traits: Mapping[Trait, float | Range | Trait | Fields] | None = None,
    discount: float | None = None,
    targets: Sequence[Trait] | None = None,
    emphasis: Mapping[Trait, float] | None = None,
    prior: PriorKind | None = None,
    types: Sequence[PlayerType | Fields] | None = None,
    method: Method | None = None,
    objective: Objective | None = None,
    effort: Effort | None = None,
    seed: int | None = None,
    device: str = "cpu",
    on_progress: ProgressCallback = ignore_progress,
) -> Design:
    """Run a design search to completion.

    The other arguments are the fields of `DesignRequest`. One that is None comes from `preset`,
    which is "human" by default.

    Args:
        device: "cpu", or a CUDA device.
        on_progress: Called with the completed fraction after each step.

    Returns:
        The optimised design.
    """
    settings = {key: value for key, value in locals().items() if key in DesignRequest.model_fields}
    return finish(start_search(DesignRequest.model_validate(settings), device), on_progress)
