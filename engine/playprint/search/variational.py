"""The published method (Yang et al. 2019): maximise a variational bound on mutual information.

I(Z; X) ≥ E[log q(Z | X)] + H(Z), where q is a factored Gaussian whose means come from a recurrent
network. Plays are relaxed, so the gradient propagates through plays and planning to the boards, and
boards and network are trained jointly.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from playprint.amortized.network import PlayNetwork, compute_gaussian_nll, draw_random_codes
from playprint.amortized.optimizer import CosineAdam
from playprint.designs import Design
from playprint.designs.requests import DesignRequest, Effort
from playprint.environment.boards import Board
from playprint.environment.graphs import GraphBoard
from playprint.mdp.choice_table import FIRST_ROW
from playprint.players.priors import Prior
from playprint.search.checkpoints import decode_checkpoint, encode_checkpoint
from playprint.search.mutation import add_barriers
from playprint.search.objectives import scale_noise
from playprint.search.relaxation import get_states_by_move, sample_relaxed_plays
from playprint.search.space import Candidates, SearchSpace


class StepBudget(NamedTuple):
    """Each of `starts` runs gets `trial_steps` steps, and the best gets the rest of `steps`.

    Learning rates decay to 0 within each trial, since bounds are comparable only after convergence.
    """

    steps: int
    starts: int
    trial_steps: int

    @property
    def total_trial_steps(self) -> int:
        return self.starts * self.trial_steps


# A single start often converges to a poor local optimum.
BUDGETS: dict[Effort, StepBudget] = {
    "quick": StepBudget(500, 1, 400),
    "standard": StepBudget(3000, 5, 500),
    "thorough": StepBudget(12_000, 14, 700),
}
STEPS_PER_ADVANCE = 50
MAX_BATCH_SIZE = 128
# Limits the batch size for large boards, so that the relaxed plays fit in memory.
MAX_BATCH_STATES = 2**22
BOARD_LR = 0.08
NETWORK_LR = 3e-3
INITIAL_SPREAD, BARRIER_FRACTION = 0.5, 0.3
# The players' noise is initially multiplied by MAX_TEMPERATURE, so that every cell has a gradient.
# The factor decays to 1 over ANNEALING_FRACTION of a trial.
MAX_TEMPERATURE, ANNEALING_FRACTION = 5, 0.5
# Multiplies the learning rates in the final phase of the best run.
FINAL_LR_SCALE = 0.4
# Scales positions so that a uniform prior has variance 1.
POSITION_SCALE = math.sqrt(12)


class VariationalRun:
    """The joint optimisation of one candidate and its network; `index` determines the seed."""

    def __init__(self, space: SearchSpace, index: int, budget: StepBudget) -> None:
        request, self.budget = space.request, budget
        self.space, self.index, self.prior = space, index, Prior(request.model)
        cpu_generator = torch.Generator().manual_seed(request.seed * 101 + index)
        row_count = FIRST_ROW + space.state_space.choice_count * request.boards
        move_count = space.state_space.move_count * request.boards
        codes = draw_random_codes(row_count, move_count, cpu_generator)
        self.network = PlayNetwork(codes, len(self.prior.names), cpu_generator).to(space.device)

        seed = int(torch.randint(2**31, (), generator=cpu_generator))
        self.generator = torch.Generator(space.device).manual_seed(seed)
        genes, active = space.sample_candidates(1, cpu_generator, INITIAL_SPREAD)
        genes = add_barriers(genes, BARRIER_FRACTION, cpu_generator)
        if request.start:
            genes, active = space.encode_boards(request.start)
        self.candidate = Candidates(nn.Parameter(genes.contiguous()), active)

        self.optimizer, self.is_final = self._create_optimizer(budget.trial_steps, 1), False
        state_count = move_count * len(space.locations)
        self.batch_size = max(2, min(MAX_BATCH_SIZE, MAX_BATCH_STATES // state_count))
        self.states = get_states_by_move(space.state_space)

    def start_final_phase(self) -> None:
        """Restart the optimizer for the steps that remain after all trials."""
        steps = self.budget.steps - self.budget.total_trial_steps
        self.optimizer, self.is_final = self._create_optimizer(steps, FINAL_LR_SCALE), True

    def _create_optimizer(self, steps: int, lr_scale: float) -> CosineAdam:
        boards = nn.ParameterList([self.candidate.genes])
        rates = {self.network: lr_scale * NETWORK_LR, boards: lr_scale * BOARD_LR}
        return CosineAdam(rates, steps, self.generator)

    def step(self) -> Tensor:
        """Take one gradient step and return the batch's estimate of the bound, in nats."""
        bound = self._estimate_bound()
        self.optimizer.step(-bound)
        self.candidate.genes.detach().clamp_(-1, 1)
        return bound.detach()

    def _estimate_bound(self) -> Tensor:
        prior, state_space, generator = self.prior, self.space.state_space, self.generator
        shape = self.batch_size, len(prior.names)
        uniform = torch.rand(shape, generator=generator, device=generator.device)
        positions = prior.transform_uniform(uniform)
        # A payoff rounded to 0 has no gradient, so only the final phase rounds.
        boards = self.space.to_tensors(self.candidate, rounded=self.is_final)
        exponent = 0 if self.is_final else max(0, 1 - self.optimizer.progress / ANNEALING_FRACTION)
        traits = scale_noise(prior.compute_traits(positions), MAX_TEMPERATURE**exponent)
        policy = prior.model.player.compute_log_policy(state_space, boards, traits)
        choices = sample_relaxed_plays(state_space, policy[self.states], boards.slip, generator)
        codes = self.network.codes[FIRST_ROW:].unflatten(0, policy.shape[:-1])[self.states]
        evidence = self.network.encode_codes(torch.einsum("msabp,msabc->mpbc", choices, codes))
        means = self.network.decode_evidence(evidence.sum((0, 2)))
        errors = (means - (positions - 0.5) * POSITION_SCALE) ** 2
        # One shared variance, the optimum for the batch. With a variance per trait, the search
        # tends to converge to boards that measure only one trait.
        log_sd = errors.detach().mean().log() / 2
        log_q = math.log(POSITION_SCALE) - compute_gaussian_nll(errors, log_sd)
        return (log_q.sum(1) - prior.compute_log_density(positions)).mean()


