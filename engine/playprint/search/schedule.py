"""The schedule of the exact search: its phases, their tasks, and the stages of each task."""

import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import batched
from typing import Literal, NamedTuple

from playprint.designs.requests import DesignRequest
from playprint.designs.schema import count_states

# Stages are reduced until `count_step_elements` is at most this.
MAX_STEP_ELEMENTS = 2**21
# The number of simulated players of a fixed design, and per board of a pool.
FIXED_PLAYERS, POOL_PLAYERS = 768, 64
# With this many fixed boards, a phase revises a tenth of them and at least two. With fewer, two
# boards would both move to fill the same gap.
MIN_PARALLEL_BOARDS = 6
# A task takes boards until a step has this many elements, which still fit in the processor's cache.
TASK_ELEMENTS = 200_000
# A gamble has few genes, so it converges in this many times fewer steps.
GAMBLE_STEP_DIVISOR = 2
# With infinite planning a board needs this many times more steps, each with half the groups.
INFINITE_STEP_FACTOR = 4
# The number of points that represent one player's posterior in a step. With fewer, their sampling
# error dominates a gradient's variance, and with more, the differences between players do.
GROUP_SIZE = 12
# The prior needs larger groups, as does `information`, which is at most the log of their size.
PRIOR_GROUP_SIZE, INFORMATION_GROUP_SIZE = 128, 32
# The `rates`, `noise_floor` and `rounded` of each ascent for one board of several. One candidate in
# `SELECTION_RATIO` continues to the next.
ASCENTS = ((0.1, 0.035), 0.35, False), ((0.04, 0.016), 0.3, False), ((0.02, 0.006), 0.15, True)
SELECTION_RATIO = 3.3
FINAL_RATES = 0.01, 0.004
# The lower limit of each stage field that `_limit_memory` halves, in the order of reduction.
MIN_STAGE_SIZES = {"groups": 1, "families": 2, "family_size": 2, "points": 32}
# For a single board: starts, candidates, generations and final steps.
EVOLUTION_BUDGETS = {"standard": (192, 32, 4, 150), "thorough": (512, 64, 20, 600)}

type Operator = Literal["mutate", "restart", "simplify"]


class BoardBudget(NamedTuple):
    """The effort for one board of several.

    Attributes:
        candidates: The number of candidates in the first ascent.
        steps: The number of steps in an ascent.
        groups: The number of point groups in a step, over all candidates.
        operator: Creates the candidates from an existing board.
    """

    candidates: int
    steps: int
    groups: int
    operator: Operator = "mutate"


class Budget(NamedTuple):
    """The effort of one search.

    Attributes:
        sweeps: For each sweep over fixed boards, the effort per board.
        pool_start: The same for the fixed boards from which an adaptive pool grows.
        pool_sweeps: For each sweep over the pool, its fraction of the final size, and the effort
            per board.
    """

    sweeps: Sequence[BoardBudget]
    pool_start: Sequence[BoardBudget]
    pool_sweeps: Sequence[tuple[float, BoardBudget]]


_DRAFT, _REVISION = BoardBudget(10, 5, 200), BoardBudget(32, 11, 608)
_QUICK, _RESTART = BoardBudget(16, 8, 256), BoardBudget(36, 10, 576, "restart")
_POOL_GROWTH = (0.15, BoardBudget(20, 10, 200)), (0.4, BoardBudget(12, 9, 120))
_POOL_REVISION, _POOL_TUNING = BoardBudget(8, 8, 80), BoardBudget(1, 5, 24)
BUDGETS = {
    "quick": Budget([_QUICK], [_QUICK], [(1, _POOL_TUNING)]),
    "standard": Budget(
        [_DRAFT, _RESTART, *[_REVISION] * 3],
        [_DRAFT, _RESTART],
        [*_POOL_GROWTH, (1, _POOL_REVISION), (1, _POOL_TUNING)],
    ),
    "thorough": Budget(
        [_DRAFT, _RESTART, _RESTART, *[_REVISION] * 12, *[BoardBudget(32, 16, 1216)] * 2],
        [_DRAFT, _RESTART, *[_REVISION] * 2],
        [*_POOL_GROWTH, *[(1, _POOL_REVISION)] * 4],
    ),
}
# A model with latent state has dozens of times as many states, so it gets smaller budgets. Its
# mutations keep the positions of the lotteries, so it needs more restarts.
_LATENT_DRAFT, _LATENT_REVISION = BoardBudget(8, 7, 64), BoardBudget(8, 12, 112)
_LATENT_RESTART = BoardBudget(16, 10, 128, "restart")
_LATENT_SWEEPS = _LATENT_DRAFT, _LATENT_RESTART, _LATENT_REVISION
LATENT_BUDGETS = {
    "quick": Budget([_LATENT_DRAFT], [_LATENT_DRAFT], [(1, _POOL_TUNING)]),
    "standard": Budget(_LATENT_SWEEPS, _LATENT_SWEEPS[:2], [(1, _POOL_TUNING)] * 2),
    "thorough": Budget(
        [_LATENT_DRAFT, *[_LATENT_RESTART, _LATENT_REVISION] * 4],
        _LATENT_SWEEPS[:2],
        [(0.3, _LATENT_REVISION), *[(1, _LATENT_DRAFT), (1, _POOL_TUNING)] * 2],
    ),
}


