import json
import math

import pytest
from hypothesis import given
from pydantic import ValidationError
from tests.strategies import damaged_bytes, damaged_json

from playprint import GAMBLES, HANDMADE_GRID, Board, Design, DesignRequest, InputError, Move
from playprint.designs.reference_designs import REFERENCE_DESIGNS
from playprint.players.configuration import PAPER_TYPES

SLIPPERY = Board(moves=3, payoffs=[[7, 8], [1, [5, -4]]], slip=[[0, 0], [0.3, 0]])


def build_design_json(traits=None, **changes):
    content = json.loads(HANDMADE_GRID.to_json())
    content["model"]["traits"] |= traits or {}
    return json.dumps(content | changes)


def build_boards(**board):
    return {"boards": [{"moves": 3, "payoffs": [[0, 1]]} | board]}


@pytest.mark.parametrize(
    ("action", "slip_draw", "coin_draw", "outcome"),
    [
        ("stay", 0.0, 0.0, (1, 1, 1, False)),
        ("up", 0.0, 0.0, (2, 1, 7, False)),
        ("right", 0.29, 0.0, (1, 1, 1, True)),
        ("right", 0.3, 0.49, (1, 2, 5, False)),
        ("right", 0.3, 0.5, (1, 2, -4, False)),
    ],
)
def test_apply_move_pays_destination_cell(action, slip_draw, coin_draw, outcome):
    assert SLIPPERY.apply_move(Move(1, 1, 1, 1, action), "stay", slip_draw, coin_draw) == outcome


def test_move_into_edge_stays_or_is_rejected():
    move = Move(1, 2, 2, 1, "up")
    assert SLIPPERY.apply_move(move, "stay", 0, 0) == (2, 1, 7, False)
    with pytest.raises(InputError, match="use stay or right"):
        SLIPPERY.apply_move(move, "hidden", 0, 0)


@pytest.mark.parametrize("design", REFERENCE_DESIGNS.values(), ids=lambda design: design.name)
def test_save_and_load_round_trip(design, tmp_path):
    design.save(tmp_path / "design.json")
    assert Design.load(tmp_path / "design.json").model_dump() == design.model_dump()


def test_gambles_design_has_140_distinct_boards():
    assert len(set(GAMBLES.boards)) == 140
    assert GAMBLES.boards[31].payoffs == ((0, (5, -9.38)),)


def test_extra_keys_are_kept_and_do_not_affect_fingerprint():
    design = Design.from_json(build_design_json(lab="Ours", name="Renamed"))
    assert json.loads(design.to_json())["lab"] == "Ours"
    assert design.fingerprint == HANDMADE_GRID.fingerprint
    assert Design.from_json(build_design_json({"discount": 0.9})).fingerprint != design.fingerprint


