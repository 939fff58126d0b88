"""Creates parallel forms of designs, and measures how equivalent they are on simulated players.

Usage: python benchmarks/forms.py DESIGN.json [DESIGN.json ...] [--players N]
"""

import argparse
import time

import torch

from playprint import Design, create_parallel_forms
from playprint.evaluation.recovery import compute_errors
from playprint.players.priors import get_prior
from playprint.simulation.simulator import Simulator

POINT_COUNT = 2**14


def extract_form(design: Design, form: int) -> Design:
    """Return one `form` of `design` as a design of its own."""
    boards = [design.boards[number - 1] for number in design.list_form_boards(form)]
    return Design(model=design.model, boards=boards, adaptive=design.adaptive)


def simulate_errors(design: Design, truth: torch.Tensor, seed: int) -> torch.Tensor:
    """Return the standardised error of each player's estimate of each target."""
    prior, generator = get_prior(design), torch.Generator().manual_seed(seed)
    simulator = Simulator(design, max_points=2048, draw_count=32)
    plays = simulator.play(prior.compute_traits(truth), generator).plays
    return compute_errors(design, truth, plays, POINT_COUNT)[1][:, prior.targets]


def report_design(design: Design, player_count: int) -> None:
    """Print each form's unexplained variance, and retest correlations on new and old boards."""
    start = time.process_time()
    forms = create_parallel_forms(design)
    print(f"{design.name}: forms in {time.process_time() - start:.1f} CPU s")
    prior = get_prior(design)
    truth = prior.draw_points(player_count, seed=12345)
    first, second = (simulate_errors(extract_form(forms, form), truth, form) for form in (1, 2))
    original = simulate_errors(design, truth, 3)
    true_values = prior.standardise_traits(truth)[:, prior.targets]
    for index, trait in enumerate(design.model.targets):
        a, b, same = first[:, index], second[:, index], original[:, index]
        difference = b.square() - a.square()
        estimates = torch.stack([a, b, same]) + true_values[:, index]
        print(
            f"  {trait}: unexplained {a.square().mean():.3f} and {b.square().mean():.3f}",
            f"(difference SE {difference.std() / player_count**0.5:.3f};",
            f"original {same.square().mean():.3f}); retest with form 2",
            f"{estimates.corrcoef()[0, 1]:.3f}, with the original {estimates.corrcoef()[0, 2]:.3f}",
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("designs", nargs="+")
    parser.add_argument("--players", type=int, default=4000)
    arguments = parser.parse_args()
    for path in arguments.designs:
        report_design(Design.load(path), arguments.players)


if __name__ == "__main__":
    main()
