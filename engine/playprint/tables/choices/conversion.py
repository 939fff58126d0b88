"""Converts a choice table to a design of one-move boards and a moves table."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from playprint.core.display import Displayable
from playprint.core.errors import InputError
from playprint.designs import Design
from playprint.designs.schema import MAX_BOARDS
from playprint.environment.boards import Board
from playprint.environment.lotteries import Cell, PayoffDistribution
from playprint.players.configuration import Model
from playprint.spreadsheets import InputTable, Source, write_frame
from playprint.spreadsheets.cells import format_cell
from playprint.spreadsheets.headers import to_column_key
from playprint.tables.choices.columns import (
    ChoiceFormat,
    guess_columns,
    open_choice_table,
    validate_columns,
)
from playprint.tables.choices.model import choose_model
from playprint.tables.choices.trials import read_trials

DESIGN_FILE, MOVES_FILE = "design.json", "moves.csv"
DEFAULT_NAME = "Imported choices"


@dataclass(frozen=True, repr=False)
class ImportedChoices(Displayable):
    """A choice table in Playprint's terms.

    Attributes:
        design: One board for each gamble and each repetition of it. `stay` takes the sure amount
            or lottery A, and `right` takes the gamble or lottery B.
        moves: A moves table, followed by the source's columns.
        notes: Sentences that say how the table was read, and which traits are fixed or tied.
    """

    design: Design
    moves: pd.DataFrame
    notes: list[str]

    def _get_headline(self) -> str:
        counts = f"{len(self.moves):,} choices on {len(self.design.boards):,} boards"
        return f"ImportedChoices (design, moves, notes): {counts}"

    def _list_notes(self) -> list[str]:
        return self.notes

    def save(self, directory: str | Path) -> None:
        """Write design.json and moves.csv to `directory`, which is created if necessary."""
        Path(directory).mkdir(parents=True, exist_ok=True)
        self.design.save(Path(directory, DESIGN_FILE))
        write_frame(Path(directory, MOVES_FILE), self.moves)


def import_choices(
    source: Source,
    columns: dict[str, str] | None = None,
    *,
    accept: Sequence[str | int] = (),
    reject: Sequence[str | int] = (),
    missed: Sequence[str | int] = (),
    name: str = DEFAULT_NAME,
) -> ImportedChoices:
    """Read a table with one row for each choice between gambles.

    Args:
        source: A data frame, or the path or bytes of a CSV or Excel file.
        columns: The column of each role whose header is not a usual one, such as
            `{"gain": "upside"}`. An empty name means that the role has no column.
        accept: The values of the choice column that mean the gamble, or lottery B.
        reject: The values that mean the sure amount, or lottery A.
        missed: Further values that mean no response.
        name: The name of the design.

    Returns:
        The design and the moves table, for `infer` and `playprint.population.analyse`.

    Raises:
        InputError: If a column is missing, a cell is invalid, or the table exceeds a limit.

    Example:
        >>> imported = import_choices(b"subject,gain,loss,choice\\nAda,20,10,1\\nAda,10,20,0")
        >>> imported.design.model.targets, imported.moves.action.tolist()
        (('loss_aversion',), ['right', 'stay'])
    """
    codes = {"accept": accept, "reject": reject, "missed": missed}
    texts = {key: tuple(map(format_cell, values)) for key, values in codes.items()}
    return parse_choices(source, ChoiceFormat(columns=columns or {}, **texts)).convert(name)


class ParsedChoices(NamedTuple):
    """A valid choice table whose boards, the slow part of a large import, are not yet built.

    Attributes:
        gambles: The `Trials.options` of each board, flattened.
    """

    model: Model
    gambles: NDArray[np.float64]
    moves: pd.DataFrame
    notes: list[str]

    def convert(self, name: str) -> ImportedChoices:
        """Return the imported table, with a design of this `name`."""
        cells = ((_to_cell(*row[:3]), _to_cell(*row[3:])) for row in self.gambles.tolist())
        boards = tuple(Board(moves=1, payoffs=(pair,)) for pair in cells)
        design = Design(name=name[:120].strip() or DEFAULT_NAME, model=self.model, boards=boards)
        return ImportedChoices(design, self.moves, self.notes)


def parse_choices(source: Source, choice_format: ChoiceFormat) -> ParsedChoices:
    """Read and validate `source` as `import_choices` does, with the options of `choice_format`."""
    table = open_choice_table(source, choice_format.columns)
    columns = guess_columns(table, choice_format.columns)
    validate_columns(table, columns)
    trials = read_trials(table, columns, choice_format)
    participants = table.get_ids(columns["participant"])
    participant_count = len(set(participants))
    model, model_notes = choose_model(trials.options, participant_count)
    gambles, board_indices = _index_gambles(trials.options, participants)
    moves = {
        "participant": participants,
        "board": board_indices + 1,
        **dict.fromkeys(("move", "row", "col"), 1),
        "action": np.where(trials.is_accepted, "right", "stay"),
    }
    taken = set(moves)
    for column, header in table.headers.items():
        if column != columns["participant"]:
            while to_column_key(header) in taken:
                header = f"source_{header}"
            taken.add(to_column_key(header))
            moves[header] = _read_carried_column(table, column)
    people = f"{participant_count:,} {'person' if participant_count == 1 else 'people'}"
    counts = f"Read {len(table):,} choice{'s' * (len(table) > 1)} of {people}."
    notes = [counts, table.describe_skipped(), _describe_columns(columns), *model_notes]
    return ParsedChoices(model, gambles, pd.DataFrame(moves), list(filter(None, notes)))


def _index_gambles(
    options: NDArray[np.float64], participants: NDArray[np.object_]
) -> tuple[NDArray[np.float64], NDArray[np.intp]]:
    """Return each board's flattened options, and the index of each trial's board.

    A participant plays a board at most once, so each repetition of a gamble is another board.
    """
    trials = pd.DataFrame(options.reshape(len(options), -1))
    repetitions = trials.groupby([participants, *(trials[c] for c in trials)]).cumcount()
    rows, indices = np.unique(np.c_[repetitions, trials], axis=0, return_inverse=True)
    if len(rows) > MAX_BOARDS:
        raise InputError(
            f"the table has {len(rows):,} different gambles and the limit is "
            f"{MAX_BOARDS:,}: import fewer participants"
        )
    return rows[:, 1:], indices


def _to_cell(high: float, low: float, probability: float) -> Cell:
    if high == low:
        return high
    return PayoffDistribution((high, low), (probability, round(1 - probability, 10))).to_cell()


def _read_carried_column(table: InputTable, column: str) -> NDArray[np.object_ | np.float64]:
    """Return the cells as text, or as numbers if their meaning depends on the file's format."""
    texts = table.get_text(column)
    if any("," in text or "." in text for text in set(texts)):
        with suppress(InputError):  # not a column of numbers
            return table.get_numbers(column, allow_blank=True)
    return texts


def _describe_columns(columns: dict[str, str]) -> str:
    defaults = {"gain": "0", "loss": "0", "sure": "0", "probability": "a half"}
    parts = [f"column {name}" + f" as {role}" * (name != role) for role, name in columns.items()]
    if "a_high" not in columns:
        parts += [f"{value} as {role}" for role, value in defaults.items() if role not in columns]
    return f"Used {', '.join(parts)}."
