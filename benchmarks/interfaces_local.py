"""Timing cases for start-up, the Python API and the command line."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.harness import Benchmark
from benchmarks.interfaces_cases import (
    FLAT,
    LINEAR,
    CostLimit,
    TimingCase,
    compile_search,
    create_command_timer,
    create_path_design,
    create_python_timer,
    create_timer,
    sample_grid_design,
)
from tests.choice_tables import simulate_choices

import playprint
from playprint import acba, population
from playprint.negotiation.simulation import simulate_offers

MIN_SPEEDUP = 2


def iter_startup_cases(scale: int) -> Iterator[TimingCase]:
    startup_limit = CostLimit("0.5 s", FLAT.max_growth, 0.5)
    yield TimingCase("--help", "command", 0, "", startup_limit, create_command_timer("--help"))
    yield TimingCase(
        "import playprint",
        "Python",
        0,
        "",
        startup_limit,
        create_python_timer("-c", "import playprint"),
    )
    import_timer = create_python_timer("-c", "from playprint import evaluate")
    yield TimingCase("from playprint import evaluate", "Python", 0, "", FLAT, import_timer, False)


def build_python_case(
    feature: str, size: int, unit: str, function, *arguments, **options
) -> TimingCase:
    measure = create_timer(partial(function, *arguments, **options))
    return TimingCase(feature, "Python", size, unit, LINEAR, measure, is_repeatable=False)


def iter_analysis_cases(scale: int) -> Iterator[TimingCase]:
    design, size = playprint.load_library_design("lanes"), (100 * scale, "people")
    table = simulate_choices(size[0], 256)
    yield build_python_case("import_choices", *size, playprint.import_choices, table)
    moves = playprint.simulate(design, size[0])
    yield build_python_case("infer", *size, playprint.infer, design, moves)
    yield build_python_case(
        "compute_move_values", *size, playprint.compute_move_values, design, moves
    )
    moves, size = playprint.simulate(design, 10 * scale), (10 * scale, "people")
    yield build_python_case("explain_moves", *size, acba.explain_moves, design, moves)
    yield build_python_case("compare_models", *size, population.compare_models, design, moves)


def iter_python_cases(scale: int) -> Iterator[TimingCase]:
    design, players = sample_grid_design(8), 100 * scale
    simulate_case = build_python_case(
        "simulate", 50 * players, "players", playprint.simulate, design, 50 * players
    )
    yield simulate_case._replace(is_repeatable=True)
    pool = sample_grid_design(32, rounds=8)
    yield build_python_case(
        "simulate, adaptive", players, "players", playprint.simulate, pool, players
    )
    moves = playprint.simulate(design, players, seed=scale)
    yield build_python_case("infer", players, "players", playprint.infer, design, moves)
    yield build_python_case(
        "evaluate", 20 * players, "players", playprint.evaluate, design, 20 * players
    )
    yield build_python_case(
        "evaluate", 8 * scale, "boards", playprint.evaluate, sample_grid_design(8 * scale), 200
    )
    moves = playprint.simulate(design, 30 * scale)
    yield build_python_case("analyse", 30 * scale, "players", population.analyse, design, moves)
    training = playprint.Training(create_path_design(10 * scale))
    yield build_python_case("train", 10 * scale, "moves", playprint.finish, training)
    search = {"effort": "quick", "boards": scale}
    yield build_python_case("design", scale, "boards", playprint.design, **search)
    compile_search()
    yield build_python_case(
        "explain", 4 * scale, "people", acba.explain, simulate_offers(4 * scale), threads=1
    )


def iter_command_cases(scale: int) -> Iterator[TimingCase]:
    """Yield command timings. These include start-up, which the `python` part excludes."""

    def build_case(size: int, unit: str, name: str, *arguments: object) -> TimingCase:
        return TimingCase(
            name,
            "command",
            size,
            unit,
            LINEAR,
            create_command_timer(name, *arguments),
            is_repeatable=False,
        )

    with tempfile.TemporaryDirectory() as name:
        directory, players = Path(name), 50 * scale
        design, moves, out = directory / "design.json", directory / "moves.csv", directory / "out"
        sample_grid_design(8).save(design)
        yield build_case(
            players, "players", "simulate", design, "--players", players, "--out", moves
        )
        yield build_case(players, "players", "infer", design, moves, "--out", out)
        yield build_case(10 * players, "players", "evaluate", design, "--players", 10 * players)
        search = ("--preset", "paper", "--effort", "quick", "--moves", 5 * scale)
        yield build_case(5 * scale, "moves", "design", *search, "--out", out)
        create_path_design(2 * scale).save(design)
        yield build_case(2 * scale, "moves", "train", design)
        simulate_offers(scale).to_csv(offers := directory / "offers.csv", index=False)
        yield build_case(
            scale, "people", "explain", offers, "--out", directory / "report", "--threads", 1
        )


def compare_with_referee(bench: Benchmark) -> None:
    """Time whole commands, including start-up. The referee's default is 20,000 players."""
    if not bench.options.reference:
        print("  Left out: it needs --reference.")
        return
    referee = partial(create_python_timer, bench.options.reference / "referee.py")
    with tempfile.TemporaryDirectory() as name:
        file, moves, out = (
            Path(name, filename) for filename in ("design.json", "moves.csv", "out.csv")
        )
        for label, design in {
            "8 boards": sample_grid_design(8),
            "140 gambles": playprint.GAMBLES,
        }.items():
            design.save(file)
            playprint.simulate(design, 300).to_csv(moves, index=False)
            for feature, arguments, referee_timer in (
                ("evaluate", (), referee("score", file)),
                ("infer", (moves, "--out", out), referee("infer", file, moves)),
                ("simulate", ("--players", 20_000, "--out", out), referee("simulate", file, out)),
            ):
                seconds, referee_seconds = (
                    create_command_timer(feature, file, *arguments)(),
                    referee_timer(),
                )
                durations = f"{seconds:.1f} s against {referee_seconds:.1f} s"
                description = f"{feature}, {label}: {durations}, times as fast"
                bench.check(description, referee_seconds / seconds, low=MIN_SPEEDUP)
