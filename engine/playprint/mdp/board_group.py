"""Policies, likelihoods and simulated play for boards that are solved together."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple, cast

import torch
from jaxtyping import Float, Int
from torch import Tensor

from playprint.environment.moves import Path
from playprint.mdp.filtering import HistoryFilter
from playprint.mdp.histories import build_path_tree
from playprint.mdp.policies import LogPolicy
from playprint.mdp.rollouts import roll_out
from playprint.mdp.state_space import BoardTensors, StateSpace

if TYPE_CHECKING:
    from playprint.players.latent_state import LatentStateModel
    from playprint.players.parameters import Traits
    from playprint.players.protocol import PlayerModel

# Choices, or latent states, times players in one solver call. This keeps its tensors in cache.
CHUNK_SIZE = 2**19
LATENT_CHUNK_SIZE = 2**21
# Large groups exceed `CHUNK_SIZE`, up to `MAX_CHUNK_SIZE`, to have this many players in a call.
MIN_BATCH_SIZE = 128
MAX_CHUNK_SIZE = 2**23


class SimulatedBatch(NamedTuple):
    """The play of some players on some boards of a group."""

    players: slice
    board_indices: Int[Tensor, " boards"]
    choices: Int[Tensor, "moves boards players"]
    log_likelihood: Float[Tensor, "boards players"] | None


class BoardGroup(NamedTuple):
    """The boards of one shape, whose rows are `first_row + choice * board count + board index`."""

    space: StateSpace
    tensors: BoardTensors
    board_numbers: list[int]
    first_row: int

    @property
    def row_count(self) -> int:
        return self.space.choice_count * len(self.board_numbers)

    @property
    def player_batch_size(self) -> int:
        size = max(self.row_count, self.tensors.payoffs.numel() // 4)
        if len(self.space.branches) > 1:
            size = max(size, self.row_count * self.space.targets.shape[2] // 2)
        return max(1, CHUNK_SIZE // size, min(MIN_BATCH_SIZE, MAX_CHUNK_SIZE // size))

    def get_batch_size(self, player: PlayerModel) -> int:
        """Return the number of players that `player` should solve for in one call."""
        if player.has_latent_states and self.space.move_count > 1 and len(self.tensors.payoffs) > 1:
            # Such a model solves one board at a time, on a few states for each choice.
            limit = MAX_CHUNK_SIZE // self.row_count
            return max(1, min(limit, LATENT_CHUNK_SIZE // (8 * self.space.choice_count)))
        return self.player_batch_size

    def has_latent_states(self, player: PlayerModel) -> bool:
        """Return whether the choices of `player` depend on more than the states of `space`."""
        return player.has_latent_states and self.space.history_tree is None

    def iter_policies(
        self, player: PlayerModel, traits: Traits
    ) -> Iterator[tuple[slice, LogPolicy]]:
        """Yield the slice and the log-policy of each batch of players."""
        for players, chunk in split_players(traits, self.get_batch_size(player)):
            yield players, player.compute_log_policy(self.space, self.tensors, chunk)

    def simulate_plays(
        self, player: PlayerModel, traits: Traits, generator: torch.Generator
    ) -> Iterator[SimulatedBatch]:
        """Yield batches that together cover every player on every board."""
        space, tensors, numbers, _ = self
        if not self.has_latent_states(player):
            for players, log_policy in self.iter_policies(player, traits):
                draws = torch.rand(2, space.move_count, *log_policy.shape[2:], generator=generator)
                choices = roll_out(space, log_policy, tensors.slip, draws).choices
                logs = log_policy.flatten(0, 1).gather(0, choices).sum(0)
                yield SimulatedBatch(players, torch.arange(len(numbers)), choices, logs)
            return
        for index in range(len(numbers)):
            latent, board = self.get_latent_space(player, index), tensors.get_board(index)
            observed = list_observed_states(space, latent)
            for players, log_policy in self._iter_latent_policies(player, index, traits):
                choices = roll_out(latent, log_policy, board.slip, generator, board).choices
                states, actions = choices // space.action_count, choices % space.action_count
                choices = observed[states] * space.action_count + actions
                yield SimulatedBatch(players, torch.tensor([index]), choices, None)

    def compute_latent_log_likelihoods(
        self, player: PlayerModel, index: int, paths: Sequence[Path], traits: Traits
    ) -> Float[Tensor, "paths points"]:
        """Return the log-likelihood of valid `paths` on the board at `index`."""
        tree, choices = build_path_tree(self.space.topology, paths)
        history_filter = HistoryFilter(self.get_latent_space(player, index), tree)
        board, batches = self.tensors.get_board(index), []
        size = history_filter.pair_count
        for _, log_policy in self._iter_latent_policies(player, index, traits, size):
            logs = history_filter.compute_log_policy(log_policy, board).flatten(0, 2)
            batches.append(torch.stack([logs[rows].sum(0) for rows in choices]))
        return torch.cat(batches, 1)

    def get_latent_space(self, player: PlayerModel, index: int) -> StateSpace:
        """Return the latent states of `player` on the board at `index`."""
        model = cast("LatentStateModel", player)
        return model.get_latent_space(self.space, self.tensors.get_board(index))

    def _iter_latent_policies(
        self, player: PlayerModel, index: int, traits: Traits, min_size: int = 1
    ) -> Iterator[tuple[slice, LogPolicy]]:
        model, board = cast("LatentStateModel", player), self.tensors.get_board(index)
        latent = self.get_latent_space(player, index)
        batch_size = max(1, LATENT_CHUNK_SIZE // max(min_size, len(latent.state_slots)))
        for players, chunk in split_players(traits, batch_size):
            yield players, model.compute_latent_log_policy(latent, board, chunk)


def list_observed_states(space: StateSpace, latent: StateSpace) -> Int[Tensor, " states"]:
    """Return the state of `space` that a moves table records for each state of `latent`."""
    return torch.tensor(
        [
            space.get_state(number, space.nodes[slot])
            for number, stage in enumerate(latent.stages, 1)
            for slot in cast(Tensor, stage.slots).tolist()
        ]
    )


def split_players(traits: Traits, batch_size: int) -> Iterator[tuple[slice, Traits]]:
    """Yield the slice and the traits of each batch of at most `batch_size` players."""
    for start in range(0, count_players(traits), batch_size):
        batch = slice(start, start + batch_size)
        yield batch, {name: t[batch] if isinstance(t, Tensor) else t for name, t in traits.items()}


def count_players(traits: Traits) -> int:
    """Return the length of the last axis of the tensors in `traits`."""
    return max(trait.shape[-1] for trait in traits.values() if isinstance(trait, Tensor))
