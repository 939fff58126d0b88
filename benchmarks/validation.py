"""Runs the validation analysis on simulated participants whose true answers are known.

Usage: python benchmarks/validation.py GAME.json GAMBLES.json [--people N] [--studies N]
"""

import argparse
import time

import torch

from playprint import Design, finish
from playprint.players.priors import get_prior
from playprint.population.validation import TimedPlay, Validation, ValidationSample, convert_gambles
from playprint.population.validation_text import describe_validation
from playprint.simulation.simulator import Simulator

SPREAD = 0.7
SECONDS_PER_MOVE = {"first": 5, "second": 5, "gambles": 3}
# The correlation of each trait's true scores with those of the first play, and the shift in the
# score of noise in the gambles.
SCENARIOS = {
    "same traits": ({"second": 1.0, "gambles": 1.0}, 0.0),
    "independent traits": ({"second": 0.6, "gambles": 0.0}, -0.6),
}


def simulate_sample(
    game: Design, gambles: Design, scenario: str, count: int, seed: int
) -> ValidationSample:
    """Simulate `count` participants of a scenario, with log-normal durations."""
    correlations, noise_shift = SCENARIOS[scenario]
    prior, generator = get_prior(game), torch.Generator().manual_seed(seed)
    first = torch.randn(count, len(prior.names), generator=generator)
    plays: dict[str, dict] = {str(index): {} for index in range(count)}
    for play, rho in {"first": 1.0, **correlations}.items():
        fresh = torch.randn(first.shape, generator=generator)
        scores = SPREAD * (rho * first + (1 - rho**2) ** 0.5 * fresh)
        scores[:, prior.names.index("noise")] += noise_shift * (play == "gambles")
        realised = torch.cat([first, scores], 1).T.corrcoef().diagonal(len(prior.names))
        print(f"True correlations in the sample, first with {play}:", realised[prior.targets])
        simulator = Simulator(convert_gambles(game, gambles) if play == "gambles" else game)
        rows = simulator.play(prior.compute_traits(torch.special.ndtr(scores)), generator).plays
        paces = (0.3 * torch.randn(count, generator=generator) - 0.045).exp().tolist()
        for own, row, pace in zip(plays.values(), rows.tolist(), paces, strict=True):
            moves = simulator.choice_table.get_moves(row)
            own[play] = TimedPlay(moves, len(moves) * SECONDS_PER_MOVE[play] * pace)
    return ValidationSample(game, gambles, plays)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("game")
    parser.add_argument("gambles")
    parser.add_argument("--people", type=int, default=120)
    parser.add_argument("--studies", type=int, default=1)
    parser.add_argument("--scenario", choices=SCENARIOS)
    arguments = parser.parse_args()
    game, gambles = Design.load(arguments.game), Design.load(arguments.gambles)
    for seed in range(arguments.studies):
        for scenario, (correlations, shift) in SCENARIOS.items():
            if arguments.scenario not in (None, scenario):
                continue
            sample, start = (
                simulate_sample(game, gambles, scenario, arguments.people, seed),
                time.process_time(),
            )
            result = finish(Validation(sample))
            medians = game.model.ranges["noise"].interpolate(
                torch.special.ndtr(torch.tensor([0, shift]))
            )
            print(f"{scenario}: {correlations}, noise ratio {medians[0] / medians[1]:.2f}")
            print(f"  {time.process_time() - start:.0f} CPU s, {result.flagged_count} flagged")
            for name, row in (result.traits | result.tasks).items():
                print(f"  {name}:", *(f"{field} {interval};" for field, interval in row))
            for sentences in describe_validation(result).values():
                print(*(f"  {sentence}" for sentence in sentences), sep="\n", flush=True)


if __name__ == "__main__":
    main()
