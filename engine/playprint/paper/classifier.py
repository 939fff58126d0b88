"""The paper's metric: the accuracy of a recurrent network that classifies player types by play."""

from copy import deepcopy

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from playprint.amortized.network import PlayNetwork, draw_random_codes
from playprint.amortized.optimizer import CosineAdam
from playprint.designs import Design
from playprint.evaluation.scores import sample_types
from playprint.mdp.choice_table import get_choice_table
from playprint.players.priors import Prior, create_typed_model

TRAINING_SIZE, VALIDATION_SIZE, TEST_SIZE = 1000, 100, 100
EPOCHS = 20
BATCH_SIZE = 100
LEARNING_RATE = 2e-3


def classify(design: Design, test_size: int, seed: int) -> Tensor:
    """Train the classifier, and test the epoch with the best validation accuracy.

    Args:
        design: The design to play. Its model must have player types.
        test_size: The number of test players.
        seed: The seed of the players, the initial weights and the batches.

    Returns:
        Whether each test player is classified correctly, [test_size].
    """
    generator = torch.Generator().manual_seed(seed)
    table, prior = get_choice_table(design), Prior(create_typed_model(design.model))
    sizes = [TRAINING_SIZE, VALIDATION_SIZE, test_size]
    traits, labels = sample_types(prior, sum(sizes), generator)
    plays = table.simulate_plays(traits, generator).rows.unflatten(1, (len(design.boards), -1))
    _, validation, test = torch.arange(sum(sizes)).split(sizes)

    codes = draw_random_codes(table.row_count, design.total_moves, generator)
    network = PlayNetwork(codes, len(design.model.player_types), generator)
    step_count = EPOCHS * TRAINING_SIZE // BATCH_SIZE
    optimizer = CosineAdam({network: LEARNING_RATE}, step_count, generator)

    @torch.no_grad()
    def check_predictions(indexes: Tensor) -> Tensor:
        correct: Tensor = network(plays[indexes]).argmax(1) == labels[indexes]
        return correct

    best_correct = -1
    for _ in range(EPOCHS):
        for batch in torch.randperm(TRAINING_SIZE, generator=generator).split(BATCH_SIZE):
            optimizer.step(cross_entropy(network(plays[batch]), labels[batch]))
        if (correct := int(check_predictions(validation).sum())) >= best_correct:
            best_correct, best_state = correct, deepcopy(network.state_dict())
    network.load_state_dict(best_state)
    return check_predictions(test)
