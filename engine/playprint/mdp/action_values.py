"""The probability and the value of every offered action, at each move that players made."""

from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple, cast

import numpy as np
import torch

from playprint.environment.boards import BaseBoard, Move
from playprint.environment.moves import Path, group_by_board
from playprint.environment.transitions import Action
from playprint.mdp.board_group import BoardGroup
from playprint.mdp.choice_table import ChoiceTable
from playprint.mdp.filtering import HistoryFilter
from playprint.mdp.histories import build_path_tree

if TYPE_CHECKING:
    from playprint.players.configuration import Model
    from playprint.players.latent_state import LatentStateModel
    from playprint.players.parameters import Traits


class ActionValues(NamedTuple):
    """The actions that one move offered.

    Attributes:
        log_probabilities: The log-probability of each action.
        values: Q of each action, less that of the best one.
    """

    log_probabilities: dict[Action, float]
    values: dict[Action, float]


def compute_action_values(
    model: Model, boards: Sequence[BaseBoard], plays: Sequence[Sequence[Move]], traits: Traits
) -> list[dict[Move, ActionValues]]:
    """Evaluate each of `plays` at its own player's traits.

    Values are read from the log-policy at unit noise without lapses or bias, which is Q up to a
    constant. With latent states, they are averaged over the states that the earlier moves allow.

    Args:
        model: The design's model.
        boards: The design's boards.
        plays: Each player's valid moves. The cost is quadratic in their number, so batch them.
        traits: Every parameter, as a number or a tensor of shape [plays].
    """
    paths: dict[int, dict[int, Path]] = defaultdict(dict)
    for player, moves in enumerate(plays):
        for path in group_by_board(moves):
            paths[path[0].board][player] = path
    table = ChoiceTable(model, boards, numbers=paths, by_history=False)
    neutral: Traits = traits | {"noise": torch.ones(len(plays)), "lapse": 0.0, "stay_bias": 0.0}
    results: list[dict[Move, ActionValues]] = [{} for _ in plays]
    for group in table.groups:
        topology, action_count = group.space.topology, group.space.action_count
        policies = None
        if not table.has_latent_states:
            policies = torch.stack(
                [
                    torch.cat([policy for _, policy in group.iter_policies(table.player, t)], -1)
                    for t in (traits, neutral)
                ]
            ).numpy()
        for index, number in enumerate(group.board_numbers):
            if policies is None:
                tree, by_path = build_path_tree(topology, paths[number].values())
                history_filter = HistoryFilter(group.get_latent_space(table.player, index), tree)
                by_state = _filter_policies(table, group, index, history_filter, traits, neutral)
            else:
                by_path = list(map(group.space.get_choices, paths[number].values()))
                by_state = policies[:, :, :, index]
            for (player, path), choices in zip(paths[number].items(), by_path, strict=True):
                for move, choice in zip(path, choices, strict=True):
                    logs, values = by_state[:, choice // action_count, :, player].tolist()
                    options = topology.get_options(topology.nodes[move.location])
                    offered = {action: topology.actions.index(action) for action in options}
                    best = max(values[i] for i in offered.values())
                    results[player][move] = ActionValues(
                        {action: logs[i] for action, i in offered.items()},
                        {action: values[i] - best for action, i in offered.items()},
                    )
    return results


def _filter_policies(
    table: ChoiceTable,
    group: BoardGroup,
    index: int,
    history_filter: HistoryFilter,
    traits: Traits,
    neutral: Traits,
) -> np.ndarray:
    """Return the log-policy and the values on board `index`, [2, histories, actions, players]."""
    player = cast("LatentStateModel", table.player)
    latent, board = group.get_latent_space(player, index), group.tensors.get_board(index)
    policy, values = (player.compute_latent_log_policy(latent, board, t) for t in (traits, neutral))
    logs = history_filter.compute_log_policy(policy, board)
    means = history_filter.compute_means(values, policy, board)
    return torch.stack([logs, means])[..., 0, :].numpy()
