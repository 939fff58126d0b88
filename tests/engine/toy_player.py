"""A complete player model in one module."""

import torch

from playprint import CHOICE_PARAMETERS, ParameterSpec, PlayerModel, Range

OPTIMISM = ParameterSpec(
    "Optimism", "The weight of the best outcome.", 0.5, 0, 1, prior=Range(uniform=(0, 1))
)


class Optimist(PlayerModel):
    """Values a lottery between its worst and its best outcome (Hurwicz 1951)."""

    name = "optimist"
    parameters = {"optimism": OPTIMISM} | CHOICE_PARAMETERS

    def evaluate_lottery(self, values, probabilities, traits):
        pairs = list(zip(values, probabilities, strict=True))
        best = torch.stack([v.where(p > 0, -torch.inf) for v, p in pairs]).amax(0)
        worst = torch.stack([v.where(p > 0, torch.inf) for v, p in pairs]).amin(0)
        return worst + traits["optimism"] * (best - worst)
