"""The simulated participant of a game step."""

import random
from collections.abc import Mapping

import torch

from playprint.designs import Design
from playprint.environment.boards import Move
from playprint.environment.transitions import Action
from playprint.mdp.choice_table import get_choice_table
from playprint.players.catalog import Trait
from playprint.players.priors import get_prior
from playprint.population.scores import shift_scores
from playprint_app.db.database import Database, insert_if_new
from playprint_app.play.estimates import compute_estimates
from playprint_app.play.move_service import MoveSubmission, apply_move
from playprint_app.play.state import Play
from playprint_app.play.tables import moves


class BotPolicy:
    """The policy of a player sampled from a design's prior.

    Args:
        design: The design to play.
        seed: Determines the traits, which are equal in all designs that share a model.
        score_shifts: Added to the scores of the sampled traits.
    """

    def __init__(
        self, design: Design, seed: int, score_shifts: Mapping[Trait, float] | None = None
    ) -> None:
        prior, self.design, self.game = get_prior(design), design, get_choice_table(design)
        positions = prior.sample_positions(1, torch.Generator().manual_seed(seed))
        traits = prior.compute_traits(shift_scores(positions, prior.names, score_shifts or {}))
        self.probabilities = self.game.compute_log_probabilities(traits)[:, 0].exp().tolist()

    def sample_action(self, play: Play, rng: random.Random) -> Action:
        """Samples from the policy.

        Args:
            play: An unfinished play.
            rng: The source of the random draw.

        Returns:
            An action that is available at the position of `play`.
        """
        position = play.position
        assert position is not None
        topology = self.design.shapes[position.board - 1].topology
        actions = list(topology.get_options(topology.nodes[position.row, position.col]))
        earlier = [move for move in play.moves if move.board == position.board]
        row = self.game.get_path_rows((*earlier, Move(*position, actions[0])))[-1]
        weights = [self.probabilities[option] for option in self.game.get_option_rows(row).values()]
        return rng.choices(actions, weights)[0]


def play_to_end(db: Database, play: Play, policy: BotPolicy, rng: random.Random) -> None:
    """Samples the remaining moves of a play and stores them and their estimates in one transaction.

    Args:
        db: The database that holds the move log.
        play: A play in any state.
        policy: The policy to sample actions from.
        rng: The source of the random draws.
    """
    rows = []
    while play.position:
        action = policy.sample_action(play, rng)
        result = apply_move(play, MoveSubmission(sequence=len(play.steps) + 1, action=action))
        assert result is not None
        play, row = result
        rows.append(row | compute_estimates(play.design, play.moves)._asdict())
    if rows:
        with db.write() as connection:
            connection.execute(insert_if_new(connection, moves), rows)
