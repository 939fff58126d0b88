"""Reads a table into the sequences to explain and the groupings to compare."""

import re
from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from playprint.acba.kernels import Floats
from playprint.acba.request import MAX_ROUNDS, MAX_VARIABLES, Request
from playprint.core.errors import InputError
from playprint.spreadsheets import InputTable, Source, read_table
from playprint.tables.participants import PARTICIPANT_ALIASES

MAX_SEQUENCES = 5_000
MAX_MAGNITUDE = 1e15
MAX_CATEGORIES = 20
MAX_CODED_CATEGORIES = 5
OFFER_COLUMNS = ("round", "own_offer_payoff", "other_offer_payoff")
_DEFAULT_GROUP_PATTERN = r"group(?!_?id$).*|condition|opponent"
_PARTICIPANT_COLUMNS = ("person_id", "person", "participant_id", "participant")

_RowsById = dict[str, NDArray[np.intp]]


@dataclass(frozen=True)
class RoundSequence:
    """The rounds to fit: round numbers, input variables and target, each of shape (rounds,)."""

    id: str
    participant: str
    rounds: Floats
    variables: dict[str, Floats]
    target: Floats

    def select_prefix(self, count: int) -> RoundSequence:
        """Return the first `count` rounds."""
        variables = {name: values[:count] for name, values in self.variables.items()}
        return RoundSequence(
            self.id, self.participant, self.rounds[:count], variables, self.target[:count]
        )


@dataclass(frozen=True)
class Trajectory:
    """All rows of one sequence in round order, including the first offer."""

    participant: str
    columns: dict[str, Floats]
    target: Floats


@dataclass(frozen=True)
class Grouping:
    """A column by which to compare sequences: categories, or numeric `scores`."""

    name: str
    labels: NDArray[np.object_]
    """The label of each sequence, empty if unknown. Scores are labelled by a median split."""
    scores: Floats | None = None

    @property
    def levels(self) -> list[str]:
        """The distinct non-empty labels, sorted."""
        return sorted(set(self.labels) - {""})

    def select_rows(self, mask: NDArray[np.bool_]) -> Grouping:
        """Return the grouping of the sequences for which `mask` is true."""
        scores = None if self.scores is None else self.scores[mask]
        return Grouping(self.name, self.labels[mask], scores)


@dataclass(frozen=True)
class SequenceDataset:
    """The sequences that are long enough to explain, with their groupings."""

    sequences: list[RoundSequence]
    groupings: list[Grouping]
    too_short: dict[str, int]
    """The number of rounds to fit in each excluded sequence, by id."""
    trajectories: list[Trajectory]
    """Every sequence, including the excluded ones: the opponent can decide which are short."""
    trajectory_groupings: list[Grouping]
    """The same groupings, with one label for each trajectory."""


def read_dataset(source: Source, request: Request) -> SequenceDataset:
    """Read and validate a table of sequences.

    Args:
        source: The table, as a path, bytes or data frame.
        request: The columns to read, and the minimum number of rounds.

    Returns:
        The sequences in order of first appearance, with their groupings.

    Raises:
        InputError: If a column or cell is invalid, or the table exceeds a size limit.
    """
    required = (request.target, *request.features) if request.target else OFFER_COLUMNS
    id_column = request.sequence or (None if request.target else "negotiation_id")
    table = read_table(
        source, [id_column, *required] if id_column else required, PARTICIPANT_ALIASES
    )
    id_column = id_column or table.find_column("sequence_id", "negotiation_id", "sequence")
    rounds = table.get_integers("round") if "round" in table else np.arange(len(table))
    rows_by_id = _group_rows(table, id_column, rounds)
    columns = _read_features(table, request) if request.target else _read_offer_columns(table)
    target = _read_numbers(table, request.target or "own_offer_payoff")
    first_index = 0 if request.target else 1  # a first offer has no inputs
    lengths = {name: len(rows) - first_index for name, rows in rows_by_id.items()}
    kept = {name: rows for name, rows in rows_by_id.items() if lengths[name] >= request.min_rounds}
    if len(kept) > MAX_SEQUENCES:
        raise InputError(f"there are more than {MAX_SEQUENCES:,} sequences to explain: split them")
    if lengths[longest := max(lengths, key=lengths.__getitem__)] > MAX_ROUNDS:
        raise InputError(f"sequence {longest} has more than {MAX_ROUNDS} rounds: split it")

    participant_column = request.person or table.find_column(*_PARTICIPANT_COLUMNS)
    participants = list(rows_by_id)
    if participant_column:
        ids = table.get_ids(participant_column, allow_blank=True)
        id_rows = _find_value_rows(table, participant_column, rows_by_id, kept, required=True)
        participants = [ids[row] or name for row, name in zip(id_rows, rows_by_id, strict=True)]
    sequences, trajectories = [], []
    for (name, rows), participant in zip(rows_by_id.items(), participants, strict=True):
        variables = {column: values[rows] for column, values in columns.items()}
        trajectories.append(Trajectory(participant, variables, target[rows]))
        if name not in kept:
            continue
        if not request.target:
            variables = build_offer_variables(variables)
        numbers = (rounds[rows] if "round" in table else np.arange(len(rows)) + 1).astype(float)
        numbers, fitted_rows = numbers[first_index:], rows[first_index:]
        sequences.append(RoundSequence(name, participant, numbers, variables, target[fitted_rows]))
    too_short = {name: lengths[name] for name in rows_by_id if name not in kept}
    is_kept = np.array([name in kept for name in rows_by_id], bool)
    groupings = _read_groupings(table, request, rows_by_id, is_kept)
    kept_groupings = [grouping.select_rows(is_kept) for grouping in groupings]
    return SequenceDataset(sequences, kept_groupings, too_short, trajectories, groupings)


