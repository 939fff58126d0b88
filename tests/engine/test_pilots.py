"""Pilots as priors, the range of the sample size, and the number of boards."""

import pytest
from pydantic import ValidationError
from tests.engine.boards import GAMBLE, GRAPH, MAZE, create_design

from playprint import (
    ADAPTIVE_GAMBLES,
    DesignRequest,
    InputError,
    Pilot,
    Question,
    convert_design,
    plan,
    plan_boards,
    plan_from_pilot,
    resize_design,
    simulate,
)
from playprint.designs.pilots import find_pilot
from playprint.population import analyse, summarize_pilot
from playprint.tables.example import EXAMPLE_DESIGN

pytestmark = pytest.mark.usefixtures("short_chains")

POPULATION = {"loss_aversion": {"mean": 1.8, "sd": 0.5}, "noise": {"mean": 0.3, "sd": 0.1}}
QUESTION = Question(trait="loss_aversion", population=POPULATION, difference=0.3)


def create_pilot(*sds, model=EXAMPLE_DESIGN.model):
    draws = [POPULATION | {"loss_aversion": {"mean": 1.8, "sd": sd}} for sd in sds]
    return Pilot(name="Pilot", people=20, model=model, population=POPULATION, draws=draws)


def test_range_matches_the_full_planner_at_the_extreme_draws():
    certain = plan_from_pilot(EXAMPLE_DESIGN, QUESTION, create_pilot(0.5))
    assert certain.low == certain.participants == certain.high
    pilot = create_pilot(0.7, 0.35, 0.5)
    result = plan_from_pilot(EXAMPLE_DESIGN, QUESTION, pilot)
    questions = (QUESTION.model_copy(update={"population": draw}) for draw in pilot.draws[:2])
    expected = [plan(EXAMPLE_DESIGN, question).participants for question in questions]
    assert [result.high, result.low] == pytest.approx(expected, rel=0.08)


def test_pilot_in_other_units_is_rejected():
    rescaled = EXAMPLE_DESIGN.model.model_copy(update={"payoff_scale": 5})
    with pytest.raises(InputError, match=r"payoff_scale 5, not 10"):
        plan_from_pilot(EXAMPLE_DESIGN, QUESTION, create_pilot(0.5, model=rescaled))
    with pytest.raises(ValidationError, match="payoff_scale"):
        DesignRequest(pilot=create_pilot(0.5), payoff_scale=3)
    with pytest.raises(InputError, match="was not made for a pilot"):
        plan_from_pilot(EXAMPLE_DESIGN, QUESTION)


def test_pilot_on_a_graph_under_another_player_model():
    base = create_design(GRAPH, MAZE, GAMBLE)
    design = resize_design(convert_design(base, "expected_utility"), 12)
    traits = {"risk_aversion": [0.3, 0.4, 0.5, 0.6] * 3, "noise": 0.3}
    findings = analyse(design, simulate(design, traits=traits))
    pilot = summarize_pilot(design, findings)
    prior = pilot.model.ranges["risk_aversion"]
    assert prior.normal.mean == pytest.approx(0.45, abs=0.15) and prior.normal.sd < 0.35
    request = DesignRequest(pilot=pilot, topology=design, boards=3)
    assert request.model == pilot.model
    assert find_pilot(resize_design(request.create_design(base.boards), 5)) == pilot
    with pytest.raises(InputError, match="these findings are of"):
        summarize_pilot(base, findings)
    with pytest.raises(InputError, match="stress is not one of Everyone"):
        summarize_pilot(design, findings, "stress")


def test_board_count_is_the_smallest_tried_that_attains_the_power():
    result = plan_boards(EXAMPLE_DESIGN, QUESTION, 200)
    sizes = {option.boards: option.participants for option in result.options}
    assert result.boards < EXAMPLE_DESIGN.rounds
    assert sizes[result.boards] <= 200 < sizes[result.boards - 1]
    too_few = plan_boards(EXAMPLE_DESIGN, QUESTION, result.if_measured_perfectly - 2)
    assert (too_few.boards, too_few.limit) == (None, "sample")


def test_resizing_repeats_fixed_boards_and_changes_adaptive_rounds():
    boards = resize_design(EXAMPLE_DESIGN, 37).boards
    assert boards[:32] == EXAMPLE_DESIGN.boards * 2
    assert set(boards[32:]) < set(resize_design(EXAMPLE_DESIGN, 6).boards)
    adaptive = resize_design(ADAPTIVE_GAMBLES, 7)
    assert (adaptive.rounds, adaptive.boards) == (7, ADAPTIVE_GAMBLES.boards)
    with pytest.raises(InputError, match="pool has"):
        resize_design(ADAPTIVE_GAMBLES, len(adaptive.boards) + 1)
