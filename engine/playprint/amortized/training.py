"""Training of a design's amortized posterior."""

import safetensors.torch
import torch
from torch import Tensor

from playprint.amortized.network import compute_gaussian_nll, encode_moves, unpack_gaussian
from playprint.amortized.optimizer import CosineAdam
from playprint.amortized.posterior import (
    MAX_BATCH_MOVES,
    TrainedPosterior,
    create_network,
    drop_unused_outputs,
)
from playprint.amortized.training_data import TrainingData, TrainingDataGenerator
from playprint.designs import Design

SIMPLE_ITERATIONS, ITERATIONS = 24, 50
BATCH_COUNT = 32
MAX_BATCH_SIZE = 128
LEARNING_RATE = 0.012


class Training:
    """A resumable task that trains a `TrainedPosterior`, on newly simulated data in each step.

    Args:
        design: The design to train for.
        seed: The seed of the initial weights and the training data.
    """

    def __init__(self, design: Design, seed: int = 0) -> None:
        self.design, generator = design, torch.Generator().manual_seed(seed)
        self.data_generator = TrainingDataGenerator(design, generator)
        self.network = create_network(design, generator)
        self.network.codes.copy_(self.data_generator.codes)
        is_simple = len(design.model.ranges) <= 2 and not design.adaptive
        # Adaptive plays are expensive to simulate, so each data set is used for two epochs.
        self.steps_per_iteration = BATCH_COUNT * (2 if design.adaptive else 1)
        steps = self.steps_per_iteration * (SIMPLE_ITERATIONS if is_simple else ITERATIONS)
        self.optimizer = CosineAdam({self.network: LEARNING_RATE}, steps, generator)
        self.batch_size = max(1, min(MAX_BATCH_SIZE, MAX_BATCH_MOVES // design.total_moves))

    @property
    def progress(self) -> float:
        return self.optimizer.progress

    def advance(self) -> None:
        data = self.data_generator.generate_data(BATCH_COUNT * self.batch_size)
        players = torch.arange(self.steps_per_iteration * self.batch_size) % len(data.plays)
        for batch in players.split(self.batch_size):
            self.optimizer.step(self._compute_loss(TrainingData(*(part[batch] for part in data))))

    def _compute_loss(self, data: TrainingData) -> Tensor:
        """Return the mean cross-entropy of the network's posteriors against the exact ones."""
        evidence = encode_moves(self.network, self.data_generator.choice_table, data.plays)
        mask = torch.arange(evidence.shape[1]) < data.lengths[..., None]
        outputs = self.network.decode_evidence(mask.float() @ evidence)
        trait_count = len(self.design.model.ranges)
        mean, log_sd = unpack_gaussian(outputs, trait_count)
        first, second, type_targets = data.targets.tensor_split([trait_count, 2 * trait_count], -1)
        loss = compute_gaussian_nll(second - 2 * first * mean + mean.square(), log_sd).sum(-1)
        type_loss = -(type_targets * outputs[..., 2 * trait_count :].log_softmax(-1)).sum(-1)
        return (loss + type_loss).mean()

    def checkpoint(self) -> bytes:
        return safetensors.torch.save(self.optimizer.get_state())

    def restore(self, checkpoint: bytes) -> None:
        self.optimizer.load_state(
            drop_unused_outputs(self.design, safetensors.torch.load(checkpoint))
        )

    def result(self) -> TrainedPosterior:
        return TrainedPosterior(self.design, self.network.state_dict())