class VariationalSearch:
    """A `Search` that runs one trial per start on `device`, then continues the best run."""

    score_label = "Lower bound on information (nats)"

    def __init__(self, request: DesignRequest, device: torch.device | str = "cpu") -> None:
        self.request, self.budget = request, BUDGETS[request.effort]
        self.space = SearchSpace(request, range(request.boards), device)
        self.completed_steps, self.score = 0, -math.inf
        self.best = self.current = VariationalRun(self.space, 0, self.budget)
        self.curve: list[tuple[float, float]] = []

    @property
    def progress(self) -> float:
        return self.completed_steps / self.budget.steps

    def advance(self) -> None:
        index, step = divmod(self.completed_steps, self.budget.trial_steps)
        if self.completed_steps == self.budget.total_trial_steps:
            self.current = self.best
            self.current.start_final_phase()
        elif 0 < index < self.budget.starts and not step:
            self.current = VariationalRun(self.space, index, self.budget)
        bound = float(torch.stack([self.current.step() for _ in range(STEPS_PER_ADVANCE)]).mean())
        self.completed_steps += STEPS_PER_ADVANCE
        is_finished = self.current.optimizer.progress == 1
        if self.current is self.best or (is_finished and bound > self.score):
            self.best, self.score = self.current, bound
        self.curve.append((self.progress, self.score))

    def get_best_boards(self) -> tuple[Board | GraphBoard, ...]:
        return self.space.to_boards(self.best.candidate)

    def result(self) -> Design:
        return self.request.create_design(self.get_best_boards())

    def checkpoint(self) -> bytes:
        runs = {run.index: run for run in (self.best, self.current)}
        state = {
            f"{index}/{name}": tensor
            for index, run in runs.items()
            for name, tensor in run.optimizer.get_state().items()
        }
        indices = self.best.index, self.current.index
        return encode_checkpoint(state, self.completed_steps, self.score, self.curve, *indices)

    def restore(self, checkpoint: bytes) -> None:
        state, (self.completed_steps, self.score, curve, *indices) = decode_checkpoint(checkpoint)
        self.curve = [(progress, score) for progress, score in curve]
        runs = {index: VariationalRun(self.space, index, self.budget) for index in indices}
        for index, run in runs.items():
            if self.completed_steps > self.budget.total_trial_steps:
                run.start_final_phase()
            run.optimizer.load_state({k.removeprefix(f"{index}/"): v for k, v in state.items()})
        self.best, self.current = (runs[index] for index in indices)