class SearchStage(NamedTuple):
    """One stage of selection, mutation and gradient ascent.

    Attributes:
        families: The number of parents, each the best member of a previous family.
        family_size: The number of candidates per family, including the parent.
        steps: The number of steps.
        groups: The number of point groups per step; each represents one player's distribution.
        points: The number of points per group.
        rates: The initial and final learning rate. With 0, candidates are only scored.
        operator: Creates the offspring.
        temperature: Multiplies the players' noise, which smooths the objective.
        noise_floor: The quantile of its prior to which a lower noise is raised. Nearly noiseless
            players have gradients that are rarely far from 0, and so cause most of the variance.
        rounded: Whether payoffs and slips are rounded as in a saved board.
    """

    families: int
    family_size: int
    steps: int
    groups: int
    points: int
    rates: tuple[float, float]
    operator: Operator = "mutate"
    temperature: float = 1
    noise_floor: float = 0
    rounded: bool = False


class BoardTask(NamedTuple):
    """The optimisation of some boards that have one shape.

    Attributes:
        boards: The board indices. Index i has the request's template i modulo the template count.
        stages: The stages, in order.
    """

    boards: Sequence[int]
    stages: Sequence[SearchStage]


class SearchPhase(NamedTuple):
    """Tasks that are independent of each other, since all start from the same design.

    Attributes:
        tasks: The tasks.
        players: The number of simulated players of that design, or 0 to optimise for the prior.
        pool_size: The number of boards if the tasks optimise an adaptive pool, and otherwise 0.
    """

    tasks: Sequence[BoardTask]
    players: int = 0
    pool_size: int = 0


def build_schedule(request: DesignRequest) -> list[SearchPhase]:
    """Return the phases for `request` in order, with stages reduced to fit the memory limit."""
    budget = (LATENT_BUDGETS if request.has_latent_states else BUDGETS)[request.effort]
    if request.boards == 1 and not request.has_latent_states:
        return [SearchPhase(_create_tasks(request, range(1), _schedule_single_board(request)))]
    if not request.adaptive:
        return _schedule_fixed_boards(request, budget.sweeps)
    phases = _schedule_fixed_boards(request, budget.pool_start)
    for sweep, (fraction, effort) in enumerate(budget.pool_sweeps, 1):
        per_round = math.ceil(fraction * request.pool_size / request.boards)
        size = per_round * request.boards
        stages = _schedule_board(request, effort, True, sweep == len(budget.pool_sweeps))
        tasks = _create_tasks(request, range(size), stages)
        phases.append(SearchPhase(tasks, POOL_PLAYERS * per_round, size))
    return phases


