"""The step in which a participant negotiates with a computer opponent."""

import random
from collections.abc import Sequence
from functools import lru_cache
from itertools import cycle, islice
from statistics import fmean
from typing import Any, Literal

import numpy as np
from pydantic import Field

from playprint.acba.request import Request
from playprint.negotiation import game
from playprint.negotiation.simulation import STRATEGIES, simulate_action, simulate_play
from playprint_app.db.database import Database
from playprint_app.negotiation.export import OffersTable
from playprint_app.negotiation.messages import WORDING
from playprint_app.negotiation.rules import NegotiationRules
from playprint_app.negotiation.svo_step import sample_bot_strategy
from playprint_app.play.state import Play
from playprint_app.studies.fields import Line, Prose
from playprint_app.studies.payment.terms import PayoffBounds, to_cents
from playprint_app.studies.steps.base import Cells, Columns, DesignLoader, ExportRows, Step
from playprint_app.studies.steps.context import AnswerError, Entry, Form, StepContext, StepResult
from playprint_app.web.formatting import format_count, format_number

SIMULATED_PLAYER_COUNT = 40
SECONDS_PER_ROUND = 25


class NegotiationStep(Step):
    """Stores one entry per action, between empty entries for the rules page and the result."""

    label = "Negotiation"
    purpose = "Splitting items with a computer, offer by offer. Explain finds the strategies."
    template = "negotiation/step.html"
    starter_template = "negotiation/_starter.html"
    wording = WORDING
    tabs = (("explain", "Explain"),)
    table = OffersTable()
    nowrap_columns = ("opponent",)

    kind: Literal["negotiation"] = "negotiation"
    heading: Line = "A negotiation"
    text: Prose = Field(
        default="You will negotiate over how to split these items.",
        title="Introduction",
        description="The rules and what they pay follow it. Reword those under Wording.",
    )
    rules: NegotiationRules = NegotiationRules()
    paid: bool = Field(
        default=True,
        title="Counts towards the bonus",
        description="Its result counts as one move, at the study's bonus per point.",
    )

    def get_state(self, entries: Sequence[Entry]) -> game.NegotiationState:
        """Return the state of the game after the actions in one participant's `entries`."""
        actions = (game.NegotiationAction(**entry.data) for entry in entries if entry.data)
        return game.replay_actions(self.rules, actions)

    def estimate_seconds(self, load_design: DesignLoader) -> float:
        return super().estimate_seconds(load_design) + self.rules.rounds * SECONDS_PER_ROUND

    def list_warnings(self) -> list[str]:
        min_offers = Request().min_rounds + 1  # the first offer is not predicted
        if self.rules.rounds >= min_offers:
            return []
        warning = (
            f"It has {format_count(self.rules.rounds, 'round')}, but Explain needs {min_offers} "
            "offers to find a person's strategy, so it would set everyone aside."
        )
        return [warning]

    def get_template_values(self, context: StepContext) -> dict[str, Any]:
        state = self.get_state(context.entries)
        allowed = game.list_allowed_kinds(self.rules, state)
        return {"state": state, "allowed": allowed, "rules_text": self._format_rules(context)}

    def validate_submission(self, context: StepContext, form: Form) -> StepResult:
        state = self.get_state(context.entries)
        if not context.entries or state.outcome:
            return StepResult({}, "next" if state.outcome else "stay")
        if form.get("action") not in game.list_allowed_kinds(self.rules, state):
            raise AnswerError({"action": context.texts.your_move})
        kept_counts = [
            sum(f"keep.{index}.{unit}" in form for unit in range(item.count))
            for index, item in enumerate(self.rules.items)
        ]
        split = kept_counts if form["action"] == "offer" else []
        return StepResult({"kind": form["action"], "split": split}, "stay")

    def simulate_submission(self, context: StepContext, rng: random.Random) -> Form:
        state = self.get_state(context.entries)
        if state.outcome:
            return {}
        numpy_rng = np.random.default_rng(rng.getrandbits(64))
        action = simulate_action(self.rules, state, sample_bot_strategy(context), numpy_rng)
        fields = [f"keep.{i}.{n}" for i, count in enumerate(action.split) for n in range(count)]
        return {"action": action.kind, **dict.fromkeys(fields, "on")}

    def get_export_columns(self) -> Columns:
        return {
            "round": "The number of the participant's offer, from 1",
            "own_offer_payoff": "The points that the participant would get from their own offer",
            "other_offer_payoff": "The points that they would get from the computer's reply to "
            "it; empty if the computer accepted",
            **{
                f"{side}_{item.key}": f"How many {item.name} the participant gets in {offer}"
                for side, offer in (("own", "their own offer"), ("other", "the reply"))
                for item in self.rules.items
            },
            "opponent": "The computer's demands from first round to last, and its item values",
        }

    def get_export_rows(self, entries: Sequence[Entry]) -> ExportRows:
        offers = [entry for entry in entries if entry.data.get("kind") == "offer"]
        rows = game.build_offer_rows(self.rules, self.get_state(entries))
        for entry, row in zip(offers, rows, strict=True):
            yield entry, {**row, "opponent": self.rules.opponent}

    def get_summary_columns(self) -> Columns:
        return {
            f"{self.name}_outcome": "accepted (by the participant), opponent_accepted or "
            "walked_away; empty if unfinished",
            f"{self.name}_points": "The points that the participant ended the negotiation with",
            f"{self.name}_offers": "Offers that the participant made",
            f"{self.name}_decision_ms": "Milliseconds taken to accept or walk away",
        }

    def compute_summary(self, entries: Sequence[Entry]) -> Cells:
        state = self.get_state(entries)
        times = (e.response_ms for e in entries if e.data.get("kind") in ("accept", "walk_away"))
        values = state.outcome, state.payoff, len(state.offers), next(times, None)
        return dict(zip(self.get_summary_columns(), values, strict=True))

    def format_progress(self, entries: Sequence[Entry]) -> str:
        return format_count(len(self.get_state(entries).offers), "offer") if entries else ""

    def get_monitor_card(self, entries: Sequence[Entry]) -> tuple[str, str] | None:
        state = self.get_state(entries)
        if state.payoff is None:
            return None
        outcome = "No deal" if state.outcome == "walked_away" else "A deal"
        points = f"{format_number(state.payoff)} points"
        return points, f"{outcome} after {self.format_progress(entries)}"

    def get_payoff_bounds(self, db: Database) -> PayoffBounds | None:
        maximum = self.rules.max_payoff
        return PayoffBounds(0, maximum, 0, maximum) if self.paid else None

    def get_payoffs(self, entries: Sequence[Entry], play: Play | None) -> list[float]:
        payoff = self.get_state(entries).payoff
        return [payoff] if self.paid and payoff is not None else []

    def estimate_payoffs(self, db: Database) -> list[float]:
        return [_estimate_payoff(self.rules)] if self.paid else []

    def _format_rules(self, context: StepContext) -> str:
        """Format the rules and the payment terms as a Markdown list."""
        format_message, payment = context.texts.format_message, context.terms.payment
        rate = context.terms.format_money(to_cents(payment.per_point))
        lines = (
            format_message("deal_rule_computer"),
            format_message("deal_rule_offers", rounds=self.rules.rounds),
            format_message("deal_rule_payoff", points=format_number(self.rules.no_deal_payoff)),
            format_message(f"deal_pay_{payment.bonus if self.paid else 'none'}", rate=rate),
        )
        return "\n".join(f"- {line}" for line in lines)


@lru_cache(maxsize=64)
def _estimate_payoff(rules: NegotiationRules) -> float:
    rng, strategies = np.random.default_rng(0), islice(cycle(STRATEGIES), SIMULATED_PLAYER_COUNT)
    return fmean(simulate_play(rules, strategy, rng).payoff or 0 for strategy in strategies)
