"""A prospect-theory player who values a board's total instead of each payoff."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, cast

from playprint.environment.boards import BaseBoard
from playprint.players.latent_state import LatentStateModel
from playprint.players.parameters import Traits
from playprint.players.prospect_theory import ProspectTheory
from playprint.players.protocol import PlayerModel, validate_several_moves
lazy from playprint.mdp.histories import HistorySpace
lazy from playprint.mdp.solvers import solve_finite_horizon
lazy from playprint.mdp.total_state_space import (
    TotalStateSpace,
    compute_history_totals,
    get_total_state_space,
)

if TYPE_CHECKING:
    from torch import Tensor

    from playprint.mdp.policies import LogPolicy
    from playprint.mdp.state_space import BoardTensors, StateSpace
    from playprint.players.configuration import Model


class CumulativePayoff(LatentStateModel, ProspectTheory):
    """With T the total so far, arriving is worth (1 - γ) v(T) + γ V, or v(T) after the last move.

    On a board with one move it equals `ProspectTheory`.
    """

    name = "cumulative_payoff"

    def get_latent_space(self, space: StateSpace, board: BoardTensors) -> StateSpace:
        return get_total_state_space(space, board)

    def compute_latent_log_policy(
        self, space: StateSpace, board: BoardTensors, traits: Traits
    ) -> LogPolicy:
        latent = cast(TotalStateSpace, space)
        utility = self.compute_payoff_utilities(latent.compute_totals(board), traits)
        by_move = [utility.index_select(0, indices) for indices in latent.total_indices]
        return self._plan_on_totals(space, board, by_move, traits)

    def compute_log_policy(
        self, space: StateSpace, boards: BoardTensors, traits: Traits
    ) -> LogPolicy:
        if space.move_count == 1:
            return PlayerModel.compute_log_policy(self, space, boards, traits)
        if len(boards.payoffs) > 1 or not isinstance(space, HistorySpace):
            return super().compute_log_policy(space, boards, traits)
        # Without lotteries the history determines the total, so all boards are solved together.
        totals = compute_history_totals(space, boards)
        by_move = [self.compute_payoff_utilities(by_state, traits) for by_state in totals]
        return self._plan_on_totals(space, boards, by_move, traits)

    def _plan_on_totals(
        self, space: StateSpace, boards: BoardTensors, utilities: list[Tensor], traits: Traits
    ) -> LogPolicy:
        """Return the log-policy, given the utility of the total in each state after each move."""
        discount, evaluate = traits["discount"], partial(self.evaluate_lottery, traits=traits)

        def get_rewards(move: int) -> Tensor:
            return (
                utilities[-1] if move == space.move_count else (1 - discount) * utilities[move - 1]
            )

        advantages = solve_finite_horizon(
            space, boards.slip, get_rewards, discount, evaluate, boards.probabilities
        )
        return self.apply_choice_rule(space, advantages, space.mask[..., None, None], traits)

    def validate_infinite_planning(self, model: Model) -> None:
        PlayerModel.validate_infinite_planning(self, model)

    def validate_boards(self, boards: Sequence[BaseBoard]) -> None:
        validate_several_moves(self.name, boards)
