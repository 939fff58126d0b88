"""The simulated players who look two moves ahead, go straight or have a fixed noise."""

import math

import pytest
import torch

from playprint import Board, Design
from playprint.designs.layouts import create_template
from playprint.designs.presets import HUMAN_MODEL
from playprint.evaluation.misspecification import simulate_kind
from playprint.mdp.choice_table import get_choice_table


def compute_first_move_frequency(kind, board, **traits):
    """Return the fraction of players of `kind` whose first move on `board` is `right`."""
    model = dict(HUMAN_MODEL) | {"traits": HUMAN_MODEL.traits | {"lapse": 0} | traits}
    design = Design(model=model, boards=[board])
    _, plays = simulate_kind(kind, design, 4000, torch.Generator().manual_seed(0))
    choices = get_choice_table(design).choices
    return sum(choices[row][-1] == "right" for row in plays.rows[:, 0].tolist()) / len(plays.rows)


def test_straight_bias_multiplies_the_odds_of_right():
    frequency = compute_first_move_frequency("going_straight", create_template("lanes", 3, 3, 2))
    assert frequency == pytest.approx(math.e / (math.e + 2), abs=0.03)


def test_short_sighted_players_ignore_the_third_move():
    board = Board(moves=3, payoffs=[[0, 0, 0, 20]])
    traits = {"discount": 1, "noise": 0.05}
    assert compute_first_move_frequency("model", board, **traits) > 0.99
    frequency = compute_first_move_frequency("short_sighted", board, **traits)
    assert frequency == pytest.approx(0.5, abs=0.03)


def test_planning_noise_replaces_the_prior_of_noise():
    frequency = compute_first_move_frequency("planning_noise", Board(moves=1, payoffs=[[0, 10]]))
    assert frequency == pytest.approx(1 / (1 + math.exp(-1 / 0.6)), abs=0.03)
