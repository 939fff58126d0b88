"""Parallel gradient ascent on many candidates, with selection and mutation between stages."""

from collections.abc import Sequence

import torch
from torch import Tensor

from playprint.designs.requests import Objective
from playprint.search.mutation import OPERATORS, draw_candidates, recombine_candidates
from playprint.search.objectives import ObjectiveEstimate, estimate_objective
from playprint.search.schedule import SearchStage
from playprint.search.space import SLIP, Candidates, SearchSpace
from playprint.search.trait_samplers import TraitSampler

ADAM_BETA2 = 0.98
# The relative score penalty of a board with the maximum number of lotteries and slips.
COMPLEXITY_PENALTY = 0.01
# With infinite planning, steps of the highest payoff are 1 + DAMPING times smaller than those of a
# low one. Genes above HIGH_GENE also take a common step, scaled by SHARED_STEP.
DAMPING, SHARED_STEP, HIGH_GENE = 3, 0.3, 0.1


class MultistartOptimizer:
    """Runs the stages of one `BoardTask`, with separate candidates for each board.

    A *family* is a parent and its offspring, and only its best member survives a stage. This
    preserves diversity for longer than ranking all candidates together.

    Args:
        space: The boards to optimise.
        objective: The score to maximise.
        sampler: Draws the players that score the candidates.
        stages: The schedule.
        incumbent: Existing boards, which initialise the candidates and compete in the last stage.
        seed: The random seed.
        donors: Other boards of the design, as candidates, which `recombine_candidates` draws on.
    """

    def __init__(
        self,
        space: SearchSpace,
        objective: Objective,
        sampler: TraitSampler,
        stages: Sequence[SearchStage],
        incumbent: Candidates | None,
        seed: int,
        donors: Candidates | None = None,
    ) -> None:
        self.space, self.objective, self.sampler = space, objective, sampler
        self.stages, self.incumbent, self.donors = stages, incumbent, donors
        self.generator = torch.Generator().manual_seed(seed)
        self.stage_index = self.step = 0
        start_count = stages[0].families
        if incumbent:
            stage = stages[0]._replace(family_size=start_count)
            self._reset_state(self._add_offspring(incumbent, stage), incumbent)
        else:
            self._reset_state(draw_candidates(space, start_count, self.generator))

    @property
    def is_done(self) -> bool:
        return self.stage_index == len(self.stages)

    def advance(self) -> None:
        """Score the candidates on new players and, unless the stage's rate is 0, update them."""
        stage = self.stages[self.stage_index]
        if not self.step and self.stage_index:
            self._start_stage(stage)
        is_training = stage.rates[0] > 0
        # A model with latent state solves candidates in one batch only if they require gradients.
        needs_graph = is_training or self.space.request.has_latent_states
        genes = self.candidates.genes.detach().requires_grad_(needs_graph)
        scores, surrogate = self._score_candidates(Candidates(genes, self.candidates.active), stage)
        self.step += 1
        if is_training:
            self._update_genes(torch.autograd.grad(surrogate, genes)[0], stage)
        # While the genes change, the running mean covers only recent scores.
        fraction = 1 if not is_training else 1 / 2 if stage.rounded else 1 / 5
        window = min(self.step, stage.steps * fraction)
        self.scores.lerp_(scores.view_as(self.scores).cpu(), 1 / max(1, window))
        if self.step == stage.steps:
            self.stage_index, self.step = self.stage_index + 1, 0

    def compute_total_score(self) -> float:
        """Return the score of the whole design with each board's best candidate."""
        return self.sampler.compute_total_score(float(self.scores.amax(1).mean()))

    def get_best_candidates(self, count: int = 1, families: int = 1) -> Candidates:
        """Return, for each board, the best member of the best `count` of `families` families."""
        complexity = self.candidates.complexity / self.space.max_complexity
        fitness = self.scores - COMPLEXITY_PENALTY * complexity * self.scores.abs()
        order = fitness.argsort(dim=1, descending=True, stable=True)
        counts = torch.nn.functional.one_hot(order % families, families).cumsum(1)
        runner_up = counts.gather(2, (order % families)[..., None]).squeeze(2) > 1
        best = order.gather(1, runner_up.argsort(dim=1, stable=True))[:, :count]
        indices = best.expand(*self.candidates.genes.shape[:2], -1, -1)
        return Candidates(*(part.gather(3, indices) for part in self.candidates))

    def _start_stage(self, stage: SearchStage) -> None:
        previous = self.stages[self.stage_index - 1]
        parents = self.get_best_candidates(stage.families, previous.families)
        candidates = self._add_offspring(parents, stage)
        if self.incumbent and stage is self.stages[-1]:
            candidates = self.incumbent.concatenate(candidates)
        self._reset_state(candidates, parents if stage.family_size > 1 else None)

    def _add_offspring(self, parents: Candidates, stage: SearchStage) -> Candidates:
        """Return `parents` and their offspring; a candidate's family is `index % parents.size`."""
        copies = parents.take(torch.arange(parents.size).repeat(stage.family_size - 1))
        if self.donors and stage.operator == "mutate":
            offspring = recombine_candidates(self.space, copies, self.donors, self.generator)
        else:
            offspring = OPERATORS[stage.operator](self.space, copies, self.generator)
        return parents.concatenate(offspring)

    def _reset_state(self, candidates: Candidates, parents: Candidates | None = None) -> None:
        self.candidates = candidates
        gene_count, slot_count, *batch = candidates.genes.shape
        self.moments = torch.zeros(2, gene_count * slot_count + 1, *batch)
        self.is_inherited = torch.zeros(gene_count * slot_count + 1, *batch, dtype=torch.bool)
        if parents:
            self.is_inherited[..., : parents.size] = True
            if self.space.state_space.is_finite:
                inherited = parents.take(torch.arange(candidates.size) % parents.size).genes
                self.is_inherited[:-1] = (candidates.genes == inherited).flatten(0, 1)
        self.scores = torch.zeros(candidates.genes.shape[2:])

    def _score_candidates(self, candidates: Candidates, stage: SearchStage) -> ObjectiveEstimate:
        groups = self.sampler.sample_groups(stage.groups, stage.points, self.generator)
        groups = groups.raise_noise(self.sampler.priors, stage.noise_floor)
        groups = groups.repeat_boards(candidates.size, self.space.device)
        player_count = stage.groups * stage.points * len(self.sampler.priors)
        moves = self.space.state_space.move_count
        draws = torch.rand(2, moves, 1, player_count, generator=self.generator)
        return estimate_objective(
            self.objective,
            self.sampler.priors,
            self.space.state_space,
            self.space.to_tensors(candidates, stage.rounded),
            groups,
            draws.to(self.space.device),
            temperature=stage.temperature,
        )

    def _update_genes(self, gradient: Tensor, stage: SearchStage) -> None:
        """Apply an Adam step to each gene, and to the common level of the high payoffs.

        An infinite-horizon player collects a high payoff many times. A full step in one such payoff
        overshoots the near ties that make a board informative; a common step preserves them.
        """
        genes, active = self.candidates
        levels = genes.relu() * active * (not self.space.state_space.is_finite)
        levels[SLIP:] = 0
        is_high = (levels > HIGH_GENE) & (levels < 1)
        gradient = torch.cat([gradient.flatten(0, 1), (gradient * is_high).sum((0, 1))[None]])
        steps, scales = self._compute_adam_step(gradient, stage)
        damped_scales = scales[:-1].view_as(genes) * (1 + DAMPING * levels)
        genes.addcdiv_(steps[:-1].view_as(genes), damped_scales)
        genes.addcmul_(is_high, steps[-1] / scales[-1], value=SHARED_STEP).clamp_(-1, 1)

    def _compute_adam_step(self, gradient: Tensor, stage: SearchStage) -> tuple[Tensor, Tensor]:
        """Return the numerator and denominator of an Adam step.

        `torch.optim.Adam` is not used, because the parameter tensors change with each stage.
        """
        mean, square = self.moments
        # Short stages cannot recover from a stale direction, and with finite planning momentum
        # carries payoffs across the cusp of the utility at 0.
        momentum = 0.85 if stage.steps > 25 and not self.space.state_space.is_finite else 0.6
        mean.lerp_(gradient, (1 - momentum) / (1 - momentum**self.step))
        square.lerp_(gradient.square(), (1 - ADAM_BETA2) / (1 - ADAM_BETA2**self.step))
        first, last = stage.rates
        rate = first * (last / first) ** (self.step / stage.steps)
        # Parents, and the genes that a mutation kept, use the final rate to stay at their optimum.
        return mean * torch.where(self.is_inherited, last, rate), square.sqrt() + 1e-12

    def get_state(self) -> dict[str, Tensor]:
        """Return the mutable state, by checkpoint key."""
        return self.candidates._asdict() | {
            "moments": self.moments,
            "scores": self.scores,
            "is_inherited": self.is_inherited,
            "place": torch.tensor([self.stage_index, self.step]),
            "generator": self.generator.get_state(),
        }

    def load_state(self, state: dict[str, Tensor]) -> None:
        """Restore a `state` returned by `get_state`."""
        self._reset_state(Candidates(state["genes"], state["active"]))
        self.is_inherited = state.get("is_inherited", self.is_inherited)  # not in version 0.1.0
        self.moments, self.scores = state["moments"], state["scores"]
        self.stage_index, self.step = state["place"].tolist()
        self.generator.set_state(state["generator"])