def _schedule_single_board(request: DesignRequest) -> list[SearchStage]:
    # One-row boards have narrow global optima and local optima that are hard to escape. They get
    # more starts, which are cheap for them, and lower learning rates.
    breadth, lr_scale = (8, 0.7) if getattr(request.templates[0], "rows", None) == 1 else (1, 1)
    if request.effort == "quick":
        search, final_steps = _schedule_quick_search(), 50
    else:
        starts, candidates, generations, final_steps = EVOLUTION_BUDGETS[request.effort]
        search = _schedule_evolution(starts * breadth, candidates, generations, lr_scale)
    return [
        *search,
        SearchStage(2, 1, final_steps, 1, 256, (0.03, 0.005)),
        SearchStage(1, 1, final_steps // 2, 2, 256, (0.006, 0.001), rounded=True),
        SearchStage(1, 16, final_steps // 30, 1, 512, (0, 0), "simplify", rounded=True),
    ]


def _schedule_quick_search() -> list[SearchStage]:
    """Return short stages that reach a good board early, then one generation of mutation."""
    return [
        SearchStage(64, 1, 12, 1, 24, (0.2, 0.15), temperature=4),
        SearchStage(24, 1, 12, 1, 32, (0.13, 0.09), temperature=1.5),
        SearchStage(8, 1, 16, 1, 48, (0.09, 0.05)),
        SearchStage(6, 1, 20, 1, 96, (0.05, 0.03)),
        SearchStage(4, 1, 25, 1, 160, (0.03, 0.008)),
        SearchStage(4, 10, 90, 1, 64, (0.09, 0.015)),
    ]


def _schedule_evolution(
    starts: int, candidates: int, generations: int, lr_scale: float
) -> list[SearchStage]:
    """Return stages with many starts, then generations of mutation on ever fewer families."""
    stages = [
        SearchStage(starts, 1, 30, 1, 32, (0.07, 0.07), temperature=2.5),
        SearchStage(starts // 2, 1, 30, 1, 32, (0.05, 0.04)),
        SearchStage(max(candidates, starts // 8), 1, 50, 1, 64, (0.05, 0.015)),
    ]
    for generation in range(generations):
        families = round(candidates / 2 * (4 / candidates) ** (generation / (generations - 1)))
        stages.append(SearchStage(families, candidates // families, 280, 2, 64, (0.1, 0.015)))
    return [s._replace(rates=(lr_scale * s.rates[0], lr_scale * s.rates[1])) for s in stages]


def _schedule_board(
    request: DesignRequest, budget: BoardBudget, has_history: bool, is_final: bool
) -> list[SearchStage]:
    """Return gradient ascents on ever fewer candidates, each scored on ever more players.

    The last ascent is on rounded boards, so that payoffs adapt to the rounded probabilities.
    """
    count, steps, groups, operator = budget
    stages = []
    for rates, noise_floor, rounded in ASCENTS:
        stage = SearchStage(count, 1, steps, groups // count, GROUP_SIZE, rates, operator)
        stages.append(stage._replace(noise_floor=noise_floor, rounded=rounded))
        count = max(1, round(count / SELECTION_RATIO))
    if is_final:
        stages.append(SearchStage(1, 1, steps // 2, groups, GROUP_SIZE, FINAL_RATES, rounded=True))
    # The existing board competes in this stage.
    ranking = SearchStage(1, 1 + is_final, 3, groups // 2, GROUP_SIZE, (0, 0), "simplify")
    stages.append(ranking._replace(rounded=True))
    return [_adapt_stage(request, stage, has_history) for stage in stages]


def _adapt_stage(request: DesignRequest, stage: SearchStage, has_history: bool) -> SearchStage:
    """Fit the steps and the groups of `stage` to the kind of board and to the objective."""
    steps, groups, points = stage.steps, stage.groups, stage.points
    is_training = stage.rates[0] > 0
    if is_training and request.preset == "gambles":
        steps = math.ceil(steps / GAMBLE_STEP_DIVISOR)
    elif is_training and request.model.planning == "infinite":
        steps, groups = steps * INFINITE_STEP_FACTOR, math.ceil(groups / 2)
    if request.models:
        # Each model has its own points, and more noise makes the models harder to distinguish.
        groups, stage = math.ceil(groups / 2), stage._replace(noise_floor=stage.noise_floor / 2)
    if not has_history or request.objective == "information":
        size = INFORMATION_GROUP_SIZE if has_history else PRIOR_GROUP_SIZE
        groups, points = math.ceil(groups * points / size), size
    return stage._replace(steps=steps, groups=groups, points=points)


def _schedule_fixed_boards(
    request: DesignRequest, sweeps: Sequence[BoardBudget]
) -> list[SearchPhase]:
    """Design each board given the preceding ones; later sweeps revise each given all others."""
    width = max(2, request.boards // 10) if request.boards >= MIN_PARALLEL_BOARDS else 1
    phases, last_sweep = [], None if request.adaptive else len(sweeps) - 1
    for sweep, budget in enumerate(sweeps):
        for indices in batched(range(request.boards), width, strict=False):
            has_history = bool(request.boards - 1 if sweep or request.start else indices[0])
            stages = _schedule_board(request, budget, has_history, sweep == last_sweep)
            tasks = _create_tasks(request, indices, stages)
            phases.append(SearchPhase(tasks, FIXED_PLAYERS * has_history))
    return phases


def _create_tasks(
    request: DesignRequest, indices: Sequence[int], stages: Sequence[SearchStage]
) -> list[BoardTask]:
    """Divide the boards at `indices` among tasks; several boards make at least two tasks."""
    stages = list(stages)
    if request.has_latent_states or request.preset == "gambles":
        # A gamble needs a lottery, and with latent state siblings must keep the same lotteries.
        stages[-1] = stages[-1]._replace(family_size=1)
    by_template = defaultdict(list)
    for index in indices:
        by_template[request.templates[index % request.boards]].append(index)
    tasks = []
    for members in by_template.values():
        elements = count_step_elements(request, BoardTask(members[:1], stages), stages[0])
        size = max(1, min(len(indices) // 2, TASK_ELEMENTS // elements))
        tasks += [BoardTask(boards, stages) for boards in batched(members, size, strict=False)]
    return [_limit_memory(request, task) for task in tasks]


def count_step_elements(request: DesignRequest, task: BoardTask, stage: SearchStage) -> int:
    """Return the element count of the policies or plays in one step of `stage` in `task`.

    The step's time and memory are proportional to it.
    """
    shape = request.templates[task.boards[0] % request.boards].get_shape(
        request.model.blocked_moves
    )
    choices = count_states(request.model, shape) * len(shape.topology.actions)
    players = len(task.boards) * stage.families * stage.family_size * stage.groups * stage.points
    return max(choices, shape.moves) * players * len(request.candidate_models)


def _limit_memory(request: DesignRequest, task: BoardTask) -> BoardTask:
    stages: list[SearchStage] = []
    for stage in task.stages:
        if stages:
            available = stages[-1].families * stages[-1].family_size
            stage = stage._replace(families=min(stage.families, available))
        for field, minimum in MIN_STAGE_SIZES.items():
            while (size := getattr(stage, field)) > minimum:
                if count_step_elements(request, task, stage) <= MAX_STEP_ELEMENTS:
                    break
                stage = stage._replace(**{field: max(minimum, size // 2)})
        stages.append(stage)
    return task._replace(stages=stages)
