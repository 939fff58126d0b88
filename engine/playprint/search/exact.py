"""The exact design method: gradient ascent on scores computed from the exact posterior."""

from functools import partial
from itertools import count, cycle
from random import Random
from statistics import fmean

import torch
from pydantic import TypeAdapter

from playprint.core.threads import create_thread_pool
from playprint.designs import Adaptive, Design
from playprint.designs.requests import DesignRequest, Objective
from playprint.environment.boards import Board
from playprint.environment.graphs import AnyBoard, GraphBoard
from playprint.players.priors import Prior, create_typed_model
from playprint.search.checkpoints import decode_checkpoint, encode_checkpoint
from playprint.search.multistart_optimizer import MultistartOptimizer
from playprint.search.pools import Allocation, allocate_pool
from playprint.search.schedule import BoardTask, SearchPhase, build_schedule, count_step_elements
from playprint.search.simulated_players import SimulatedPlayers
from playprint.search.space import Candidates, SearchSpace
from playprint.search.trait_samplers import PosteriorSampler, PriorSampler, TraitSampler

SCORE_LABELS: dict[Objective, str] = {
    "information": "Information (nats)",
    "error": "Share of the targets' variance explained",
    "types": "Share of the types' differences explained",
    "models": "Share of the models' differences explained",
}
# The fixed cost of a step, in the unit of `count_step_elements`.
STEP_OVERHEAD = 100_000
CURVE_POINTS = 200
MAX_DONORS = 16