def test_model_copy_recomputes_fingerprint():
    assert HANDMADE_GRID.fingerprint
    copy = HANDMADE_GRID.model_copy(update={"boards": (SLIPPERY,)})
    assert copy.fingerprint != HANDMADE_GRID.fingerprint
    assert copy.boards[0].cols == 2


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            build_design_json({"gain_curvature": {"uniform": [1, 1]}}),
            "gain_curvature: the prior 1 to 1",
        ),
        (
            build_design_json({"noise": {"log_uniform": [0, 1]}}),
            "noise: a prior on a log scale must start",
        ),
        (build_design_json({"noise": 0}), "noise: must lie between"),
        (build_design_json({"discount": 1}), "discount: must be at most"),
        (build_design_json({"probability_weighting": 0.7}), "unless planning is finite"),
        (build_design_json({"gain_curvature": 1}), "gain_curvature: this target has no prior"),
        (build_design_json({"greed": 1}), "traits.greed"),
        (
            build_design_json(**build_boards(payoffs=[[0, math.nan]])),
            r"payoffs\[1\]\[2\]: .* finite",
        ),
        (
            build_design_json(**build_boards(payoffs=[[0, 1], [2]])),
            "row 2 has 1 cells but the first has 2",
        ),
        (build_design_json(**build_boards(payoffs=[[0, [1, 2, 3]]])), "at most 2 items"),
        (build_design_json(**build_boards(slip=[[0.5]])), "slip must be 1 x 2"),
        (build_design_json(**build_boards(slip=[[1.5, 0]])), r"slip\[1\]\[1\]"),
        (build_design_json(**build_boards(slips=[[0.5, 0]])), r"boards\[1\].slips"),
        (build_design_json(**build_boards(moves=0)), r"boards\[1\].moves"),
        (build_design_json(**build_boards(payoffs=[[0] * 1025])), "2 to 1024 cells"),
        (
            build_design_json(boards=build_boards(moves=1000)["boards"] * 3),
            "3,000 moves and the limit",
        ),
        (build_design_json(adaptive={"rounds": 2}), "the pool has 1 boards"),
        (build_design_json(format=3), "format"),
        ("{", "not JSON"),
        ("[" * 100_000, "nested at most 64 levels|not JSON"),
        (build_design_json(notes=json.loads("[" * 64 + "]" * 64)), "notes: .* at most 64 levels"),
    ],
    ids=lambda value: value[:40] if value[0] not in "{[" else "",
)
def test_from_json_rejects_invalid_design_with_cause(content, message):
    with pytest.raises(InputError, match=message):
        Design.from_json(content)


COMPLETE_DESIGN_JSON = Design(
    model=DesignRequest(types=PAPER_TYPES, prior="types", emphasis={"loss_aversion": 2}).model,
    boards=[SLIPPERY, GAMBLES.boards[0]],
    adaptive={"rounds": 2, "stop_at": 0.1},
    provenance={"by": ["hand"]},
    lab="Ours",
).to_json()


@given(
    damaged_json(json.loads(COMPLETE_DESIGN_JSON)).map(json.dumps)
    | damaged_bytes(COMPLETE_DESIGN_JSON.encode(), [*'[]{},:"-e9', "", "NaN", "1e999", "null"])
)
def test_corrupted_file_loads_or_raises_single_line_error(content):
    try:
        design = Design.from_json(content)
    except InputError as error:
        assert len(str(error).splitlines()) == 1
    else:
        assert Design.from_json(design.to_json()).fingerprint == design.fingerprint


def test_request_takes_defaults_from_preset():
    request = DesignRequest(preset="paper", rows=1, cols=None, discount=0.8)
    assert (request.rows, request.cols, request.moves) == (1, 6, 15)
    assert request.model.traits["discount"] == 0.8
    assert DesignRequest(traits={"loss_curvature": 1}).model.targets == (
        "gain_curvature",
        "loss_aversion",
    )


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"rows": 1, "cols": 1}, "2 to 1024 cells"),
        ({"rows": 30, "cols": 30, "moves": 100}, "situations to plan for"),
        ({"lowest_payoff": 3, "highest_payoff": 3}, "highest_payoff: must be"),
        ({"locks": [{"row": 4, "col": 1, "payoff": 0}]}, "no row 4"),
        ({"preset": "paper", "discount": 1}, "discount: must be at most"),
        ({"stop_at": 0.2}, "only adaptive play"),
        ({"objective": "types", "traits": {"gain_curvature": 1}}, "needs player types"),
    ],
)
def test_invalid_request_is_rejected_with_cause(settings, message):
    with pytest.raises(ValidationError) as raised:
        DesignRequest(**settings)
    assert message in str(InputError.from_details(raised.value.errors()))


def test_str_formats_boards_top_row_first():
    assert str(Design(name="Mine", model=HANDMADE_GRID.model, boards=[SLIPPERY])).splitlines() == [
        "Mine",
        "",
        "Board 1, moves: 3",
        "        +7        +8",
        "  +1 (30%)     +5/-4",
    ]
