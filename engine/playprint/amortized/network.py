"""The recurrent network that encodes plays (Yang et al. 2019, section 3.2).

Each choice has a *code*, its embedding vector, and an LSTM processes each board's codes in order.
The codes and LSTM outputs are summed over moves, like log-likelihoods, so the result is invariant
to board order and does not forget early moves. A multilayer perceptron maps that sum, the
*evidence*, to the outputs.
"""

import math

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor, nn

from playprint.mdp.choice_table import NO_MOVE, ChoiceTable, Plays

PlaysByBoard = Int[Tensor, "players boards moves"]

LEARNT_CODE_SIZE = 24
LSTM_SIZE = 16
HIDDEN_SIZE = 128
LAYER_COUNT = 3
# Bounds on the log standard deviation, which keep every player's loss finite.
LOG_SD_BOUNDS = (-7, 2)


class PlayNetwork(nn.Module):
    """Maps plays to output vectors. Its attribute names are the keys of stored weights.

    Args:
        codes: One embedding per `ChoiceTable` row; trainable unless the caller freezes them.
        output_size: The number of outputs per player.
        generator: Initialises the other weights.
    """

    def __init__(
        self, codes: Float[Tensor, "rows code"], output_size: int, generator: torch.Generator
    ) -> None:
        super().__init__()
        self.codes = nn.Parameter(codes)
        self.lstm = nn.LSTM(codes.shape[1], LSTM_SIZE)
        self.entry = nn.Linear(codes.shape[1] + LSTM_SIZE, HIDDEN_SIZE)
        self.layers = nn.ModuleList(nn.Linear(HIDDEN_SIZE, HIDDEN_SIZE) for _ in range(LAYER_COUNT))
        self.exit = nn.Linear(HIDDEN_SIZE, output_size)
        # Jobs share a process, so initialising from the global generator is not reproducible.
        for name, weights in self.named_parameters():
            if name != "codes":
                bound = (weights.ndim > 1) / math.sqrt(weights.shape[-1])
                nn.init.uniform_(weights, -bound, bound, generator)

    def forward(self, plays: PlaysByBoard) -> Float[Tensor, "players outputs"]:
        return self.decode_evidence(self.encode_plays(plays).sum((0, 2)))

    def encode_plays(self, plays: PlaysByBoard) -> Float[Tensor, "moves players boards evidence"]:
        """Return the evidence vector of each move in `plays`, which is zero for padding."""
        rows = plays.permute(2, 0, 1)
        codes = nn.functional.embedding(rows, self.codes)
        return self.encode_codes(codes) * (rows != NO_MOVE)[..., None]

    def encode_codes(self, codes: Float[Tensor, "moves *boards code"]) -> Tensor:
        """Return `codes` concatenated with the LSTM's outputs along the last axis."""
        hidden, _ = self.lstm(codes.flatten(1, -2))
        return torch.cat([codes, hidden.view(*codes.shape[:-1], LSTM_SIZE)], -1)

    def decode_evidence(self, total: Float[Tensor, "*players evidence"]) -> Tensor:
        """Map the summed evidence `total` to outputs of shape (*players, outputs)."""
        hidden = nn.functional.silu(self.entry(total))
        for layer in self.layers:
            hidden = hidden + nn.functional.silu(layer(hidden))
        outputs: Tensor = self.exit(hidden)
        return outputs


def encode_moves(
    network: PlayNetwork, table: ChoiceTable, plays: Plays
) -> Float[Tensor, "players moves evidence"]:
    """Return the evidence of each move in `plays`, in which each board's rows are adjacent.

    If all boards of `table` have one length, an unfinished board must be padded to it.
    """
    length = get_common_length(table)
    if length == 1 and table.row_count < plays.numel():
        # A move's evidence then depends only on its row.
        by_row = network.encode_plays(torch.arange(table.row_count).view(-1, 1, 1))
        return nn.functional.embedding(plays, by_row[0, :, 0])
    if length is not None:
        evidence = network.encode_plays(plays.unflatten(1, (-1, length)))
        return evidence.permute(1, 2, 0, 3).flatten(1, 2)
    is_first, rows = find_first_moves(table, plays).flatten(), plays.flatten()
    (starts,) = is_first.nonzero(as_tuple=True)
    lengths = (is_first.cumsum(0)[rows != NO_MOVE] - 1).bincount()
    evidence = torch.zeros(len(rows), network.entry.in_features)
    # Paths within a factor of 2 in length share a batch, so padding at most doubles the work.
    buckets = lengths.log2().ceil()
    for members in (buckets == bucket for bucket in buckets.unique()):
        steps = torch.arange(int(lengths[members].max()))
        is_move = steps < lengths[members, None]
        indices = (starts[members, None] + steps) * is_move
        by_path = network.encode_plays(rows[indices][None])[:, 0].transpose(0, 1)
        evidence[indices[is_move]] = by_path[is_move]
    return evidence.view(*plays.shape, *evidence.shape[1:])


def get_common_length(table: ChoiceTable) -> int | None:
    """Return the number of moves that all boards of `table` have, or None if they differ."""
    lengths = {group.space.move_count for group in table.groups}
    return lengths.pop() if len(lengths) == 1 else None


def find_first_moves(table: ChoiceTable, plays: Plays) -> Bool[Tensor, "players moves"]:
    """Return which entries of `plays` start a board."""
    boards = table.row_boards[plays]
    return (boards != nn.functional.pad(boards[:, :-1], (1, 0))) & (plays != NO_MOVE)


def unpack_gaussian(outputs: Tensor, trait_count: int) -> tuple[Tensor, Tensor]:
    """Split the first `2 * trait_count` of `outputs` into means and log standard deviations."""
    log_sd = outputs[..., trait_count : 2 * trait_count].clamp(*LOG_SD_BOUNDS)
    return outputs[..., :trait_count], log_sd


def compute_gaussian_nll(squared_error: Tensor, log_sd: Tensor) -> Tensor:
    """Return the elementwise Gaussian negative log-likelihood of `squared_error`."""
    return squared_error * (-2 * log_sd).exp() / 2 + log_sd + math.log(math.tau) / 2


def draw_random_codes(
    row_count: int, move_count: int, generator: torch.Generator
) -> Float[Tensor, "rows code"]:
    """Draw `row_count` initial codes, scaled so that a sum of `move_count` has unit variance."""
    return torch.randn(row_count, LEARNT_CODE_SIZE, generator=generator) / math.sqrt(move_count)
