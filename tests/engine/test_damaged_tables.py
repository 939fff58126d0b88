"""Each table reader accepts a valid table, and reads or cleanly rejects a corrupted one."""

import io

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tests.strategies import damaged_bytes

from playprint import HANDMADE_GRID, InputError
from playprint.acba import Request
from playprint.acba.dataset import read_dataset
from playprint.population import read_sample

MOVES = b"""participant,board,move,row,col,action,condition,age
a,1,1,1,1,up,x,20.5
a,1,2,2,1,right,x,20.5
b,1,1,1,1,stay,y,
"""
OFFERS = b"negotiation_id,round,own_offer_payoff,other_offer_payoff,own_a,other_a,group_age\n"
OFFERS += b"".join(b"n%d,%d,30,5.5,2,1,%d\n" % (n, r, 20 + n) for n in range(7) for r in range(4))
FRAGMENTS = [*",;\t|\"\n\r .-'=\0\ufeff\u2028−٣", "", "\r\n", "NA", "1e999", "9" * 30, "sep=;\n"]


def to_workbook(table):
    pd.read_csv(io.BytesIO(table)).to_excel(file := io.BytesIO(), index=False)
    return file.getvalue()


def count_moves(content):
    sample = read_sample(HANDMADE_GRID, content, covariates=["age"])
    return sum(map(len, sample.moves.values()))


def count_sequences(content):
    dataset = read_dataset(content, Request(min_rounds=3))
    return len(dataset.sequences) + len(dataset.too_short)


# Maps a format to its reader, a valid table and the number of records in that table.
TABLES = {
    "moves": (count_moves, MOVES, 3),
    "workbook": (count_moves, to_workbook(MOVES), 3),
    "offers": (count_sequences, OFFERS, 7),
}


@pytest.mark.parametrize("name", TABLES)
def test_reader_accepts_valid_table(name):
    read, content, expected_count = TABLES[name]
    assert read(content) == expected_count


@pytest.mark.parametrize("name", ["moves", "offers"])
@pytest.mark.parametrize("line_ending", [b"\r\n", b"\n\n"])
def test_reader_accepts_other_line_endings(name, line_ending):
    read, content, expected_count = TABLES[name]
    assert read(content.replace(b"\n", line_ending)) == expected_count


@pytest.mark.parametrize("name", TABLES)
@given(data=st.data())
def test_reader_accepts_corrupt_table_or_raises_one_line_error(name, data):
    read, content, _ = TABLES[name]
    try:
        assert read(data.draw(damaged_bytes(content, FRAGMENTS)))
    except InputError as error:
        assert len(str(error).splitlines()) == 1
