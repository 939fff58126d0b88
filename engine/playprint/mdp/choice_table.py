"""The choices on boards of any shapes as one table, for likelihoods and simulated play.

A play is the list of the table rows that it chose. Transitions and payoff draws do not depend on
traits, so a play's log-likelihood is the sum of those rows. For a player model with latent state,
a row is an action after a history of moves.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache, cached_property, reduce
from itertools import groupby, product
from operator import itemgetter
from typing import TYPE_CHECKING, NamedTuple

import torch
from jaxtyping import Float, Int
from torch import Tensor
from torch.nn.functional import embedding_bag, pad
from torch.nn.utils.rnn import pad_sequence

from playprint.core.caches import cache_per_design
from playprint.core.errors import InputError
from playprint.environment.boards import BaseBoard, Move
from playprint.environment.moves import Path, group_by_board
from playprint.environment.transitions import Action, BoardShape
from playprint.mdp.board_group import BoardGroup, count_players
from playprint.mdp.board_group import split_players as split_players
from playprint.mdp.histories import MAX_HISTORIES, HistorySpace, get_history_space
from playprint.mdp.state_space import BoardTensors, StateSpace, get_state_space

if TYPE_CHECKING:
    from playprint.designs import Design
    from playprint.players.configuration import Model
    from playprint.players.parameters import Traits
    from playprint.players.protocol import PlayerModel

LogProbabilities = Float[Tensor, "rows points"]
Plays = Int[Tensor, "players moves"]

# The row that pads short plays. Its log-probability is 0.
NO_MOVE = 0
FIRST_ROW = 1
MAX_HISTORY_ROWS = 250_000
MAX_POINT_BATCH_SIZE = 1024
MAX_TABLE_ELEMENTS = 2**24
COMPACT_BATCH_SIZE = 256
# Half precision holds sums of this many rows of at least this value.
MAX_COMPACT_ROWS, MIN_COMPACT_VALUE = 64, -1000


class SimulatedPlays(NamedTuple):
    """The rows that each player chose, and their log-likelihood at that player's own traits.

    `rows` holds the boards one after another, without padding; see `ChoiceTable.select_boards`.
    The log-likelihood is NaN on boards with latent states.
    """

    rows: Plays
    log_likelihood: Float[Tensor, "players boards"]


class ChoiceTable:
    """One row for each recordable choice on each board. Boards are numbered from 1.

    Every `traits` argument has a number or a [points] tensor for each parameter of the player
    model, and at least one tensor.

    Args:
        model: The planning horizon, the rule for blocked moves and the player model.
        boards: The boards.
        player: A player model to use instead of `model.player`. The rows do not depend on it.
        numbers: The boards to include, if not all. They keep their numbers.
        by_history: Whether a row follows a history, where there are few enough. The default is
            whether `model.player` has latent states. Tables of the same boards and horizon that
            agree in this have the same rows, whatever their player models.

    Attributes:
        has_latent_states: Whether the player has latent states that the rows do not sum out. Then
            `compute_log_probabilities` is unavailable.

    Raises:
        UnsupportedBoardError: If the player model cannot plan on one of the boards.
    """

    def __init__(
        self,
        model: Model,
        boards: Sequence[BaseBoard],
        player: PlayerModel | None = None,
        *,
        numbers: Iterable[int] | None = None,
        by_history: bool | None = None,
    ) -> None:
        self.boards, self.player = boards, player.configure(model) if player else model.player
        self.numbers = range(1, len(boards) + 1) if numbers is None else sorted(numbers)
        # Boards whose lotteries have many payoffs form their own groups, so that others are not
        # padded to their size.
        by_shape: dict[tuple[BoardShape, int], list[int]] = defaultdict(list)
        for number in self.numbers:
            board = boards[number - 1]
            payoff_count = max(2, *(len(lottery.payoffs) for lottery in board.lotteries))
            by_shape[board.get_shape(model.blocked_moves), payoff_count].append(number)
        self.groups: list[BoardGroup] = []
        self._locations: dict[int, tuple[BoardGroup, int]] = {}
        self.row_count = FIRST_ROW
        by_history = model.player.has_latent_states if by_history is None else by_history
        for (shape, _), members in by_shape.items():
            space = self._select_space(shape, model.planning, len(members), by_history)
            tensors = BoardTensors.from_boards([boards[number - 1] for number in members], space)
            self.groups.append(group := BoardGroup(space, tensors, members, self.row_count))
            self._locations |= {number: (group, index) for index, number in enumerate(members)}
            self.row_count += group.row_count
            if group.has_latent_states(self.player):
                for index in range(len(members)):
                    group.get_latent_space(self.player, index)
        self.has_latent_states = any(group.has_latent_states(self.player) for group in self.groups)

    def _select_space(
        self, shape: BoardShape, planning: str, board_count: int, by_history: bool
    ) -> StateSpace:
        space = get_history_space(shape) if by_history and planning == "finite" else None
        if space and self.row_count + space.choice_count * board_count <= MAX_HISTORY_ROWS:
            return space
        return get_state_space(shape, planning)

    @property
    def point_batch_size(self) -> int:
        """How many points to pass to `compute_log_probabilities` at once, to bound memory."""
        return max(16, min(MAX_POINT_BATCH_SIZE, MAX_TABLE_ELEMENTS // self.row_count))

    @cached_property
    def move_counts(self) -> Int[Tensor, " boards"]:
        """The number of moves of each board in `numbers`."""
        return torch.tensor([self.boards[number - 1].moves for number in self.numbers])

    @cached_property
    def row_boards(self) -> Int[Tensor, " rows"]:
        """The board number of each row. `NO_MOVE` has board 0."""
        by_group = (torch.tensor(g.board_numbers).repeat(g.space.choice_count) for g in self.groups)
        return torch.cat([torch.zeros(FIRST_ROW, dtype=torch.long), *by_group])

    @cached_property
    def choices(self) -> list[tuple[int, int, int, Action]]:
        """The board, row, col and action of each table row. `NO_MOVE` has board 0."""
        choices = [(0, 0, 0, "")] * FIRST_ROW
        for space, _, numbers, _ in self.groups:
            slots = space.state_slots[: space.state_count].tolist()
            locations = [space.topology.locations[space.nodes[slot]] for slot in slots]
            entries = product(locations, space.topology.actions, numbers)
            choices += [(number, row, col, action) for (row, col), action, number in entries]
        return choices

    def get_row(self, move: Move) -> int:
        """Return the row that `move` records, unless rows follow histories; see `get_rows`."""
        (space, _, numbers, first_row), index = self._locations[move.board]
        return first_row + space.get_choice(move) * len(numbers) + index

    def get_rows(self, moves: Sequence[Move]) -> list[int]:
        """Return the row of each of one player's valid `moves`."""
        rows: dict[Move, int] = {}
        for path in group_by_board(moves):
            rows.update(zip(path, self.get_path_rows(path), strict=True))
        return [rows[move] for move in moves]

    def get_path_rows(self, path: Path) -> list[int]:
        """Return the rows of a valid `path` on one board."""
        (space, _, numbers, first_row), index = self._locations[path[0].board]
        return [first_row + choice * len(numbers) + index for choice in space.get_choices(path)]

    def get_option_rows(self, row: int) -> dict[Action, int]:
        """Return the row of each action that is offered in the state of `row`."""
        number, *location, chosen = self.choices[row]
        (space, _, numbers, _), _ = self._locations[number]
        topology = space.topology
        first = row - topology.actions.index(chosen) * len(numbers)
        options = topology.get_options(topology.nodes[location[0], location[1]])
        return {action: first + topology.actions.index(action) * len(numbers) for action in options}

    def encode_plays(self, plays: Iterable[Sequence[Move]]) -> Plays:
        """Return `get_rows` of each of `plays`, padded at the end with `NO_MOVE`."""
        by_play: Iterable[list[int]]
        if any(isinstance(group.space, HistorySpace) for group in self.groups):
            by_play = map(self.get_rows, plays)
        else:
            get_row = cache(self.get_row)
            by_play = (list(map(get_row, moves)) for moves in plays)
        tensors = [torch.tensor(rows or [NO_MOVE]) for rows in by_play]
        return pad_sequence(tensors, batch_first=True, padding_value=NO_MOVE)

    def get_moves(self, play: Sequence[int]) -> list[Move]:
        """Return the moves of a play in which each board's rows are adjacent and in order."""
        chosen = (self.choices[row] for row in play if row != NO_MOVE)
        return [
            Move(board, number, row, col, action)
            for board, path in groupby(chosen, itemgetter(0))
            for number, (_, row, col, action) in enumerate(path, 1)
        ]

    def select_boards(
        self, rows: Plays, indices: Int[Tensor, "players rounds"], width: int | None = None
    ) -> Plays:
        """Return each player's moves on the boards that they get, padded at the end.

        Args:
            rows: The `rows` of `simulate_plays`.
            indices: Each player's boards in order, as indices from 0. A negative index is skipped.
            width: The length of the result. The default is that of the longest play.
        """
        lengths = self.move_counts[indices] * (indices >= 0)
        ends = lengths.cumsum(1)
        columns = torch.arange(width or max(1, int(ends.max()))).repeat(len(rows), 1)
        rounds = torch.searchsorted(ends, columns, right=True).clamp_max_(indices.shape[1] - 1)
        sources = (self.move_counts.cumsum(0)[indices] - ends).gather(1, rounds) + columns
        is_played = columns < ends[:, -1:]
        return rows.gather(1, sources * is_played) * is_played

    def compute_log_probabilities(self, traits: Traits) -> LogProbabilities:
        """Return the log-probability of every row at each point, for `sum_log_probabilities`.

        Raises:
            InputError: If `has_latent_states`, so that no such table exists.
        """
        if self.has_latent_states:
            raise InputError(
                f"{self.player.name!r} has latent states, and these boards allow more than "
                f"{MAX_HISTORIES:,} sequences of moves each or {MAX_HISTORY_ROWS:,} choices in "
                "all, so it supports only simulation and the exact posterior; use fewer moves",
                ("model", "player_model"),
            )
        return self._compute_observed_rows(traits)

    def compute_compact_table(self, traits: Traits) -> LogProbabilities:
        """Return `compute_log_probabilities` in half precision, for `sum_compact_rows`."""
        table = torch.empty(self.row_count, count_players(traits), dtype=torch.half)
        for points, chunk in split_players(traits, min(COMPACT_BATCH_SIZE, self.point_batch_size)):
            table[:, points] = self.compute_log_probabilities(chunk).clamp_min_(MIN_COMPACT_VALUE)
        return table

    def _compute_observed_rows(self, traits: Traits) -> LogProbabilities:
        """Compute the rows of the groups without latent states. All other rows are 0."""
        table = torch.zeros(self.row_count, count_players(traits))
        for group in self.groups:
            if not group.has_latent_states(self.player):
                for players, log_policy in group.iter_policies(self.player, traits):
                    table[group.first_row :][: group.row_count, players] = log_policy.flatten(0, 2)
        return table

    def sum_log_likelihoods(self, plays: Plays, traits: Traits) -> Float[Tensor, "plays points"]:
        """Return the log-likelihood of `plays` at shared points, in bounded memory."""
        chunks = (chunk for _, chunk in split_players(traits, self.point_batch_size))
        tables = map(self.compute_log_probabilities, chunks)
        return torch.cat([sum_log_probabilities(table, plays) for table in tables], 1)

    def compute_log_likelihoods(
        self, plays: Sequence[Sequence[Move]], traits: Traits
    ) -> Float[Tensor, "plays points"]:
        """Return the log-likelihood of valid plays at shared points, under any player model."""
        rows = self.encode_plays(plays)
        chunks = (chunk for _, chunk in split_players(traits, self.point_batch_size))
        tables = map(self._compute_observed_rows, chunks)
        total = torch.cat([sum_log_probabilities(table, rows) for table in tables], 1)
        by_board: dict[int, dict[Path, list[int]]] = defaultdict(lambda: defaultdict(list))
        for index, moves in enumerate(plays if self.has_latent_states else ()):
            for path in group_by_board(moves):
                by_board[path[0].board][path].append(index)
        for number, by_path in by_board.items():
            group, index = self._locations[number]
            if group.has_latent_states(self.player):
                logs = group.compute_latent_log_likelihoods(self.player, index, [*by_path], traits)
                for indices, by_point in zip(by_path.values(), logs, strict=True):
                    total[indices] += by_point
        return total

    def compute_log_likelihood(
        self, moves: Sequence[Move], traits: Traits
    ) -> Float[Tensor, " points"]:
        """Return one valid play's log-likelihood, normalising only the states that it visited.

        All boards of the table are solved together, so build it from the boards played.
        """
        if self.has_latent_states:
            return self.compute_log_likelihoods([moves], traits)[0]
        rows = self.encode_plays([moves])[0]
        total = torch.zeros(count_players(traits))
        for group in self.groups:
            space, tensors, numbers, first_row = group
            offsets = rows[(rows >= first_row) & (rows < first_row + group.row_count)] - first_row
            choices, boards = offsets // len(numbers), offsets % len(numbers)
            states, actions = choices // space.action_count, choices % space.action_count
            batch_size = group.get_batch_size(self.player) * min(3, space.action_count)
            for points, chunk in split_players(traits, batch_size):
                logs = self.player.compute_log_policy_at(space, tensors, chunk, states, boards)
                total[points] += logs[torch.arange(len(offsets)), actions].sum(0)
        return total

    def simulate_plays(
        self, traits: Traits, generator: torch.Generator, player: PlayerModel | None = None
    ) -> SimulatedPlays:
        """Simulate one player for each point of `traits` on every board.

        Args:
            traits: The traits of the players.
            generator: The source of random draws.
            player: A configured player model, such as `Model.player`, to use instead of the
                table's. The rows are still those of this table.
        """
        starts = pad(self.move_counts.cumsum(0), (1, 0))
        rows = torch.empty(count_players(traits), int(starts[-1]), dtype=torch.int32)
        log_likelihood = torch.full((len(rows), len(self.numbers)), torch.nan)
        numbers = torch.tensor(self.numbers)
        for group in self.groups:
            boards = torch.searchsorted(numbers, torch.tensor(group.board_numbers))
            for batch in group.simulate_plays(player or self.player, traits, generator):
                players, indices, choices, logs = batch
                chosen = group.first_row + choices * len(boards) + indices[:, None]
                columns = starts[boards[indices], None] + torch.arange(len(choices))
                rows[players, columns] = chosen.permute(2, 1, 0).int()
                if logs is not None:
                    log_likelihood[players, boards[indices]] = logs.T
        return SimulatedPlays(rows, log_likelihood)


@cache_per_design
def get_choice_table(design: Design) -> ChoiceTable:
    """Return the cached choice table of all of the design's boards."""
    return ChoiceTable(design.model, design.boards)


def create_shared_tables(designs: Sequence[Design]) -> list[ChoiceTable]:
    """Return tables with the same rows, for `designs` that differ only in their player models.

    A play that one of the tables simulates can then be scored by any other.
    """
    by_history = any(design.model.player.has_latent_states for design in designs)
    return [ChoiceTable(design.model, design.boards, by_history=by_history) for design in designs]


def sum_log_probabilities(table: LogProbabilities, plays: Plays) -> Float[Tensor, "players points"]:
    """Return each play's log-likelihood at each point of `table`."""
    return embedding_bag(plays, table, mode="sum")


def sum_compact_rows(table: LogProbabilities, plays: Plays) -> Float[Tensor, "players points"]:
    """Return `sum_log_probabilities` of a table in half precision, in single precision."""
    parts = (sum_log_probabilities(table, rows) for rows in plays.split(MAX_COMPACT_ROWS, 1))
    return reduce(Tensor.add_, parts, next(parts).float())
