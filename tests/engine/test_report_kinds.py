"""Reports, earnings, example policies and the planner on lanes, mazes and graphs."""

from itertools import pairwise

import pytest
from tests.engine.boards import GRAPH, LANES, MAZE, create_design
from tests.engine.toy_player import Optimist

from playprint import Move, convert_design
from playprint.evaluation import information
from playprint.evaluation.earnings import compute_earnings
from playprint.evaluation.example_policies import compute_example_policies
from playprint.evaluation.planner import Question, plan
from playprint.evaluation.report import report
from playprint.plots.reports import FIGURES

PRIORS = {"loss_aversion": {"log_normal": {"median": 1.5, "log_sd": 0.5, "low": 0.4, "high": 4.5}}}
DESIGN = create_design(LANES, MAZE, GRAPH, traits=PRIORS)


def test_report_and_planner_work_under_other_player_models(monkeypatch):
    monkeypatch.setattr(information, "FIXED_SAMPLE_SIZES", (256, 512))
    reports = []
    for player_model in ("cumulative_payoff", Optimist):
        design = convert_design(DESIGN, player_model)
        reports.append(result := report(design, 100))
        assert result.recovery.unexplained.value < 1
        assert result.earnings.lowest <= result.earnings.low < result.earnings.high
        expected = ["model", "going_straight"][: 1 + (player_model is Optimist)]
        expected += ["planning_noise", "noisier", "outside_prior"]
        assert [trial.kind for trial in result.robustness] == expected

        trait = design.model.targets[0]
        mean = design.model.ranges[trait].interpolate(0.5)
        population = {trait: {"mean": mean, "sd": mean / 4}}
        answer = plan(design, Question(trait=trait, population=population, difference=mean / 4))
        assert answer.participants > answer.if_measured_perfectly
    for chart in FIGURES.values():
        assert chart.draw(reports, False).axes


@pytest.mark.parametrize("player_model", ["prospect_theory", "cumulative_payoff"])
def test_example_paths_follow_offered_actions(player_model):
    design = convert_design(DESIGN, player_model)
    for number, (topology, moves) in enumerate(design.shapes, 1):
        for example in compute_example_policies(design, number):
            for node, policy in enumerate(example.policy):
                assert not policy or policy.keys() == topology.get_options(node).keys()
                assert not policy or sum(policy.values()) == pytest.approx(1)
            for path in example.paths:
                nodes = [topology.nodes[location] for location in path]
                assert (nodes[0], len(nodes)) == (topology.start, moves + 1)
                for node, following in pairwise(nodes):
                    assert example.policy[node] and following in topology.successors[node]


def test_earnings_cover_lotteries_and_terminal_states():
    play = [Move(1, 1, 2, 1, "up_right"), Move(1, 2, 3, 2, "down_right"), Move(1, 3, 2, 3, "right")]
    lanes = compute_earnings(create_design(LANES), [play])
    assert (lanes.lowest, lanes.median, lanes.highest) == (-9 - 15 - 20, -8 + 7, 12 + 7 + 20)
    graph = compute_earnings(create_design(GRAPH), [[]])
    assert (graph.lowest, graph.highest, graph.lowest_move) == (-36, 54, -12)
