"""Parses the rows of a choice table as choices between two lotteries."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from playprint.core.errors import InputError
from playprint.environment.lotteries import MAX_PAYOFF
from playprint.spreadsheets import InputTable
from playprint.spreadsheets.cells import MISSING_MARKERS, to_id_key
from playprint.tables.choices.columns import ChoiceFormat

type Floats = NDArray[np.float64]

_MISSED = (*MISSING_MARKERS, "noresp", "no_response", "noresponse", "missed", "miss", "timeout")
# As in the published event files of Tom et al. (2007).
_MISSED_BY_COLUMN = {"respcat": ("-1",)}
_ACCEPT = (
    *("1", "true", "yes", "y", "accept", "accepted", "strongly_accept", "weakly_accept"),
    *("gamble", "risky", "risk", "lottery", "play"),
)
_REJECT = (
    *("0", "false", "no", "n", "reject", "rejected", "strongly_reject", "weakly_reject"),
    *("sure", "safe", "cert", "certain", "pass"),
)
_LOTTERY_B, _LOTTERY_A = ("2", "b", "right", "second"), ("1", "a", "left", "first")
# Columns of public data sets, with the value at which a trial is a plain two-outcome lottery.
_PLAIN_VALUES = {"amb": 0, "ambig": 0, "ambiguity": 0, "lot_num": 1, "lot_num_a": 1, "lot_num_b": 1}
# The correlation of choices with expected value below which the coding is probably reversed.
MIN_CORRELATION = -0.1
STANDARD_ERRORS = 4


class Trials(NamedTuple):
    """Choices between option 0, the sure amount or lottery A, and option 1.

    Attributes:
        options: By [trial, option]: the higher payoff, the lower payoff, and the probability of
            the higher. A sure payoff has both equal and probability 1.
        is_accepted: Whether option 1 was chosen, by trial.
    """

    options: Floats
    is_accepted: NDArray[np.bool_]


def read_trials(table: InputTable, columns: dict[str, str], coding: ChoiceFormat) -> Trials:
    """Drop the missed trials from `table`, and parse the other rows.

    Args:
        table: The choice table.
        columns: The column of each role that has one.
        coding: The values of the choice column, where they are not the usual ones.

    Raises:
        InputError: If a cell is invalid, or the usual values seem to have the opposite meaning.
    """
    is_default = not (coding.accept or coding.reject)
    keys = set(map(to_id_key, set(table.get_text(columns["choice"]))))
    # Lotteries coded 0 and 1 have no convention, so the choices themselves must show that 1 is B.
    is_assumed = is_default and "a_high" in columns and "0" in keys and keys.isdisjoint(_LOTTERY_B)
    is_accepted = _read_responses(table, columns, coding, "a_high" in columns and not is_assumed)
    for name, plain in _PLAIN_VALUES.items():
        if name in table and table.is_numeric(name):
            is_special = np.abs(table.get_numbers(name, allow_blank=True) - plain) > 0
            message = "marks an ambiguous or many-outcome lottery: remove such rows, or the column"
            table.reject_cells(name, is_special, message)
    read_options = _read_lotteries if "a_high" in columns else _read_gambles
    options = np.stack([_normalize_option(*option) for option in read_options(table, columns)], 1)
    if is_default:
        _check_coding(options, is_accepted, columns["choice"], is_assumed)
    return Trials(options, is_accepted)


def _read_responses(
    table: InputTable, columns: dict[str, str], coding: ChoiceFormat, names_lotteries: bool
) -> NDArray[np.bool_]:
    column = columns["choice"]
    values, codes = np.unique(table.get_text(column).astype(str), return_inverse=True)
    keys = list(map(to_id_key, values.tolist()))
    accept, reject = set(map(to_id_key, coding.accept)), set(map(to_id_key, coding.reject))
    usual_missed = *_MISSED, *_MISSED_BY_COLUMN.get(column, ())
    missed = set(map(to_id_key, (*usual_missed, *coding.missed))) - accept - reject
    if both := accept & reject:
        raise InputError(f"{min(both)} cannot mean both accept and reject")
    others = set(keys) - missed - accept - reject
    if not (accept or reject):
        usual = (_LOTTERY_B, _LOTTERY_A) if names_lotteries else (_ACCEPT, _REJECT)
        accept, reject = (set(words) - missed for words in usual)
    elif len(others) == 1 and not (accept and reject):
        accept, reject = accept or others, reject or others
    if unseen := [
        value for value in (*coding.accept, *coding.reject) if to_id_key(value) not in keys
    ]:
        raise InputError(f"column {column} never has the value {unseen[0]!r}")
    is_unknown = np.array([key not in missed | accept | reject for key in keys])
    message = "is not a known response: say which values mean accept, reject and a missed trial"
    table.reject_cells(column, is_unknown[codes], message)
    is_missed = np.array([key in missed for key in keys])[codes]
    table.skip_rows(is_missed, "without a response")
    is_accepted: NDArray[np.bool_] = np.array([key in accept for key in keys])[codes]
    return is_accepted.compress(~is_missed)


def _read_gambles(table: InputTable, columns: dict[str, str]) -> list[tuple[Floats, ...]]:
    gain, loss, sure = (_read_payoffs(table, columns.get(r)) for r in ("gain", "loss", "sure"))
    if (loss < 0).any():
        message = "is positive, but other losses are negative: give all the same sign, or read "
        table.reject_cells(columns["loss"], loss > 0, message + "the table as two lotteries")
    probability = _read_probabilities(table, columns.get("probability"), 0.5)
    return [(sure, sure, probability), (gain, -np.abs(loss), probability)]


def _read_lotteries(table: InputTable, columns: dict[str, str]) -> list[tuple[Floats, ...]]:
    """A lottery with only one column is a sure amount."""
    return [
        (
            _read_payoffs(table, columns[f"{letter}_high"]),
            _read_payoffs(table, low := columns.get(f"{letter}_low")),
            _read_probabilities(table, columns.get(f"{letter}_probability"), 0.5 if low else 1),
        )
        for letter in "ab"
    ]


def _read_payoffs(table: InputTable, column: str | None) -> Floats:
    if column is None:
        return np.zeros(len(table))
    payoffs = table.get_numbers(column)
    message = f"is beyond {MAX_PAYOFF:,}: state payoffs in a larger unit"
    table.reject_cells(column, np.abs(payoffs) > MAX_PAYOFF, message)
    return payoffs


def _read_probabilities(table: InputTable, column: str | None, default: float) -> Floats:
    """Read fractions, or percentages if a value has a percent sign or exceeds 1."""
    if column is None:
        return np.full(len(table), float(default))
    numbers = table.get_numbers(column, unit="%")
    has_sign = np.strings.endswith(table.get_text(column).astype(str), "%")
    is_percent = has_sign | (numbers[~has_sign] > 1).any()
    is_ambiguous = is_percent & ~has_sign & (numbers > 0) & (numbers < 1)
    table.reject_cells(column, is_ambiguous, "is a fraction, but other cells are above 1")
    fractions = np.where(is_percent, numbers / 100, numbers)
    table.reject_cells(column, (fractions < 0) | (fractions > 1), "is not a probability")
    return fractions


def _normalize_option(first: Floats, second: Floats, probability: Floats) -> Floats:
    """Return one row of `Trials.options` per trial, so that equal lotteries have equal rows."""
    first = np.where(probability == 0, second, first)
    second = np.where(probability == 1, first, second)
    of_higher = np.select([first > second, first < second], [probability, 1 - probability], 1)
    parts = np.maximum(first, second), np.minimum(first, second), of_higher.round(10)
    lotteries: NDArray[np.float64] = np.stack(parts, 1) + 0.0  # replaces -0.0
    return lotteries


def _check_coding(
    options: Floats, is_accepted: NDArray[np.bool_], column: str, needs_evidence: bool
) -> None:
    """Reject a coding that the choices contradict or, if `needs_evidence`, do not confirm."""
    high, low, probability = options.T
    advantage = np.diff(low + probability * (high - low), axis=0)[0]
    is_constant = np.ptp(advantage) == 0 or is_accepted.all() or not is_accepted.any()
    correlation = 0 if is_constant else np.corrcoef(advantage, is_accepted)[0, 1]
    limit = min(MIN_CORRELATION, -STANDARD_ERRORS / np.sqrt(len(advantage)))
    if correlation < limit:
        raise InputError(
            f"read with its usual values, column {column} has people choosing an option less "
            "often the more it pays: say which values mean accept and reject"
        )
    if needs_evidence and correlation <= -limit:
        raise InputError(f"column {column} has 0 and 1: say which means accept, that is lottery B")
