"""The roles of a choice table's columns, and the headers under which they are usually found."""

from typing import NamedTuple

from playprint.core.errors import InputError
from playprint.core.schema import FrozenModel
from playprint.spreadsheets import InputTable, Source, read_table
from playprint.spreadsheets.headers import format_names
from playprint.tables.participants import PARTICIPANT_ALIASES


class Role(NamedTuple):
    """A column's label on forms, and the other headers under which it is found."""

    label: str
    aliases: tuple[str, ...]


def _list_lottery_roles(letter: str, number: int) -> dict[str, Role]:
    """Include the headers of hBayesDM's `dbdm` task and of the choice prediction competitions."""
    name, option = f"Lottery {letter.upper()}", f"opt{number}"
    high = f"{letter}1", f"{letter}1_payoff", f"x{letter}1", f"h{letter}", f"{option}hval"
    low = f"{letter}2", f"{letter}2_payoff", f"x{letter}2", f"l{letter}", f"{option}lval"
    probability = f"{letter}1_prob", f"{letter}_prob", f"p{letter}1", f"ph{letter}", f"p{letter}"
    return {
        f"{letter}_high": Role(f"{name}: one payoff", high),
        f"{letter}_probability": Role(f"{name}: its probability", (*probability, f"{option}hprob")),
        f"{letter}_low": Role(f"{name}: other payoff", low),
    }


COMMON_ROLES = {
    "participant": Role("Participant", (*PARTICIPANT_ALIASES["participant"], "id")),
    "choice": Role(
        "Choice",
        ("accept", "gamble", "accepted", "response", "participant_response", "respcat", "b"),
    ),
}
GAMBLE_ROLES = {
    "gain": Role("Gain", ("gains", "win", "risky_gain")),
    "loss": Role("Loss", ("losses", "lose", "risky_loss")),
    "sure": Role("Sure amount", ("cert", "certain", "safe", "sure_amount")),
    "probability": Role("Probability of the gain", ("prob", "p_gain", "p_win", "gain_prob", "p")),
}
LOTTERY_ROLES = _list_lottery_roles("a", 1) | _list_lottery_roles("b", 2)
ROLES = COMMON_ROLES | GAMBLE_ROLES | LOTTERY_ROLES


class ChoiceFormat(FrozenModel):
    """How to read a choice table.

    Attributes:
        columns: The column of each of `ROLES`, or "" if it has none. Other roles are guessed.
        accept: The values of the choice column that mean the gamble, or lottery B.
        reject: The values that mean the sure amount, or lottery A.
        missed: Further values that mean no response.
    """

    columns: dict[str, str]
    accept: tuple[str, ...] = ()
    reject: tuple[str, ...] = ()
    missed: tuple[str, ...] = ()


def open_choice_table(source: Source, named: dict[str, str]) -> InputTable:
    """Read `source`, whose header row is the one with the `named` participant and choice columns.

    If no row has both, the header is the widest row, so that its columns can be offered.
    """
    aliases = {role: COMMON_ROLES[role].aliases for role in COMMON_ROLES if not named.get(role)}
    required = [named.get(role) or role for role in COMMON_ROLES]
    return read_table(source, required, aliases, allow_missing=True)


def guess_columns(table: InputTable, named: dict[str, str]) -> dict[str, str]:
    """Return the column of `table` for each role that has one: those `named`, then by header.

    Raises:
        InputError: If a role in `named` is unknown, or its column does not exist.
    """
    columns: dict[str, str | None] = {}
    for role, name in named.items():
        if role not in ROLES:
            raise InputError(f"{role} is not one of {', '.join(ROLES)}")
        if name and name not in table:
            present = format_names(table.columns)
            raise InputError(f"{role}: there is no column {name}; the table has {present}")
        columns[role] = table.find_column(name) if name else None
    for role in (role for role in ROLES if role not in named):
        candidates = map(table.find_column, (role, *ROLES[role].aliases))
        columns[role] = next((c for c in candidates if c and c not in columns.values()), None)
    has_lotteries = all(columns[role] for role in ("a_high", "b_high"))
    is_gamble_named = any(named.get(role) for role in GAMBLE_ROLES)
    ignored = GAMBLE_ROLES if has_lotteries and not is_gamble_named else LOTTERY_ROLES
    return {role: column for role in ROLES if (column := columns[role]) and role not in ignored}


def validate_columns(table: InputTable, columns: dict[str, str]) -> None:
    """Raise `InputError` unless `columns` gives each required role its own column of `table`."""
    # Without a sure amount, a gamble that cannot lose is no trade-off.
    payoff_roles = ["gain", "sure" if "sure" in columns else "loss"]
    if "sure" in columns and "loss" in columns:
        payoff_roles = []
    if "a_high" in columns:
        payoff_roles = ["b_high"]
    if missing := [role for role in (*COMMON_ROLES, *payoff_roles) if role not in columns]:
        raise InputError(
            f"no column is recognised as {' or '.join(missing)}: say which it is; the table has "
            f"{format_names(table.columns)}"
        )
    names = list(columns.values())
    if repeated := [name for name in names if names.count(name) > 1]:
        roles = " and ".join(role for role, name in columns.items() if name == repeated[0])
        raise InputError(f"column {repeated[0]} cannot be both {roles}")
