"""`simulate` with given traits, and the regressors of `compute_move_values`."""

import numpy as np
import pandas as pd
import pytest
import torch
from tests.engine.boards import GAMBLE, GRAPH, LANES, MAZE, create_design
from tests.engine.reference_player import ReferencePlayer

from playprint import (
    HANDMADE_PATH,
    InputError,
    compute_move_values,
    convert_design,
    infer,
    simulate,
)
from playprint.mdp.choice_table import get_choice_table
from playprint.players.catalog import BUILT_IN_MODELS
from playprint.players.priors import get_prior
from playprint.tables.moves import read_moves

GAMBLE_DESIGN = create_design(GAMBLE, {"moves": 1, "payoffs": [[0, [20, -5]]]})


def test_simulate_uses_given_traits_and_draws_the_others():
    design = create_design({"moves": 1, "payoffs": [[0, [10, -10]]]}, traits={"noise": 0.01})
    traits = pd.DataFrame({"participant": [7, 8], "loss_aversion": [0.1, 30], "lapse": 0})
    moves = simulate(design, traits=traits)
    assert moves[["participant", "action"]].to_numpy().tolist() == [["7", "right"], ["8", "stay"]]
    assert moves.true_loss_aversion.tolist() == [0.1, 30]
    assert moves.true_gain_curvature.nunique() == 2
    shared = simulate(design, 2000, traits={"loss_aversion": 30, "lapse": 0.4})
    assert (shared.action == "right").mean() == pytest.approx(0.2, abs=0.03)


@pytest.mark.parametrize(
    ("players", "traits", "message"),
    [
        (2, {"loss_aversoin": 1}, "is not a parameter of prospect_theory"),
        (2, {"loss_curvature": 1}, "is tied to gain_curvature"),
        (2, {"noise": [1, np.nan]}, "must lie between 0.001"),
        (2, {"noise": "low"}, "must be a number"),
        (None, {"noise": [1, 2], "lapse": [0]}, "lengths differ"),
        (3, {"noise": [1, 2]}, "traits has 2 rows"),
        (None, {"noise": 1}, "players: give their number"),
        (None, {"participant": ["a", "a"]}, "must be distinct"),
    ],
)
def test_simulate_rejects_invalid_traits(players, traits, message):
    with pytest.raises(InputError, match=message):
        simulate(GAMBLE_DESIGN, players, traits=traits)


def test_simulate_rejects_a_discount_that_infinite_planning_cannot_solve():
    with pytest.raises(InputError, match=r"at most 0\.999"):
        simulate(HANDMADE_PATH, traits={"discount": [0.5, 1]})


@pytest.mark.parametrize("name", [*(player.name for player in BUILT_IN_MODELS), "infinite"])
def test_move_values_match_the_likelihood_and_the_reference_player(name):
    design = create_design(LANES, MAZE, GRAPH, GAMBLE, traits={"stay_bias": 0.4})
    design = HANDMADE_PATH if name == "infinite" else convert_design(design, name)
    prior, player_count = get_prior(design), 35  # more than one batch
    given = dict(zip(prior.names, prior.compute_values(prior.draw_points(35)).T, strict=True))
    given["participant"] = [f"p{index}" for index in range(player_count)]
    moves = simulate(design, traits=given).sample(frac=1, random_state=0)
    values = compute_move_values(design, moves, given)
    assert values[moves.columns].equals(moves)
    assert values.filter(regex="^probability_").sum(axis=1).to_numpy() == pytest.approx(1, 1e-4)

    plays = read_moves(design, moves)
    traits = prior.compute_traits(prior.draw_points(player_count))
    ordered = [plays[participant] for participant in given["participant"]]
    expected = get_choice_table(design).compute_log_likelihoods(ordered, traits).diagonal()
    totals = values.groupby("participant").log_likelihood.sum()[given["participant"]]
    assert totals.to_numpy() == pytest.approx(expected.numpy(), abs=2e-3)
    if name in ("infinite", "limited_depth"):
        return
    own = {t: float(value[-1]) if torch.is_tensor(value) else value for t, value in traits.items()}
    for _, row in values.query("participant == 'p34' and move == 1").iterrows():
        board = design.boards[row.board - 1]
        reference = ReferencePlayer(design.model, board, own)
        q = reference.compute_q(reference.table.topology.start, board.moves, 0)
        gaps = {f"value_{action}": value - max(q.values()) for action, value in q.items()}
        assert row.filter(regex="^value_").dropna().to_dict() == pytest.approx(gaps, abs=1e-3)


def test_latent_values_average_over_the_totals_that_earlier_choices_make_likely():
    board = {"moves": 2, "payoffs": [[0, [30, -30], 10]]}
    design = create_design(board, player_model="cumulative_payoff")
    columns = {"participant": "a", "board": 1, "move": [1, 2], "row": 1, "col": [1, 2]}
    traits = {"gain_curvature": 0.5, "loss_aversion": 2}
    values = compute_move_values(design, pd.DataFrame(columns | {"action": "right"}), traits)
    own = get_prior(design).complete_traits(traits)
    reference = ReferencePlayer(design.model, design.boards[0], own)
    by_total = [reference.compute_q(1, 1, total) for total in (30, -30)]
    expected = np.mean([q["right"] - q["stay"] for q in by_total])
    assert values.chosen_advantage[1] == pytest.approx(expected, abs=1e-3)


def test_move_values_default_to_posterior_means_and_keep_missed_trials():
    moves = simulate(GAMBLE_DESIGN, 3).assign(onset=range(6)).set_axis([0, 1] * 3)
    moves.iloc[2, moves.columns.get_loc("action")] = None
    values = compute_move_values(GAMBLE_DESIGN, moves)
    assert values.onset.tolist() == list(range(6))
    assert values.entropy.isna().tolist() == [False, False, True, False, False, False]
    traits = infer(GAMBLE_DESIGN, moves).iloc[::-1]
    from_file = compute_move_values(GAMBLE_DESIGN, moves.to_csv(index=False).encode(), traits)
    assert from_file.log_likelihood.tolist() == values.log_likelihood.dropna().tolist()
    with pytest.raises(InputError, match="participant sim1 has no row"):
        compute_move_values(GAMBLE_DESIGN, moves, traits.iloc[:2])
    with pytest.raises(InputError, match="give a value for gain_curvature"):
        compute_move_values(GAMBLE_DESIGN, moves, {"loss_aversion": 2})
