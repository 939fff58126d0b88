import pytest

from playprint import GAMBLES, HANDMADE_GRID, Board, Design, InputError, infer, simulate
from playprint.population import read_sample
from playprint.tables.moves import read_moves

VALID_CSV = (
    b"participant,board,move,row,col,action\n007,1,1,1,1,up\n007,1,2,2,1,right\nNA,1,1,1,1,stay\n"
)


def test_infer_recovers_traits_on_boards_of_mixed_shapes():
    grid = Board(moves=4, payoffs=[[3, -2], [0, [6, -4]]], slip=[[0.5, 0], [0.2, 0]])
    design = Design(model=GAMBLES.model, boards=[grid, *GAMBLES.boards[::2], grid])
    moves = simulate(design, 40, seed=1)
    assert len(moves) == 40 * 78
    traits = infer(design, moves).set_index("participant")
    truth = moves.groupby("participant").first()
    assert traits.gain_curvature_mean.corr(truth.true_gain_curvature) > 0.7
    assert moves.equals(simulate(design, 40, seed=1))
    assert not moves.equals(simulate(design, 40, seed=2))


def test_infer_accepts_spreadsheet_formatting():
    saved = (
        "\ufeffPilot;;;;;\r\n;;;;;\r\nAction;Participant;Board;Move;Row;Col\r\n"
        "Right;007;1;2;2;1\r\n;;;;;\r\n STAY ;NA;1;1;1;1\r\nup;007;1,0;1;1;1\r\n"
    )
    traits = infer(HANDMADE_GRID, saved.encode())
    assert traits.equals(infer(HANDMADE_GRID, VALID_CSV))
    assert traits.participant.tolist() == ["007", "NA"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b"2,1,right", b"2,1,left", "line 3: action: 'left' is not allowed"),
        (b"2,1,right", b"1,2,right", "line 3: move 2 of board 1 cannot start"),
        (b"NA,1,1,1", b"NA,1,1,0", "line 4: row is 0"),
        (b"NA,", b"007,", "comes twice"),
        (b"NA,", b",", "line 4, column participant: the empty cell needs an id"),
        (b"NA,", b"7,", "line 4, column participant: '7' differs .* from '007' on line 2"),
        (b"007,1,1", b"7.0,1,1", "'007' differs only in spelling from '7.0'"),
        (b"007,1,1", b"Na,1,1", "'NA' differs only in spelling from 'Na'"),
        (b",action", b",key", "lacks column action"),
    ],
)
def test_infer_reports_line_of_invalid_row(old, new, message):
    with pytest.raises(InputError, match=message):
        infer(HANDMADE_GRID, VALID_CSV.replace(old, new))


def test_read_moves_skips_and_counts_rows_that_are_not_moves(caplog):
    header, *rows = VALID_CSV.replace(b"participant", b"Participant ID").splitlines()
    lines = [header, rows[0], b"NA,1,2,,,", b"\xef\xbb\xbf" + header, *rows[1:], b"NA,1,3,1,1,None"]
    moves = read_moves(HANDMADE_GRID, b"\n".join([*lines, b"Total,5,9,5,4,"]))
    assert moves == read_moves(HANDMADE_GRID, VALID_CSV)
    assert caplog.messages == [
        "Skipped 1 row repeating the header, 1 row of totals, 2 rows without an action."
    ]


def test_people_table_matches_other_spellings_of_ids():
    people = b"subject,condition,age\n7,None,20\nna,NONE,30\n"
    sample = read_sample(HANDMADE_GRID, VALID_CSV, people, covariates=["age"])
    assert sample.covariates == {"age": {"007": 20, "NA": 30}}
    assert sample.conditions == {"007": "None", "NA": "None"}


def test_graph_action_named_like_a_missing_value_is_a_move():
    states = {"a": {"payoff": 1, "actions": {"none": {"a": 1}, "wait": {"a": 1}}}}
    design = Design(model=GAMBLES.model, boards=[{"moves": 2, "start": "a", "states": states}])
    content = b"participant,board,move,state,action\nx,1,1,a,None\nx,1,2,a,NA\n"
    assert [move.action for move in read_moves(design, content)["x"]] == ["none"]
