"""A prospect-theory player who looks only a few moves ahead."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from playprint.environment.boards import BaseBoard
from playprint.players.parameters import ParameterSpec, Range, Traits
from playprint.players.prospect_theory import PARAMETERS, ProspectTheory
from playprint.players.protocol import validate_several_moves
lazy from playprint.mdp.solvers import Advantages, solve_limited_depth

if TYPE_CHECKING:
    from playprint.mdp.state_space import BoardTensors, StateSpace

DEPTH = ParameterSpec(
    "Planning depth",
    "How many moves ahead the player looks, counting the next one.",
    default=2,
    minimum=1,
    maximum=10,
    prior=Range(uniform=(1, 3)),
)


class LimitedDepth(ProspectTheory):
    """Plans as if the board ended after `depth` moves. Q is interpolated between whole depths."""

    name = "limited_depth"
    parameters = PARAMETERS | {"depth": DEPTH}

    def compute_advantages(
        self, space: StateSpace, boards: BoardTensors, traits: Traits
    ) -> Advantages:
        rewards = self.compute_rewards(boards, traits)
        evaluate = partial(self.evaluate_lottery, traits=traits)
        return solve_limited_depth(
            space, boards.slip, rewards, traits["discount"], traits["depth"], evaluate
        )

    def validate_boards(self, boards: Sequence[BaseBoard]) -> None:
        validate_several_moves(self.name, boards)
