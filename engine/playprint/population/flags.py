"""The criterion for excluding a participant from the unflagged sample."""

from collections.abc import Sequence

from playprint.designs import Design
from playprint.environment.boards import Move
from playprint.inference.flags import compute_flags


def is_inattentive(design: Design, moves: Sequence[Move], log_evidence: float) -> bool:
    """Return whether random or one-key responding explains `moves` much better than the model.

    Other flags are ignored, because excluding extreme estimates would select on the outcome.

    Args:
        design: The design that was played.
        moves: One participant's moves.
        log_evidence: The log marginal likelihood of `moves` under the player model.
    """
    return bool(compute_flags(design, moves, log_evidence, {}, {}))
