"""The layout and the model that a request gets by default."""

import json

import pytest

from playprint import ADAPTIVE_GAMBLES, GAMBLES, HANDMADE_PATH, DesignRequest
from playprint.designs.layouts import create_template

# As version 0.1.0 stored the request of `design(adaptive=True, traits={"noise": 2})`.
STORED_REQUEST = {
    **{"preset": "human", "boards": 8, "rows": 3, "cols": 4, "moves": 5, "adaptive": True},
    **{"learn": "payoffs", "lowest_payoff": -20, "highest_payoff": 20, "max_coins": 4},
    **{"max_slips": 2, "locks": [], "start": [], "traits": {"noise": 2}, "method": "exact"},
    **{"objective": "error", "effort": "standard", "seed": 0},
}


def reload_request(request):
    return DesignRequest(**json.loads(request.model_dump_json(exclude_none=True)))


@pytest.mark.parametrize(
    "settings", [{}, {"moves": 3}, {"adaptive": True}, {"layout": "lanes", "rows": 5}], ids=str
)
def test_default_layout_is_lanes(settings):
    request = DesignRequest(**settings)
    assert (request.layout, request.cols) == ("lanes", request.moves + 1)
    assert (request.probabilities, request.model.payoff_scale) == ("tenths", 10)
    assert request.model.get_bounds("noise") == (0.04, 1.6)
    assert "stay_bias" not in request.model.traits
    assert reload_request(request) == request


@pytest.mark.parametrize(
    "settings",
    [
        {"layout": "grid"},
        {"rows": 1},
        {"cols": 6},
        {"moves": 400, "boards": 1},
        {"learn": "both"},
        {"max_slips": 1},
        {"locks": [{"row": 1, "col": 1, "payoff": 0}]},
        {"method": "variational", "objective": "information"},
        {"start": HANDMADE_PATH.boards},
        {"start": [{"moves": 2, "payoffs": [[0, 1]]}]},
        {"traits": {"stay_bias": {"uniform": (-1, 1)}}},
    ],
    ids=lambda settings: next(iter(settings)),
)
def test_grid_settings_select_grid_with_free_stay_bias(settings):
    request = DesignRequest(**settings)
    assert (request.layout, request.probabilities, request.max_coins) == ("grid", "even", 4)
    assert "stay_bias" in request.model.ranges
    assert request.model.payoff_scale == 10
    assert reload_request(request) == request


def test_start_from_lanes_uses_default_model():
    request = DesignRequest(start=[create_template("lanes", 3, 4, 3)])
    assert (request.model, request.probabilities) == (DesignRequest().model, "tenths")
    assert reload_request(request) == request


def test_stored_request_keeps_unscaled_model():
    request = DesignRequest(**STORED_REQUEST)
    assert (request.layout, request.model.payoff_scale) == ("grid", 1)
    assert request.model.traits == GAMBLES.model.traits | {"noise": 2}
    assert request.model.emphasis["loss_curvature"] == 1.7
    assert reload_request(request).model == request.model


def test_published_designs_keep_their_fingerprints():
    assert [design.fingerprint[:12] for design in (GAMBLES, ADAPTIVE_GAMBLES)] == [
        "49cb248fcc28",
        "aca9f6f03225",
    ]
