"""Finding player models by name, and putting a design under another model."""

import sys

import pytest
from tests.engine.boards import GAMBLE, GRAPH, LANES, create_design
from tests.engine.toy_player import Optimist

from playprint import (
    GAMBLES,
    HANDMADE_GRID,
    Design,
    InputError,
    Move,
    PlayerModel,
    Range,
    convert_design,
    list_applicable_models,
    posterior,
    simulate,
)
from playprint.players import catalog
from playprint.players.prospect_theory import ProspectTheory
from playprint.population import read_sample
from playprint.population.choice_check import check_choices
from playprint.population.estimates import fit_sample

FREE_NOISE = {"noise": {"log_uniform": [0.1, 2]}}


@pytest.fixture(autouse=True)
def isolated_catalog(monkeypatch):
    monkeypatch.setattr(catalog, "_registered", {})
    catalog._load_installed_models.cache_clear()
    yield
    catalog._load_installed_models.cache_clear()


def test_conversion_keeps_shared_traits_and_adds_default_priors():
    design = create_design(LANES, traits=FREE_NOISE)
    model = convert_design(design, "mean_variance").model
    assert model.traits == {
        "noise": Range(log_uniform=(0.1, 2)),
        "discount": 0.8,
        "lapse": 0.02,
        "variance_aversion": Range(uniform=(-0.25, 0.5)),
    }
    assert (model.targets, model.payoff_scale) == (("variance_aversion",), 10)
    limited = convert_design(design, "limited_depth").model
    assert limited.traits == design.model.traits | {"depth": Range(uniform=(1, 3))}
    back = convert_design(convert_design(design, "expected_value"), "prospect_theory").model
    assert {"loss_aversion", "loss_curvature", "noise"} <= back.ranges.keys()


def test_conversion_without_payoff_scale_takes_the_unit_from_the_boards():
    model = convert_design(create_design(GAMBLE, payoff_scale=1), "expected_value").model
    assert (model.payoff_scale, model.traits["noise"]) == (9, Range(log_uniform=(0.04, 4)))


def test_models_apply_where_they_can_plan_and_differ():
    simple = ["prospect_theory", "expected_value", "expected_utility"]
    assert list_applicable_models(GAMBLES) == [*simple, "mean_variance"]
    assert list_applicable_models(HANDMADE_GRID) == [*simple, "limited_depth"]
    assert len(list_applicable_models(create_design(GRAPH))) == 6
    with pytest.raises(InputError, match="planning: must be 'finite' for cumulative_payoff"):
        convert_design(HANDMADE_GRID, "cumulative_payoff")
    with pytest.raises(InputError, match="board 1 has 1 of its first 2 moves"):
        posterior(
            create_design(LANES, player_model="cumulative_payoff"), [Move(1, 2, 2, 2, "right")]
        )


def test_paper_types_apply_only_to_the_paper_model():
    moves = [Move(1, 1, 1, 1, "right")]
    assert posterior(GAMBLES, moves).summary().to_columns()["type"] == ""
    assert posterior(HANDMADE_GRID, moves).summary().to_columns()["type"]
    assert not convert_design(HANDMADE_GRID, "limited_depth").model.player_types


def test_redefined_class_replaces_cached_results():
    def estimate_optimism(model):
        design = convert_design(create_design(GAMBLE), model)
        return posterior(design, [Move(1, 1, 1, 1, "right")]).summary().traits["optimism"].mean

    class Indifferent(Optimist):
        def compute_utility(self, payoff, traits):
            return 0 * payoff

    assert estimate_optimism(Optimist) > 0.55
    assert estimate_optimism(Indifferent) == pytest.approx(0.5, abs=0.01)


def test_invalid_class_is_rejected_with_its_cause():
    with pytest.raises(InputError, match=r"Copy\.name must be an identifier"):
        convert_design(GAMBLES, type("Copy", (ProspectTheory,), {}))
    with pytest.raises(InputError, match=r"Bad.parameters\['x'\] must be a ParameterSpec"):
        convert_design(
            GAMBLES, type("Bad", (PlayerModel,), {"name": "bad", "parameters": {"x": 1}})
        )


def test_installed_model_is_found_and_a_missing_one_is_named(tmp_path, monkeypatch):
    content = convert_design(create_design(GAMBLE), Optimist).to_json()
    catalog._registered.clear()
    with pytest.raises(InputError, match="player_model: 'optimist' is not a player model here"):
        Design.from_json(content)
    (package := tmp_path / "lab-1.dist-info").mkdir()
    (package / "METADATA").write_text("Name: lab\nVersion: 1\n")
    (package / "entry_points.txt").write_text(
        "[playprint.player_models]\noptimist = tests.engine.toy_player:Optimist\nlost = absent:X\n"
    )
    monkeypatch.setattr(sys, "path", [*sys.path, str(tmp_path)])
    catalog._load_installed_models.cache_clear()
    assert isinstance(Design.from_json(content).model.player, Optimist)
    assert catalog.TRAITS["optimism"].label == "Optimism"
    with pytest.raises(InputError, match="'lost' failed to load: No module named 'absent'"):
        Design.from_json(content.replace('"optimist"', '"lost"'))


@pytest.mark.parametrize("model", ["cumulative_payoff", Optimist])
def test_population_fit_predicts_choices_on_grids_and_graphs(model):
    traits = {"gain_curvature": 0.8} | (FREE_NOISE if model is Optimist else {})
    design = convert_design(create_design(LANES, GRAPH, traits=traits), model)
    sample = read_sample(design, simulate(design, 60))
    fit = check_choices(sample, fit_sample(sample))
    lanes, graph = (board.choices[0] for board in fit.boards)
    assert (lanes.row, lanes.state, graph.row, graph.state, graph.action) == (
        (2, None, None, "home", "Walk")
    )
    assert not fit.poor and graph.predicted == pytest.approx(graph.observed, abs=0.15)
