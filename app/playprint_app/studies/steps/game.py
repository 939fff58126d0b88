"""The step that plays a design."""

import random
from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self

import torch
from pydantic import Field

from playprint.core.caches import cache_per_design
from playprint.designs import Design
from playprint.evaluation.earnings import Earnings, compute_earnings
from playprint.players.priors import get_prior
from playprint.simulation.simulator import Simulator
from playprint_app.db.database import Database
from playprint_app.designs.repository import get_design
from playprint_app.play.messages import PlayTexts, PosteriorTexts
from playprint_app.play.play_view import build_play_view
from playprint_app.play.posterior_view import build_feedback_views
from playprint_app.play.state import Play
from playprint_app.studies.fields import Line, use_widget
from playprint_app.studies.payment.terms import PayoffBounds
from playprint_app.studies.steps.base import DesignLoader, GameSpec, Step
from playprint_app.studies.steps.context import AnswerError, Entry, Form, StepContext, StepResult
from playprint_app.studies.steps.game_bot import BotPolicy, play_to_end

SIMULATED_PLAYER_COUNT = 100
SECONDS_PER_MOVE = 5


class GameStep(Step):
    """Stores its moves in the move log, and one empty entry when the play is finished."""

    label = "Game"
    purpose = "One of your designs. Traits are inferred after every move."
    template = "studies/steps/game.html"
    wording = (("The board", PlayTexts), ("Feedback", PosteriorTexts))
    is_default = True
    tabs = (("results", "Results"),)
    ethics_note = "The same screen repeats for every move. Part 3 has all its boards."

    kind: Literal["game"] = "game"
    design: Annotated[str, Field(max_length=200), use_widget("design")]
    heading: Line = "The game"
    shuffle_boards: bool = Field(
        default=False,
        title="Shuffle the boards",
        description="Each person's order is recorded. An adaptive design picks its own.",
    )

    @classmethod
    def create_default(cls, name: str, design_id: str, steps: Sequence[Step]) -> Self:
        return cls(name=name, design=design_id)

    @property
    def game(self) -> GameSpec:
        return GameSpec(self.name, self.conditions, self.design, self.shuffle_boards)

    def estimate_seconds(self, load_design: DesignLoader) -> float:
        return load_design(self.design).total_moves * SECONDS_PER_MOVE

    def get_template_values(self, context: StepContext) -> dict[str, Any]:
        play, texts = context.play, context.texts
        assert play is not None
        return {
            "play_view": build_play_view(play, f"{context.url}/move", texts, context.presentation),
            "closing_note": texts.draw_follows if context.terms.payment.bonus == "one_move" else "",
            "posterior_view": build_feedback_views(context.db, [(play, texts)])[0]
            if context.shows_estimates
            else None,
        }

    def validate_submission(self, context: StepContext, form: Form) -> StepResult:
        if context.play and context.play.position:
            raise AnswerError({"action": context.texts.your_move})
        return StepResult({})

    def simulate_moves(self, context: StepContext, rng: random.Random) -> None:
        assert context.play is not None
        seed = int(context.participant_seed[:12], 16)
        policy = BotPolicy(context.play.design, seed, context.score_shifts)
        play_to_end(context.db, context.play, policy, rng)

    def get_payoff_bounds(self, db: Database) -> PayoffBounds:
        bounds = _compute_payoff_bounds(get_design(db, self.design))
        return PayoffBounds(bounds.lowest_move, bounds.highest_move, bounds.lowest, bounds.highest)

    def get_payoffs(self, entries: Sequence[Entry], play: Play | None) -> list[float]:
        return [step.payoff for step in play.steps] if play else []

    def estimate_payoffs(self, db: Database) -> list[float]:
        design = get_design(db, self.design)
        return [_estimate_move_payoff(design)] * design.total_moves


@cache_per_design
def _compute_payoff_bounds(design: Design) -> Earnings:
    return compute_earnings(design, [[]])


@cache_per_design
def _estimate_move_payoff(design: Design) -> float:
    rng, prior = torch.Generator().manual_seed(0), get_prior(design)
    simulator = Simulator(design, max_points=128, draw_count=16)
    plays = simulator.play(
        prior.compute_traits(prior.sample_positions(SIMULATED_PLAYER_COUNT, rng)), rng
    )
    return compute_earnings(
        design, [simulator.choice_table.get_moves(play) for play in plays.plays.tolist()]
    ).mean_move
