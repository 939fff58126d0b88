"""Applies a move, selects the next board, and commits both before the response is sent."""

import hmac
import struct
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import islice
from typing import Annotated

from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel, Field

from playprint.designs import Design
from playprint.environment.boards import Move
from playprint.environment.transitions import Action
from playprint.inference.adaptive import next_board
from playprint.inference.batch_selection import select_next_boards
from playprint_app.db.database import get_utc_now
from playprint_app.play.batch_executor import BatchExecutor
from playprint_app.play.move_log import MoveLog, MoveRow
from playprint_app.play.repository import load_play
from playprint_app.play.state import MoveRecord, Play

MoveResult = tuple[Play, MoveRow] | None

MAX_SELECTION_BATCH_SIZE = 64


class TimedSubmission(BaseModel):
    """The 1-based `sequence` of a submission, and its timing, which is None without JavaScript."""

    sequence: int
    response_ms: Annotated[int, Field(ge=0, lt=2**53)] | None = None
    lost_focus: bool | None = None


class MoveSubmission(TimedSubmission):
    """The submission of a move on a board."""

    action: Action


def compute_random_draws(seed: str, sequence: int) -> tuple[float, float]:
    """Return the transition and payoff draws, uniform on [0, 1), of move `sequence` of a play.

    They depend only on the secret `seed` and `sequence`, so a retry cannot change the outcome.
    """
    # `hmac.digest` would release the GIL, and the event loop would then wait for it.
    digest = hmac.new(seed.encode(), b"%d" % sequence, "sha256").digest()
    transition, payoff = struct.unpack_from(">II", digest)
    return transition / 2**32, payoff / 2**32


def apply_move(play: Play, submission: MoveSubmission) -> MoveResult:
    """Compute the outcome of a move, without storing it.

    Args:
        play: The play before the move.
        submission: The action and its sequence number.

    Returns:
        The updated play and the row to insert into `moves`, or None if the play is over or
        `submission.sequence` is not the next number.
    """
    step = _draw_outcome(play, submission)
    if step and _needs_selection(play, step):
        step = step._replace(next_board=next_board(play.design, [*play.moves, step.to_move()]))
    return step and _append_step(play, step, submission)


def _draw_outcome(play: Play, submission: MoveSubmission) -> MoveRecord | None:
    """Return the move's record, whose `next_board` is provisional if `_needs_selection`."""
    position = play.position
    if position is None or submission.sequence != len(play.steps) + 1:
        return None
    design = play.design
    move = Move(*position, submission.action)
    outcome = design.boards[move.board - 1].apply_move(
        move, design.model.blocked_moves, *compute_random_draws(play.seed, submission.sequence)
    )
    board: int | None = move.board
    if play.is_board_end(move):
        if play.board_order:
            board = next(iter(play.board_order[play.finished_board_count + 1 :]), None)
        elif not design.adaptive:
            board = next_board(design, [*play.moves, move])
    return MoveRecord(*move, *outcome, board)


def _needs_selection(play: Play, step: MoveRecord) -> bool:
    return bool(play.design.adaptive) and not play.board_order and play.is_board_end(step)


def _append_step(play: Play, step: MoveRecord, submission: MoveSubmission) -> tuple[Play, MoveRow]:
    row = step._asdict() | {
        "play_id": play.id,
        "sequence": submission.sequence,
        "response_ms": submission.response_ms,
        "lost_focus": submission.lost_focus,
        "created_at": get_utc_now(),
    }
    return replace(play, steps=(*play.steps, step)), row


def _select_boards(queued: Iterator[tuple[Design, list[Move]]]) -> list[int | None]:
    designs, plays = zip(*islice(queued, MAX_SELECTION_BATCH_SIZE), strict=True)
    return select_next_boards(designs[0], plays)


@lru_cache(maxsize=32)
def _get_selector(design_id: str) -> BatchExecutor[tuple[Design, list[Move]], int | None]:
    """Return the executor that selects the boards of `design_id`, so that it blocks no other.

    More threads would only contend for the GIL, which PyTorch releases at every operation.
    """
    return BatchExecutor("board-selector", _select_boards)


async def submit_move(log: MoveLog, play: Play, submission: MoveSubmission) -> Play | None:
    """Apply and commit a move. A duplicate submission has no effect.

    Args:
        log: The log to append to.
        play: The play before the move.
        submission: The action and its sequence number.

    Returns:
        The play as stored afterwards, or None if it was erased concurrently.
    """
    if (step := _draw_outcome(play, submission)) is None:
        return play
    if _needs_selection(play, step):
        task = play.design, [*play.moves, step.to_move()]
        step = step._replace(next_board=await _get_selector(play.design_id).submit(task))
    updated_play, row = _append_step(play, step, submission)
    if await log.append(row):
        return updated_play
    return await run_in_threadpool(load_play, log.db, play.token)
