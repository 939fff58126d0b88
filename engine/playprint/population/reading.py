"""Reads a `Sample` from a moves table and an optional table of participants."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from playprint.core.errors import InputError
from playprint.designs import Design
from playprint.environment.boards import Move
from playprint.population.samples import MAX_CONDITIONS, MIN_CONDITION_SIZE, Sample
from playprint.population.schedules import BASELINE_OCCASIONS, sort_labels
from playprint.spreadsheets import InputTable, Source, read_table
from playprint.tables.moves import parse_moves, parse_plays, read_moves_table
from playprint.tables.participants import (
    PARTICIPANT_ALIASES,
    read_labels,
    read_participant_labels,
    read_participant_numbers,
)


def read_sample(
    design: Design,
    moves: Source,
    people: Source | None = None,
    condition: str | None = None,
    covariates: Sequence[str] = (),
    baseline: str | None = None,
    time: str | None = None,
    adjust_for: Sequence[str] = (),
) -> Sample:
    """Read a sample from a moves table and an optional table of participants.

    Args:
        design: The design that was played.
        moves: The moves table.
        people: A table with one row for each participant. Its columns take precedence.
        condition: The column of conditions, or "" for none. The default is a column named
            "condition", if one exists and is not empty. If it varies within participants in
            `moves`, it is a repeated measure.
        covariates: The numeric columns to read. Blank cells are omitted.
        baseline: The condition, or the value of `time`, that contrasts subtract.
        time: A column of `moves` that is a repeated measure, crossed with `condition`.
        adjust_for: The numeric columns to adjust for together. They are also covariates.

    Raises:
        InputError: If a table is invalid, or a participant's condition is missing or ambiguous.
    """
    moves_table = read_moves_table(design, moves)
    tables = [moves_table]
    if people is not None:
        tables.insert(0, read_table(people, ["participant"], PARTICIPANT_ALIASES))

    def find_table(column: str) -> InputTable:
        return next((table for table in tables if column in table), tables[0])

    if condition is None and time != "condition" and "condition" in find_table("condition"):
        condition = "condition" if any(find_table("condition").get_text("condition")) else None
    is_in_moves = not time and condition and find_table(condition) is moves_table
    if condition and is_in_moves and _varies_within_participants(moves_table, condition):
        time, condition = condition, None

    if time:
        by_occasion = _read_occasions(design, moves_table, time, baseline)
        names = dict.fromkeys(map(str, moves_table.get_ids("participant")))
        if baseline and baseline.casefold() == next(iter(by_occasion)).casefold():
            baseline = None
        elif baseline and not condition:
            raise InputError(f"baseline: {baseline} is not one of {', '.join(by_occasion)}")
        sample = Sample(design, {name: [] for name in names})
    else:
        plays = parse_moves(design, moves_table)
        sample = Sample(design, {name: _sort_moves(play) for name, play in plays.items()})
    conditions = _read_conditions(find_table(condition), condition, sample) if condition else {}
    numbers = {
        name: read_participant_numbers(find_table(name), name, sample.moves)
        for name in (*covariates, *adjust_for)
    }
    sample = replace(sample, conditions=conditions, covariates=numbers, baseline=baseline)
    sample = replace(sample, adjusted_for=tuple(dict.fromkeys(adjust_for)))
    return sample.with_occasions(by_occasion) if time else sample


def _read_conditions(table: InputTable, column: str, sample: Sample) -> dict[str, str]:
    try:
        conditions = read_participant_labels(table, column, sample.moves)
    except InputError as error:
        raise InputError(f'{error} (the condition "" ignores this column)') from None
    if unassigned := [name for name in sample.moves if name not in conditions]:
        raise InputError(f"participant {unassigned[0]} has moves but no {column}")
    return conditions


def _varies_within_participants(table: InputTable, column: str) -> bool:
    """Return whether enough participants have several labels; fewer indicate a mistyped cell."""
    pairs = set(zip(table.get_ids("participant"), read_labels(table, column), strict=True))
    label_counts = Counter(name for name, label in pairs if label)
    return sum(count > 1 for count in label_counts.values()) >= MIN_CONDITION_SIZE


def _read_occasions(
    design: Design, table: InputTable, column: str, baseline: str | None
) -> dict[str, dict[str, list[Move]]]:
    """Return each participant's moves by their label in `column`, with the baseline first."""
    labels = read_labels(table, column)
    is_blank = np.array([not label for label in labels])
    table.reject_cells(
        column, is_blank, "is invalid: a repeated measure needs a value in every row"
    )
    occasions = sort_labels(set(labels), None, [(baseline or "").casefold(), *BASELINE_OCCASIONS])
    if not 2 <= len(occasions) <= MAX_CONDITIONS:
        raise InputError(
            f"a repeated measure needs 2 to {MAX_CONDITIONS} values, and {column} has "
            f"{len(occasions):,}"
        )
    keys = zip(labels, map(str, table.get_ids("participant")), strict=True)
    moves: dict[str, dict[str, list[Move]]] = {occasion: {} for occasion in occasions}
    for (occasion, name), play in parse_plays(design, table, keys).items():
        moves[occasion][name] = _sort_moves(play)
    return moves


def _sort_moves(moves: list[Move]) -> list[Move]:
    """Sort `moves` by move number within boards, and boards by first appearance."""
    ranks = {board: rank for rank, board in enumerate(dict.fromkeys(m.board for m in moves))}
    return sorted(moves, key=lambda move: (ranks[move.board], move.move))
