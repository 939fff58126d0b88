"""The view model of `play/_posterior_view.html`."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain

from playprint.amortized.posterior import TrainedPosterior
from playprint.environment.boards import Move
from playprint.inference.estimates import Estimate, Summary
from playprint.inference.exact import posterior
from playprint.players.catalog import Trait
from playprint.players.configuration import Model
from playprint_app.db.database import Database
from playprint_app.designs.drawing import draw_design_board
from playprint_app.designs.layout.grids import GridDrawing
from playprint_app.designs.preparation_jobs import is_training
from playprint_app.designs.repository import get_trained_posterior
from playprint_app.play.estimate_changes import (
    EstimateChange,
    SummaryLoader,
    find_last_change,
    list_unknown_prefixes,
)
from playprint_app.play.messages import PlayerTexts, PosteriorTexts
from playprint_app.play.posterior_panels import PosteriorPanel, build_panels, select_axes
from playprint_app.play.repository import load_summaries
from playprint_app.play.state import Play
from playprint_app.web.formatting import format_decimal

DEFAULT_TEXTS = PlayerTexts()
MAX_SKIPPED_MOVES = 8


@dataclass(frozen=True)
class PosteriorView:
    """The posteriors of a play.

    Attributes:
        traits: The traits to list: the targets, and loss aversion if it is free.
        panels: The trained posterior, the exact one, or both in that order.
        last_change: The sentence about the last choice that moved an estimate of `primary`.
    """

    texts: PosteriorTexts
    model: Model
    move_count: int
    traits: list[Trait]
    axes: tuple[Trait, Trait] | None
    panels: list[PosteriorPanel]
    is_training: bool
    sentence: str
    last_change: str

    @property
    def primary(self) -> PosteriorPanel:
        """The panel that the sentences describe."""
        return self.panels[-1]


def build_posterior_view(
    db: Database, play: Play, texts: PlayerTexts = DEFAULT_TEXTS
) -> PosteriorView:
    """Compute the trained and exact posteriors of `play`, described with the messages `texts`."""
    network = get_trained_posterior(db, play.design_id)
    return _build_views(db, [(play, texts)], network, has_exact=True)[0]


def build_feedback_views(
    db: Database, batch: Sequence[tuple[Play, PlayerTexts]]
) -> list[PosteriorView]:
    """Compute participants' live feedback on plays of one design.

    It shows the trained posterior, whose cost does not grow as the posterior narrows, and the
    exact one only until that has been trained.
    """
    network = get_trained_posterior(db, batch[0][0].design_id)
    return _build_views(db, batch, network, has_exact=network is None)


def _build_views(
    db: Database,
    batch: Sequence[tuple[Play, PlayerTexts]],
    network: TrainedPosterior | None,
    has_exact: bool,
) -> list[PosteriorView]:
    design_id, design = batch[0][0].design_id, batch[0][0].design
    model, is_pending = design.model, network is None and is_training(db, design_id)
    traits = list(dict.fromkeys([*model.targets, *model.ranges.keys() & {"loss_aversion"}]))
    moves_by_play, axes, views = [play.moves for play, _ in batch], select_axes(model), []
    panels_by_play = build_panels(design, moves_by_play, network, has_exact)
    key = design_id, has_exact
    load_trained = None if has_exact or not network else _load_prefixes(network, key, moves_by_play)
    for (play, texts), moves, panels in zip(batch, moves_by_play, panels_by_play, strict=True):
        summary = panels[-1].summary
        estimates = {trait: summary.traits[trait] for trait in traits}
        load_summary = load_trained or _create_exact_loader(db, play)
        change = find_last_change(key, moves, estimates, load_summary)
        sentence = describe_posterior(model, summary, texts) if moves else texts.no_moves
        fields = texts, model, len(moves), traits, axes, panels, is_pending, sentence
        views.append(PosteriorView(*fields, _describe_change(play, change, texts)))
    return views


def _load_prefixes(
    network: TrainedPosterior, key: Hashable, moves_by_play: Sequence[Sequence[Move]]
) -> SummaryLoader:
    """Summarise the moves that got no feedback in one batch, so that an overload can end."""
    by_play = (list_unknown_prefixes(key, moves, MAX_SKIPPED_MOVES) for moves in moves_by_play)
    prefixes = list(chain.from_iterable(by_play))
    summaries = dict(zip(prefixes, network.summarise_batch(prefixes), strict=True))
    return lambda moves: summaries.get(tuple(moves)) or network.summary(moves)


def _create_exact_loader(db: Database, play: Play) -> SummaryLoader:
    load_stored = cache(lambda: dict(enumerate(load_summaries(db, play), 1)))

    def load_exact_summary(moves: Sequence[Move]) -> Summary:
        if stored := load_stored().get(len(moves)):
            return Summary.model_validate_json(stored)
        return posterior(play.design, moves).summary()

    return load_exact_summary


def _describe_change(play: Play, change: EstimateChange | None, texts: PlayerTexts) -> str:
    """Name the choice by what it offered, since its outcome may be hidden."""
    if change is None:
        return texts.no_change
    step = play.steps[change.number - 1]
    drawing, choice = draw_design_board(play.design, step.board, texts.locale), step.action
    if isinstance(drawing, GridDrawing):
        topology = drawing.table.topology
        target = topology.get_options(topology.nodes[step.row, step.col])[step.action]
        choice = texts.format_payoffs(drawing.nodes[target])
    return texts.format_message(
        "last_change",
        choice=choice,
        number=change.number,
        trait=texts.get_trait_label(play.design.model, change.trait),
        before=format_decimal(change.before),
        after=format_decimal(change.after),
    )


def describe_posterior(
    model: Model, summary: Summary, texts: PosteriorTexts = DEFAULT_TEXTS
) -> str:
    """Describe the targets of `model` in a sentence, as far as the intervals of `summary` allow."""
    if any(flag.kind in ("random", "one_key") for flag in summary.flags):
        return texts.no_fit
    uninformed = {flag.trait for flag in summary.flags if flag.kind == "uninformed"}
    informed = (trait for trait in model.targets if trait not in uninformed)
    descriptions = (_describe_trait(model, t, summary.traits[t], texts) for t in informed)
    findings = list(filter(None, descriptions))
    if not findings:
        return texts.no_leaning
    *others, text = findings
    if others:
        text = texts.format_message(
            "last_finding", others=texts.locale.join_items(others), last=text
        )
    return texts.format_message("findings", findings=text)


def _describe_trait(
    model: Model, trait: Trait, estimate: Estimate, texts: PosteriorTexts
) -> str | None:
    if f"{trait}_low" not in PosteriorTexts.model_fields or not texts.has_trait_wording(
        model, trait
    ):
        label = texts.get_trait_label(model, trait)
        if label == model.player.parameters[trait].label:  # German nouns keep their capital
            label = label.lower()
        return texts.format_message("about", trait=label, value=format_decimal(estimate.mean))
    if estimate.low <= 1 <= estimate.high:
        return None
    return texts.format_message(f"{trait}_low" if estimate.high < 1 else f"{trait}_high")