def build_offer_variables(columns: Mapping[str, Floats]) -> dict[str, Floats]:
    """Compute the program variables of one negotiation, each from earlier rounds only.

    Args:
        columns: The `round`, `own_*` and `other_*` columns, each of shape (K,).

    Returns:
        The variables for rounds 2 to K, each of shape (K - 1,).
    """
    variables = {"Round": columns["round"][1:]}
    for column, values in columns.items():
        side, _, item = column.partition("_")
        if item:
            prefix = "Prop" if side == "own" else "Off"
            # Forward-fill: after an offer without a reply, the previous reply still applies.
            known = ~np.isnan(values[:-1])
            last = values[np.maximum.accumulate(np.where(known, np.arange(len(known)), 0))]
            if item == "offer_payoff":
                variables[f"{prefix}Payoff"] = last
                first = values[known.argmax()]
                variables[f"Init{prefix}Payoff"] = np.where(np.isnan(last), np.nan, first)
            else:
                variables[prefix + _to_identifier(item).title().replace("_", "")] = last
    offers = variables["PropPayoff"]
    return variables | {
        "MeanPropPayoff": offers.cumsum() / np.arange(1, len(offers) + 1),
        "MinPropPayoff": np.minimum.accumulate(offers),
        "PrevPropPayoff": np.concatenate([offers[:1], offers[:-1]]),
    }


def _read_offer_columns(table: InputTable) -> dict[str, Floats]:
    matches = (re.fullmatch(r"own_?(?!_|offer_?payoff|payoff)(.+)", name) for name in table.columns)
    items = sorted(match[1] for match in matches if match and f"other_{match[1]}" in table)
    if 5 + 2 * len(items) > MAX_VARIABLES:
        raise InputError(f"the table has counts of more than {(MAX_VARIABLES - 5) // 2} items")
    names = [*OFFER_COLUMNS, *(f"{side}_{item}" for side in ("own", "other") for item in items)]
    return {name: _read_numbers(table, name, allow_blank=True) for name in names}


def _read_features(table: InputTable, request: Request) -> dict[str, Floats]:
    names = [_to_identifier(name) for name in (str(request.target), *request.features)]
    if len({name.casefold().replace("_", "") for name in names}) < len(names):
        raise InputError("name each feature once, and do not use the target as a feature")
    pairs = zip(names[1:], request.features, strict=True)
    return {name: _read_numbers(table, column) for name, column in pairs}


def _to_identifier(column: str) -> str:
    # Unlike `\w`, this keeps combining marks, such as the vowels of Devanagari.
    text = "".join(c if f"_{c}".isidentifier() else " " for c in column.strip())
    return re.sub(r"^(?=\d|(?:max|min)$)", "_", re.sub(" +", "_", text))


