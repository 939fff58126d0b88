"""Computes what a panel shows of the trained or the exact posterior, for plays of one design."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch

from playprint.amortized.flags import compute_trained_flags
from playprint.amortized.posterior import TrainedPosterior
from playprint.designs import Design
from playprint.environment.boards import Move
from playprint.inference.estimates import Summary
from playprint.inference.exact import posterior
from playprint.players.catalog import Trait
from playprint.players.configuration import Model
from playprint_app.play.value_curves import (
    DRAW_COUNT,
    ValueCurve,
    compute_value_bands,
    draw_value_curves,
    has_value_curve,
)

BIN_COUNT = 20


@dataclass
class PosteriorPanel:
    """One posterior, with its value `curve` or else, given two free traits, its `heat_map`.

    Attributes:
        name: "trained" or "exact", which is also its wording key and its CSS class.
        heat_map: The masses, of shape (BIN_COUNT, BIN_COUNT).
    """

    name: str
    summary: Summary
    curve: ValueCurve | None = None
    heat_map: list[list[float]] | None = None


def select_axes(model: Model) -> tuple[Trait, Trait] | None:
    """Return the two traits of a heat map, or None if `model` has only one free trait."""
    traits = list(dict.fromkeys([*model.targets, *model.ranges]))
    return (traits[0], traits[1]) if len(traits) > 1 else None


def build_panels(
    design: Design,
    moves_by_play: Sequence[Sequence[Move]],
    network: TrainedPosterior | None,
    has_exact: bool,
) -> list[list[PosteriorPanel]]:
    """Return each play's panels: that of any `network`, then the exact one if `has_exact`.

    The summary of a play's last panel has flags.
    """
    exact = [posterior(design, moves) for moves in moves_by_play] if has_exact else []
    trained = network.compute_posteriors(moves_by_play) if network else None
    summaries = {"trained": trained.list_summaries()} if trained else {}
    if exact:
        summaries["exact"] = [one.summary() for one in exact]
    elif trained:
        flags = compute_trained_flags(design, trained, moves_by_play)
        summaries["trained"] = [
            Summary(traits=summary.traits, types=summary.types, flags=play_flags)
            for summary, play_flags in zip(summaries["trained"], flags, strict=True)
        ]
    panels = [
        [PosteriorPanel(name, by_play[index]) for name, by_play in summaries.items()]
        for index in range(len(moves_by_play))
    ]
    if has_value_curve(design):
        draws = [trained.draw_points(DRAW_COUNT)] if trained else []
        if exact:
            draws.append(torch.stack([one.draw_points(DRAW_COUNT) for one in exact]))
        bands = compute_value_bands(design, torch.stack(draws, 1))
        for play_panels, play_bands in zip(panels, bands, strict=True):
            curves = draw_value_curves(design, play_bands)
            for panel, curve in zip(play_panels, curves, strict=True):
                panel.curve = curve
    elif axes := select_axes(design.model):
        for index, play_panels in enumerate(panels):
            if exact:
                play_panels[-1].heat_map = exact[index].compute_heat_map(*axes, BIN_COUNT)
            if trained:
                play_panels[0].heat_map = trained.compute_heat_map(index, *axes, BIN_COUNT)
    return panels
