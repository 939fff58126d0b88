import csv
import io
import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from openpyxl import Workbook

from playprint.core.errors import InputError
from playprint.spreadsheets import read_table, stream_csv, write_csv, write_frame

REQUIRED = ["player_id", "score"]


def build_workbook(*sheets):
    workbook = Workbook()
    for rows in sheets:
        sheet = workbook.create_sheet()
        for row in rows:
            sheet.append(row)
    workbook.save(file := io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize(
    "source",
    [
        b"player_id,score\n007,1.5\nNA,-2\n",
        b"\xef\xbb\xbfsep=;\r\nPlayer ID;Score\r\n007;1,5\r\nNA;-2",
        b"My study, wave 1\n\nPLAYER_ID\tscore\t\n\n007\t1.5\t\n\t\t\nNA\t-2\t\n\n",
        b',PlayerId, score\r0," 007 ", "1,5"\r1,NA,-2,,\r',
        "player_id;score\n007;1,500\nNA;−2,0\n".encode(),
        build_workbook(
            [["Title"], [], [None, "Player id", "score"], [None, "007", 1.5], [None, "NA", -2]]
        ),
        b'player_id,score,"notes,\nif any"\n007,1.5,\nNA,-2,\n',
        pd.DataFrame({"Player ID": ["007", None, "NA"], "score": [1.5, None, -2]}),
        b"player_id,score\n007,1.5\nPlayer ID,Score\nNA,-2\nTotal,-0.5\nMean:,-0.25\n",
        b"StartDate,player_id,score\nStart Date,Your id,How many?\n1/2/27,007,1.5\n1/2/27,NA,-2\n",
        b'player_id,score\nId,How many?\n"{""ImportId"":""a""}",{}\n007,1.5\nNA,-2\n',
        build_workbook([REQUIRED, ["007", 1.5, None, "A note"], ["NA", -2], [None, None, "More"]]),
        build_workbook([[*REQUIRED, "x"], ["007", 1.5, "=1"], ["NA", -2], ["Sum", "=B2+B3"]]),
    ],
    ids=range(13),
)
def test_read_table_accepts_common_formats(source):
    table = read_table(source, REQUIRED)
    assert len(table) == 2
    assert table.get_text("player_id").tolist() == ["007", "NA"]
    assert table.get_numbers("score").tolist() == [1.5, -2]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (b"", "empty"),
        (b"player_id,score\n", "no rows"),
        (b"player_id,points\na,1\n", "lacks column score: line 1 has player_id, points"),
        (b"player_id,score,Score\na,1,2\n", "column score twice"),
        (b"Title\nplayer_id,score\n\na,x\n", "line 4, column score: 'x' is not a number"),
        (b'player_id,score\n"a\nb",1\nc,\n', "line 4, column score: the empty cell"),
        (b"player_id,score\na,inf\n", "not a number"),
        (b"player_id,score\na,1e999\n", "not a number"),
        (b"player_id;score\na;1.234\n", "line 2, column score: '1.234' is ambiguous"),
        (b'player_id,score\na,"1,234"\n', "ambiguous"),
        (b"player_id;score\na;1.5\nb;2,5\n", "ambiguous"),
        (b"player_id,score\na,1,5\n", "line 2 has more cells"),
        (b"player_id,score\n" + b"a,1\n" * 60 + b"a,1,5\n", "line 62 has more cells"),
        (b'player_id,score\na,1\n"b,2\n', "line 3 opens a quote"),
        ("player_id,score\né,1\n".encode("cp1252"), "line 2 is not UTF-8"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", "an .xls workbook"),
        (
            build_workbook([REQUIRED, ["a", 1], ["b", "=B2*2"]]),
            "cell B3, column score: the formula",
        ),
        (b"PK\x03\x04broken", "not a readable .xlsx"),
        (build_workbook([REQUIRED, ["a", 1]], [REQUIRED, ["b", 2]]), "both hold"),
        (build_workbook([["Title"], REQUIRED, ["a", "many"]]), "line 3, column score"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_read_table_rejects_invalid_input_with_cause(source, message):
    with pytest.raises(InputError, match=message):
        read_table(source, REQUIRED).get_numbers("score")


def test_read_table_normalizes_unicode():
    table = read_table("ro\u0302le\nZo\u00eb\nZoe\u0308\n".encode(), ["r\u00f4le"])
    assert table.get_text("r\u00f4le").tolist() == ["Zo\u00eb"] * 2


def test_get_numbers_infers_decimal_mark_from_other_columns():
    table = read_table(b"player_id;score;time\na;1.234;0,5\n", REQUIRED)
    assert table.get_numbers("score").tolist() == [1234]


def test_get_numbers_returns_nan_for_allowed_blanks():
    table = read_table(b"player_id,score\na,\nb,NA\nc,3.0\n", REQUIRED)
    np.testing.assert_equal(table.get_numbers("score", allow_blank=True), [np.nan, np.nan, 3])


def test_get_integers_rejects_fractions():
    assert read_table(b"score\n3.0\n", ["score"]).get_integers("score").tolist() == [3]
    with pytest.raises(InputError, match=r"line 3, column score: '2\.5' is not a whole"):
        read_table(b"score\n3\n2.5\n", ["score"]).get_integers("score")


def test_read_table_rejects_too_many_rows(monkeypatch):
    monkeypatch.setattr("playprint.spreadsheets.reading.MAX_ROWS", 2)
    assert len(read_table(b"score\n1\n2\n", ["score"])) == 2
    with pytest.raises(InputError, match="more than 2 rows"):
        read_table(b"score\n1\n2\n3\n", ["score"])


def test_oversized_workbook_is_rejected_before_parsing(monkeypatch):
    monkeypatch.setattr("playprint.spreadsheets.workbooks.MAX_EXCEL_CELLS", 5)
    monkeypatch.setattr("playprint.spreadsheets.workbooks.load_workbook", None)
    with pytest.raises(InputError, match="cells: save it as CSV"):
        read_table(build_workbook([REQUIRED, ["a", 1], ["b", 2]]), REQUIRED)


def test_category_named_like_a_totals_label_is_data():
    assert len(read_table(b"player_id,score,group\n1,1,mean\n2,2,mean\n", REQUIRED)) == 2


def test_stream_csv_escapes_formulas_but_not_numbers():
    row = ["=1+1", " @x", "-a", "-5", -2.5, None, math.nan, "名前🙂"]
    text = "".join(stream_csv(list("abcdefgh"), [row]))
    assert text.startswith("\ufeff")
    written = list(csv.reader(io.StringIO(text)))[1]
    assert written == ["'=1+1", "' @x", "'-a", "-5", "-2.5", "", "", "名前🙂"]


@given(st.lists(st.text("'=+-@\",;\t\r\n 1a名🙂"), min_size=1, max_size=4))
@example(["-1 "])
def test_csv_text_round_trips(texts):
    data = "".join(stream_csv(["n", "text"], enumerate(texts))).encode()
    assert read_table(data, ["n", "text"]).get_text("text").tolist() == [t.strip() for t in texts]


def test_write_frame_matches_write_csv(tmp_path):
    rows = [["=1+1", 0.1, 3], ['a,"b"\n', math.nan, 3], ["", 1e-7, -4], ["Zoë", 0.1, 0]]
    write_csv(tmp_path / "rows.csv", ["@a", "b", "c"], rows)
    write_frame(tmp_path / "frame.csv", pd.DataFrame(rows, columns=["@a", "b", "c"]))
    assert (tmp_path / "frame.csv").read_bytes() == (tmp_path / "rows.csv").read_bytes()


def test_failed_write_keeps_existing_file(tmp_path):
    def generate_rows():
        yield from [[1]] * 5_000
        raise RuntimeError

    write_csv(tmp_path / "out.csv", ["n"], [[7]])
    with pytest.raises(RuntimeError):
        write_csv(tmp_path / "out.csv", ["n"], generate_rows())
    assert [path.name for path in tmp_path.iterdir()] == ["out.csv"]
    assert pd.read_csv(tmp_path / "out.csv")["n"].tolist() == [7]


@pytest.mark.parametrize(("name", "start"), [("Ann", b"name"), ("Zoë", b"\xef\xbb\xbfname")])
def test_write_csv_adds_byte_order_mark_only_for_non_ascii(tmp_path, name, start):
    write_csv(tmp_path / "out.csv", ["name"], [[name]])
    assert (tmp_path / "out.csv").read_bytes().startswith(start)