def _read_numbers(table: InputTable, column: str, allow_blank: bool = False) -> Floats:
    numbers = table.get_numbers(column, allow_blank)
    if (is_too_large := np.abs(numbers) > MAX_MAGNITUDE).any():
        location = table.format_location(int(is_too_large.argmax()), column)
        raise InputError(f"{location}: the number is too large")
    return numbers


def _group_rows(table: InputTable, id_column: str | None, rounds: NDArray[np.int64]) -> _RowsById:
    """Return the row indices of each sequence, sorted by round."""
    ids = table.get_ids(id_column) if id_column else np.full(len(table), "all", object)
    codes, names = pd.factorize(ids)
    order = np.lexsort((rounds, codes))
    continues = np.diff(codes[order]) == 0
    if (repeats := continues & (np.diff(rounds[order]) == 0)).any():
        first, second = order[repeats.argmax() :][:2]
        raise InputError(
            f"{table.format_location(second, 'round')}: sequence {ids[second]} already has round "
            f"{rounds[second]} on {table.format_location(first)}; remove one or correct its id"
        )
    return dict(zip(names, np.split(order, np.flatnonzero(~continues) + 1), strict=True))


def _find_value_rows(
    table: InputTable, column: str, rows_by_id: _RowsById, kept_ids: Container[str], required: bool
) -> list[int]:
    """Return the first row of each sequence that has a value in `column`.

    A blank or inconsistent value is an error only in the sequences named by `kept_ids`.
    """
    cells, value_rows = table.get_text(column), []
    for name, rows in rows_by_id.items():
        first = next((row for row in rows if cells[row]), rows[0])
        value_rows.append(int(first))
        if name not in kept_ids:
            continue
        if required and not cells[first]:
            raise InputError(f"{table.format_location(first, column)}: the cell is empty")
        for row in rows:
            if cells[row] and cells[row].casefold() != cells[first].casefold():
                raise InputError(
                    f"{table.format_location(row, column)}: {cells[row]!r} differs from "
                    f"{cells[first]!r} earlier in sequence {name}; give each sequence one value"
                )
    return value_rows


def _read_groupings(
    table: InputTable, request: Request, rows_by_id: _RowsById, is_kept: NDArray[np.bool_]
) -> list[Grouping]:
    kept_ids = {name for name, kept in zip(rows_by_id, is_kept, strict=True) if kept}
    if request.groups is None:
        columns = (name for name in table.columns if re.fullmatch(_DEFAULT_GROUP_PATTERN, name))
        candidates = (_read_grouping(table, column, rows_by_id, kept_ids) for column in columns)
        return [g for g in candidates if len(g.select_rows(is_kept).levels) <= MAX_CATEGORIES]
    named = dict.fromkeys(
        name if name in table else table.find_column(f"group_{name}") or name
        for name in request.groups
    )
    groupings = [_read_grouping(table, column, rows_by_id, kept_ids) for column in named]
    for grouping in groupings:
        if len(grouping.select_rows(is_kept).levels) > MAX_CATEGORIES:
            raise InputError(
                f"column {grouping.name} has {len(grouping.levels)} categories: "
                f"group by at most {MAX_CATEGORIES}, or by a number"
            )
    return groupings


def is_score_column(cells: Iterable[str]) -> bool:
    """Return whether `cells` has too many distinct numbers for them to be category codes."""
    levels = set(cells) - {""}
    numeric = sum(bool(re.fullmatch(r"[-+−]?[\d.,]+([eE][-+]?\d+)?", cell)) for cell in levels)
    return numeric > MAX_CODED_CATEGORIES and numeric > len(levels) / 2


def _read_grouping(
    table: InputTable, column: str, rows_by_id: _RowsById, kept_ids: Container[str]
) -> Grouping:
    rows = _find_value_rows(table, column, rows_by_id, kept_ids, required=False)
    spellings = {"na": "", "n/a": "", "#n/a": "", "nan": ""}
    cells = [spellings.setdefault(cell.casefold(), cell) for cell in table.get_text(column)[rows]]
    labels = np.array(cells, object)
    if is_score_column(cells):
        scores = table.get_numbers(column, allow_blank=True)[rows]
        threshold = min(np.nanmedian(scores), np.nanmax(scores[scores < np.nanmax(scores)]))
        halves = [f"{threshold:.4g} or less", f"above {threshold:.4g}"]
        labels = np.select([scores <= threshold, scores > threshold], halves, "").astype(object)
        return Grouping(column, labels, scores)
    return Grouping(column, labels)
