"""The traits table: one row of estimates per participant."""

import pandas as pd

from playprint.amortized.posterior import TrainedPosterior
from playprint.core.tasks import ProgressCallback, ignore_progress
from playprint.designs import Design
from playprint.environment.boards import Move
from playprint.inference.exact import posterior
from playprint.inference.model_identification import compute_model_probabilities
from playprint.spreadsheets import Source
from playprint.tables.moves import read_moves


def infer(
    design: Design,
    moves: Source,
    trained: TrainedPosterior | None = None,
    on_progress: ProgressCallback = ignore_progress,
) -> pd.DataFrame:
    """Estimate every participant's traits.

    Args:
        design: The design that was played.
        moves: A moves table, as a data frame or a CSV or Excel file.
        trained: If given, its estimates are added as `trained_<trait>_<statistic>` columns.
        on_progress: Called with the completed fraction after each participant.

    Returns:
        A traits table with one row per participant, from the exact posterior. A design with
        `alternative_models` adds a `model_probability_<name>` column for each candidate.

    Raises:
        InputError: If the table is malformed or a move is impossible.
    """
    plays = read_moves(design, moves)
    columns_by_play: dict[tuple[Move, ...], dict[str, float | str]] = {}
    rows = []
    for participant, play in plays.items():
        if (key := tuple(sorted(play))) not in columns_by_play:
            columns_by_play[key] = posterior(design, key).summary().to_columns()
        rows.append({"participant": participant, **columns_by_play[key], "moves": len(play)})
        on_progress(len(rows) / len(plays))
    if trained:
        for row, summary in zip(rows, trained.summarise_batch(list(plays.values())), strict=True):
            row |= summary.to_numeric_columns("trained_")
    if design.alternative_models and plays:
        for label, column in compute_model_probabilities(design, plays.values()).items():
            for row, probability in zip(rows, column, strict=True):
                row[f"model_probability_{label}"] = probability
    return pd.DataFrame(rows)
