"""Time the posterior update and board selection, and compare with ADOpy on the same gambles."""

import json
import os
import statistics
import subprocess
import time
from pathlib import Path

import torch
from benchmarks.harness import EVALUATION_SEED, Benchmark, ensure_baseline_python
from torch import Tensor

import playprint
from playprint import ADAPTIVE_GAMBLES, Design, Move, next_board, simulate
from playprint.evaluation.estimates import Score
from playprint.inference.batch_posterior import compute_batch_posterior
from playprint.mdp.choice_table import Plays, get_choice_table
from playprint.players.priors import Positions, get_prior
from playprint.simulation.simulator import Simulator
from playprint.tables.moves import read_moves

PLAYER_COUNT = 10
ADOPY_POINTS, SCORING_POINTS, TIMED_ADOPY_TRIALS = 2**14, 2**16, 5


def time_selections(design: Design) -> list[float]:
    """Return the CPU seconds of each posterior update and selection, starting with cold caches."""
    next_board(design, [])
    seconds = []
    for moves in read_moves(design, simulate(design, PLAYER_COUNT)).values():
        for end in (end for end, move in enumerate(moves) if end and move.move == 1):
            start = time.process_time()
            next_board(design, moves[:end])
            seconds.append(time.process_time() - start)
    return seconds


def compute_unexplained(design: Design, truth: Positions, plays: Plays) -> Tensor:
    """Return each player's squared error and posterior variance, averaged over the targets."""
    prior = get_prior(design)

    def compute_moments(positions: Positions) -> Tensor:
        targets = prior.standardise_traits(positions)[:, prior.targets]
        return torch.cat([targets, targets.square()], 1)

    points, table = prior.draw_points(SCORING_POINTS, seed=1), get_choice_table(design)
    moments = compute_batch_posterior(table, prior, points, plays, compute_moments).means
    means, squares = moments.chunk(2, 1)
    errors = means - compute_moments(truth).chunk(2, 1)[0]
    return torch.stack([errors.square(), squares - means.square()]).mean(2)


def compare_with_adopy(bench: Benchmark) -> None:
    """Give both the same gambles, prior and players, and score both with one exact posterior."""
    design, prior = ADAPTIVE_GAMBLES, get_prior(ADAPTIVE_GAMBLES)
    table, generator = get_choice_table(design), torch.Generator().manual_seed(EVALUATION_SEED)
    truth = prior.sample_positions(bench.options.players, generator)
    traits = prior.compute_traits(truth)
    rows = torch.tensor(
        [
            [table.get_row(Move(number, 1, 1, 1, action)) for action in ("stay", "right")]
            for number in table.numbers
        ]
    )
    job = {
        "gambles": [(*b.lotteries[0].payoffs, *b.lotteries[1].payoffs) for b in design.boards],
        "traits": prior.names,
        "points": prior.compute_values(prior.draw_points(ADOPY_POINTS)).tolist(),
        "accept_probabilities": table.compute_log_probabilities(traits)[rows[:, 1]]
        .exp()
        .T.tolist(),
        "trials": design.rounds,
        "timed_trials": TIMED_ADOPY_TRIALS,
    }
    python = ensure_baseline_python(
        "adopy", "adopy==0.4.1", "numpy==1.23.5", "pandas<2", "scipy<1.12"
    )
    output = subprocess.check_output(
        [python, "-I", Path(__file__).with_name("picking_adopy.py")],
        input=json.dumps(job),
        text=True,
        env=os.environ | {"OMP_NUM_THREADS": "1"},
    )
    result = json.loads(output)
    adopy_plays = rows[torch.tensor(result["gambles"]), torch.tensor(result["choices"]).long()]
    plays = torch.cat([adopy_plays, Simulator(design).play(traits, generator).plays])
    samples = compute_unexplained(design, truth.repeat(2, 1), plays)
    for measure, both in zip(("squared error", "posterior variance"), samples, strict=True):
        theirs, ours = both.chunk(2)
        for name, values in {
            "ADOpy": theirs,
            "Playprint": ours,
            "difference": ours - theirs,
        }.items():
            score = Score.from_samples(values)
            print(f"  {measure}, {name}: {score.value:.3f} ({score.se:.3f})")
    adopy_seconds, playprint_seconds = map(
        statistics.fmean, (result["seconds"], time_selections(design))
    )
    bench.check("ADOpy, ms a pick", 1000 * adopy_seconds)
    bench.check("Playprint, ms a pick", 1000 * playprint_seconds)
    bench.check("times faster", adopy_seconds / playprint_seconds, low=10)


def measure_pool(bench: Benchmark) -> None:
    design = playprint.design(adaptive=True, seed=bench.get_seeds(1)[0])
    seconds = time_selections(design)
    bench.check(
        f"{len(design.boards)} boards, mean ms a pick", 1000 * statistics.fmean(seconds), high=50
    )
    bench.check("slowest pick, ms", 1000 * max(seconds))


if __name__ == "__main__":
    Benchmark(__doc__, {"adopy": compare_with_adopy, "pool": measure_pool}, players=200).run()
