"""The base class of player models whose choices depend on unrecorded payoff draws."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

lazy import torch
lazy from torch import Tensor

from playprint.players.parameters import Traits
from playprint.players.protocol import PlayerModel
lazy from playprint.mdp.filtering import get_complete_filter

if TYPE_CHECKING:
    from playprint.mdp.policies import LogPolicy
    from playprint.mdp.state_space import BoardTensors, StateSpace


class LatentStateModel(PlayerModel, ABC):
    """A player who plans on each board's own states, of which a moves table records only part."""

    has_latent_states = True

    @abstractmethod
    def get_latent_space(self, space: StateSpace, board: BoardTensors) -> StateSpace:
        """Return the cached states on one `board` of the shape of `space`, with `successors`."""

    @abstractmethod
    def compute_latent_log_policy(
        self, space: StateSpace, board: BoardTensors, traits: Traits
    ) -> LogPolicy:
        """Compute the log-policy of one or more boards whose `get_latent_space` is `space`."""

    def compute_log_policy(
        self, space: StateSpace, boards: BoardTensors, traits: Traits
    ) -> LogPolicy:
        """Compute log P(action | history) on the result of `get_history_space`."""
        if space.history_tree is None:
            raise TypeError(f"{self.name} needs a HistorySpace; got {type(space).__name__}")
        spaces = [
            self.get_latent_space(space, boards.get_board(i)) for i in range(boards.board_count)
        ]
        # A gradient keeps every board's tensors in memory anyway, so boards that share a space are
        # then solved together, which is several times faster.
        batches: dict[object, list[int]] = {}
        for index, latent in enumerate(spaces):
            batches.setdefault(latent if boards.payoffs.requires_grad else index, []).append(index)
        by_board: dict[int, Tensor] = {}
        for indices in batches.values():
            latent, batch = spaces[indices[0]], boards.select_boards(indices)
            own_traits = {
                name: t[indices] if isinstance(t, Tensor) and t.ndim > 1 and len(t) > 1 else t
                for name, t in traits.items()
            }
            log_policy = self.compute_latent_log_policy(latent, batch, own_traits)
            history_filter = get_complete_filter(latent, space.history_tree)
            log_policy = history_filter.compute_log_policy(log_policy, batch)
            by_board |= zip(indices, log_policy.unbind(2), strict=True)
        return torch.stack([by_board[index] for index in range(boards.board_count)], 2)