class ExactSearch:
    """A `Search` that runs the phases scheduled for `request` in order, on `device`.

    The tasks of a phase run in parallel threads. The result does not depend on their number.

    Attributes:
        boards: The boards at the start of the current phase.
        optimizers: The optimiser of each of its tasks.
    """

    def __init__(self, request: DesignRequest, device: torch.device | str = "cpu") -> None:
        self.request, self.device = request, device
        self.score_label = SCORE_LABELS[request.objective]
        is_typed = request.objective == "types"
        self.models = (create_typed_model(request.model),) if is_typed else request.candidate_models
        self.phases = build_schedule(request)
        self._total_cost = sum(
            self._compute_step_cost(task, index) * stage.steps
            for phase in self.phases
            for task in phase.tasks
            for index, stage in enumerate(task.stages)
        )
        self.boards = list(request.start)
        self.phase_index = self.spent_cost = 0
        self.curve: list[tuple[float, float]] = []
        self._executor = create_thread_pool()
        self._start_phase()

    @property
    def progress(self) -> float:
        return self.spent_cost / self._total_cost

    @property
    def phase(self) -> SearchPhase:
        return self.phases[self.phase_index]

    def advance(self) -> None:
        if all(optimizer.is_done for optimizer in self.optimizers):
            self.boards = list(self.get_best_boards())
            self.phase_index += 1
            self._start_phase()
        pairs = zip(self.phase.tasks, self.optimizers, strict=True)
        running = {optimizer: task for task, optimizer in pairs if not optimizer.is_done}
        self.spent_cost += sum(
            self._compute_step_cost(t, o.stage_index) for o, t in running.items()
        )
        list(self._executor.map(MultistartOptimizer.advance, running))
        # The running means of a stage's first steps are too noisy to rank candidates.
        is_stable = not any(0 < optimizer.step < 10 for optimizer in running)
        if is_stable and self.progress * CURVE_POINTS >= len(self.curve):
            score = fmean(optimizer.compute_total_score() for optimizer in running)
            self.curve.append((self.progress, score))

    def get_best_boards(self) -> tuple[Board | GraphBoard, ...]:
        """Return the boards designed so far, with the best candidates of the current phase."""
        boards = dict(enumerate(self.boards))
        for task, optimizer in zip(self.phase.tasks, self.optimizers, strict=True):
            best = optimizer.space.to_boards(optimizer.get_best_candidates())
            boards.update(zip(task.boards, best, strict=True))
        return tuple(boards[index] for index in range(len(boards)))

    def result(self) -> Design:
        return self.request.create_design(self.get_best_boards())

    def checkpoint(self) -> bytes:
        boards = [board.model_dump() for board in self.boards]
        state = {
            _get_state_key(name, index): tensor
            for index, optimizer in enumerate(self.optimizers)
            for name, tensor in optimizer.get_state().items()
        }
        position = self.phase_index, self.spent_cost
        return encode_checkpoint(state, *position, self.curve, boards, self._total_cost)

    def restore(self, checkpoint: bytes) -> None:
        """Resume from `checkpoint`, unless a version with another schedule wrote it."""
        state, (phase_index, spent_cost, curve, boards, *total_cost) = decode_checkpoint(checkpoint)
        # Version 0.1.0 stored no total cost, and had this schedule for a single board only.
        if total_cost != [self._total_cost] and (total_cost or self.request.boards > 1):
            return
        self.phase_index, self.spent_cost = phase_index, spent_cost
        self.curve = [(progress, score) for progress, score in curve]
        self.boards = TypeAdapter(list[AnyBoard]).validate_python(boards)
        self._start_phase()
        for index, optimizer in enumerate(self.optimizers):
            keys = {_get_state_key(name, index): name for name in optimizer.get_state()}
            optimizer.load_state({keys[key]: state[key] for key in keys.keys() & state.keys()})

    def _compute_step_cost(self, task: BoardTask, stage_index: int) -> int:
        return STEP_OVERHEAD + count_step_elements(self.request, task, task.stages[stage_index])

    def _start_phase(self) -> None:
        task_counts = [len(phase.tasks) for phase in self.phases]
        seed = self.request.seed * sum(task_counts) + sum(task_counts[: self.phase_index])
        simulated, allocation = self._executor.submit(self._allocate_players, seed).result()
        create = partial(self._create_optimizer, simulated, allocation)
        self.optimizers = list(self._executor.map(create, self.phase.tasks, count(seed)))

    def _create_optimizer(
        self, simulated: SimulatedPlayers | None, allocation: Allocation, task: BoardTask, seed: int
    ) -> MultistartOptimizer:
        request, objective = self.request, self.request.objective
        space = SearchSpace(request, [index % request.boards for index in task.boards], self.device)
        sources, players = (part[list(task.boards)] for part in allocation)
        existing = [self.boards[index] for index in sources.tolist() if index < len(self.boards)]
        sampler: TraitSampler = (
            PosteriorSampler(objective, simulated, players, sources, seed)
            if simulated
            else PriorSampler(list(map(Prior, self.models)))
        )
        incumbent = space.encode_boards(existing) if existing else None
        donors = self._select_donors(task.boards[0] % request.boards, seed)
        return MultistartOptimizer(space, objective, sampler, task.stages, incumbent, seed, donors)

    def _select_donors(self, round_index: int, seed: int) -> Candidates | None:
        """Return existing boards with the template of `round_index`, if their layers can mix."""
        request, template = self.request, self.request.templates[round_index]
        pairs = zip(self.boards, cycle(request.templates))
        boards = [board for board, other in pairs if other == template]
        has_layers = template.moves > 1 and request.model.planning == "finite"
        # With latent state, siblings are solved together only if they have the same lotteries.
        if len(boards) < 2 or not has_layers or request.has_latent_states:
            return None
        boards = Random(seed).sample(boards, min(len(boards), MAX_DONORS))
        encoded = SearchSpace(request, [round_index] * len(boards)).encode_boards(boards)
        return Candidates(*(part.mT for part in encoded))

    def _allocate_players(self, seed: int) -> tuple[SimulatedPlayers | None, Allocation]:
        """Simulate the players of the current phase, and assign them to its boards."""
        request, phase = self.request, self.phase
        simulated = None
        if phase.players:
            design = Design(
                model=self.models[0],
                alternative_models=self.models[1:],
                boards=tuple(self.boards),
                adaptive=Adaptive(rounds=request.boards) if phase.pool_size else None,
            )
            simulated = SimulatedPlayers(design, phase.players, seed)
            if phase.pool_size:
                return simulated, allocate_pool(simulated, request.templates, phase.pool_size)
        players = torch.arange(len(simulated or ())).expand(request.boards, -1)
        return simulated, Allocation(torch.arange(request.boards), players)


def _get_state_key(name: str, task_index: int) -> str:
    return f"{task_index}/{name}" if task_index else name
