"""A design's traits and cells as data frames."""

from typing import TYPE_CHECKING

from playprint.core.display import create_frame
from playprint.players.configuration import Model
from playprint.players.parameters import Range

if TYPE_CHECKING:
    import pandas as pd

    from playprint.designs import Design


def describe_prior(prior: Range) -> str:
    """Return the family, the parameters and the bounds of `prior`.

    >>> describe_prior(Range(log_uniform=(0.4, 4.5)))
    'log-uniform, 0.4 to 4.5'
    """
    family = "log-uniform" if prior.is_log_scale else "uniform"
    if normal := prior.normal:
        family = f"truncated normal({normal.mean:.3g}, {normal.sd:.2g})"
    elif log_normal := prior.log_normal:
        family = f"truncated log-normal(log {log_normal.median:.3g}, {log_normal.log_sd:.2g})"
    return "{}, {:g} to {:g}".format(family, *prior.bounds)


def build_traits_frame(model: Model) -> pd.DataFrame:
    """Return a row for each parameter of `model`, with its role and its prior or value."""
    rows = []
    for trait in model.player.parameters:
        if prior := model.ranges.get(trait):
            role, setting = "target" if trait in model.targets else "free", describe_prior(prior)
        elif source := model.ties.get(trait):
            role, setting = "tied", source
        else:
            role, setting = "fixed", f"{model.get_bounds(trait)[0]:g}"
        rows.append({"trait": trait, "role": role, "setting": setting})
    return create_frame(rows)


def build_payoffs_frame(design: Design) -> pd.DataFrame:
    """Return a row for each possible payoff of each cell or state of the boards of `design`."""
    frame = create_frame(
        {"board": number, **board.get_location_columns(location), "payoff": x, "probability": p}
        for number, board in enumerate(design.boards, 1)
        for location, lottery in zip(board.get_topology().locations, board.lotteries, strict=True)
        for x, p in zip(*lottery, strict=True)
    )
    return frame[["board", *design.location_columns, "payoff", "probability"]]
