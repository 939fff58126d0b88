"""Commands that make, train and score design files."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from pydantic import TypeAdapter

import playprint
from playprint.core.errors import InputError
from playprint.designs import Design
from playprint.designs.layouts import Layout
from playprint.designs.presets import PresetName
from playprint.designs.requests import (
    DesignRequest,
    Effort,
    Learn,
    LotteryProbabilities,
    Method,
    Objective,
)
from playprint.players.configuration import PriorKind
from playprint.players.labels import format_trait_label
from playprint.players.protocol import Weighting
from playprint_app.cli.console import DesignFile, Seed, check_output, format_examples, show_progress

if TYPE_CHECKING:
    from playprint.evaluation.identification import Identification

commands = typer.Typer()


def _make_option(help: str, panel: str, *names: str, metavar: str | None = None) -> Any:
    return typer.Option(*names, help=help, rich_help_panel=panel, metavar=metavar)


BOARDS, PLAYERS, SEARCH = "Boards (default: the preset's)", "Players", "Search"


@commands.command(
    epilog=format_examples(
        "design --out design.json",
        "design --layout grid --player-model mean_variance --out grids.json",
        "design --objective models --model prospect_theory --model expected_utility --out two.json",
        "design --preset paper --objective types --effort thorough --out design.json",
        "design --adaptive --target loss_aversion --trait noise=log:0.1:1 --out pool.json",
    )
)
def design(
    out: Annotated[Path, typer.Option(help="The design file to write")],
    preset: Annotated[
        PresetName | None,
        typer.Option(help="Boards (default), gambles or the paper's setting"),
    ] = None,
    name: Annotated[str | None, typer.Option(help="The design's name")] = None,
    request: Annotated[
        Path | None,
        typer.Option(help="A JSON file of settings, such as player types; options override it"),
    ] = None,
    boards: Annotated[int | None, _make_option("Boards that each player gets", BOARDS)] = None,
    layout: Annotated[
        Layout | None, _make_option("Lanes, unless other options describe a grid", BOARDS)
    ] = None,
    topology: Annotated[
        Path | None,
        _make_option("A design file whose boards get new payoffs, under its model", BOARDS),
    ] = None,
    rows: Annotated[int | None, _make_option("Rows or lanes; 1 makes a path", BOARDS)] = None,
    cols: Annotated[int | None, _make_option("Columns", BOARDS)] = None,
    moves: Annotated[int | None, _make_option("Moves on each board", BOARDS)] = None,
    learn: Annotated[Learn | None, _make_option("Payoffs alone, or slips too", BOARDS)] = None,
    lowest_payoff: Annotated[float | None, _make_option("The worst payoff", BOARDS)] = None,
    highest_payoff: Annotated[float | None, _make_option("The best payoff", BOARDS)] = None,
    probabilities: Annotated[
        LotteryProbabilities | None, _make_option("Fair coins, or lotteries in tenths", BOARDS)
    ] = None,
    max_coins: Annotated[int | None, _make_option("Lotteries on a board", BOARDS)] = None,
    max_slips: Annotated[int | None, _make_option("Slippery cells on a board", BOARDS)] = None,
    lock: Annotated[
        list[str] | None,
        _make_option(
            "Keep a cell's payoff, or its coin as 8/-3", BOARDS, metavar="BOARD,ROW,COL=PAYOFF"
        ),
    ] = None,
    adaptive: Annotated[
        bool | None,
        _make_option("Design a pool to pick each player's boards from", BOARDS, "--adaptive"),
    ] = None,
    stop_at: Annotated[
        float | None, _make_option("End adaptive play once this share of variance is left", BOARDS)
    ] = None,
    player_model: Annotated[
        str | None, _make_option("A built-in or installed player model", PLAYERS, metavar="NAME")
    ] = None,
    model: Annotated[
        list[str] | None, _make_option("One of the models to tell apart", PLAYERS, metavar="NAME")
    ] = None,
    planning: Annotated[
        Literal["finite", "infinite"] | None, _make_option("The planning horizon", PLAYERS)
    ] = None,
    payoff_scale: Annotated[
        float | None, _make_option("The stake that loss aversion refers to", PLAYERS)
    ] = None,
    weighting: Annotated[
        Weighting | None, _make_option("The probability weighting function", PLAYERS)
    ] = None,
    discount: Annotated[
        float | None, _make_option("Fix the weight of the next move", PLAYERS)
    ] = None,
    trait: Annotated[
        list[str] | None,
        _make_option(
            "Fix or tie a trait, or set its prior", PLAYERS, metavar="NAME=1|0:2|log:0.5:3"
        ),
    ] = None,
    target: Annotated[list[str] | None, _make_option("A trait to measure", PLAYERS)] = None,
    prior: Annotated[PriorKind | None, _make_option("How traits vary together", PLAYERS)] = None,
    objective: Annotated[Objective | None, _make_option("What to optimise", SEARCH)] = None,
    effort: Annotated[Effort | None, _make_option("How long to search", SEARCH)] = None,
    method: Annotated[Method | None, _make_option("Ours (default) or the paper's", SEARCH)] = None,
    seed: Annotated[int | None, _make_option("The same seed gives the same design", SEARCH)] = None,
    device: Annotated[str, _make_option("cpu or cuda", SEARCH)] = "cpu",
) -> None:
    """Search for boards whose play reveals the target traits."""
    options = {
        field: value for field, value in locals().items() if field in DesignRequest.model_fields
    }
    options["traits"] = dict(map(_parse_trait, trait)) if trait else None
    options["locks"] = list(map(_parse_lock, lock)) if lock else None
    options["targets"], options["models"] = target, model
    options["topology"] = Design.load(topology) if topology else None
    settings = TypeAdapter(dict[str, Any]).validate_json(request.read_bytes()) if request else {}
    design_request = DesignRequest(**settings | {k: v for k, v in options.items() if v is not None})
    check_output(out)
    with show_progress("Designing") as on_progress:
        result = playprint.finish(playprint.start_search(design_request, device), on_progress)
    result.save(out)
    typer.echo(f"Wrote {out}. To score it: playprint evaluate {out}")


def _parse_trait(text: str) -> tuple[str, object]:
    name, _, setting = text.partition("=")
    match setting.split(":"):
        case [value] if value:
            return name, value
        case ["log", low, high]:
            return name, {"log_uniform": (low, high)}
        case [low, high]:
            return name, {"uniform": (low, high)}
    raise InputError(f"--trait: write NAME=VALUE, NAME=LOW:HIGH or NAME=log:LOW:HIGH, not {text!r}")


def _parse_lock(text: str) -> dict[str, object]:
    try:
        coordinates, payoff = text.split("=")
        board, row, col = coordinates.split(",")
        sides = [float(side) for side in payoff.split("/")]
    except ValueError:
        raise InputError(f"--lock: write BOARD,ROW,COL=PAYOFF, not {text!r}") from None
    return {"board": board, "row": row, "col": col, "payoff": sides if sides[1:] else sides[0]}


@commands.command("forms", epilog=format_examples("forms design.json --out forms.json"))
def create_forms(
    file: DesignFile,
    out: Annotated[Path, typer.Option(help="The design file to write")],
    count: Annotated[int, typer.Option(help="The number of forms")] = 2,
    seed: Seed = 0,
) -> None:
    """Give a design parallel forms, for playing it again on other boards."""
    loaded = Design.load(file)
    check_output(out, file)
    playprint.create_parallel_forms(loaded, count, seed).save(out)
    typer.echo(f"Wrote {out}")


@commands.command(epilog=format_examples("train design.json"))
def train(file: DesignFile, seed: Seed = 0) -> None:
    """Train the recurrent posterior for a design, and save it beside the file as .safetensors."""
    loaded, out = Design.load(file), file.with_suffix(".safetensors")
    check_output(out, file)
    with show_progress("Training") as on_progress:
        trained = playprint.finish(playprint.Training(loaded, seed), on_progress)
    out.write_bytes(trained.to_bytes())
    typer.echo(f"Wrote {out}")


@commands.command(epilog=format_examples("evaluate design.json", "evaluate design.json --json"))
def evaluate(
    file: DesignFile,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON for programs")] = False,
    players: Annotated[int, typer.Option(help="Simulated players")] = 20_000,
    seed: Seed = 0,
    model: Annotated[
        list[str] | None,
        typer.Option(help="A model to tell apart from the design's", metavar="NAME"),
    ] = None,
) -> None:
    """Score a design on fresh simulated players."""
    loaded = Design.load(file)
    with show_progress("Scoring") as on_progress:
        scores = playprint.evaluate(loaded, players, seed, on_progress, model or ())
    if as_json:
        typer.echo(json.dumps(scores.flatten()))
        return
    lines = {
        "Information (nats)": scores.information,
        "Squared error": scores.squared_error,
        "Accuracy on player types": scores.accuracy,
        "Unexplained share of the targets": scores.unexplained,
    } | {
        f"  {format_trait_label(t, loaded.model)}": scores.unexplained_by_trait[t]
        for t in loaded.model.targets
    }
    for form, by_trait in (scores.unexplained_by_form or {}).items():
        lines |= {
            f"  Form {form}: {format_trait_label(t, loaded.model)}": score
            for t, score in by_trait.items()
        }
    typer.echo(f"{loaded.name}: {players:,} simulated players, {scores.moves:.4g} moves each")
    for label, score in lines.items():
        if score:
            typer.echo(f"{label:<34}{score.value:8.4f} ± {score.se:.4f}")
    if scores.identification:
        _print_identification(scores.identification)


def _print_identification(result: Identification) -> None:
    typer.echo(f"{'Model named wrongly':<34}{result.error.value:8.4f} ± {result.error.se:.4f}")
    typer.echo(f"True model (rows, {result.players:,} players each) against named model (columns):")
    width = max(map(len, result.confusion)) + 2
    typer.echo("".join(name.rjust(width) for name in ("", *result.confusion)))
    for name, row in result.confusion.items():
        typer.echo(name.rjust(width) + "".join(f"{s.value:{width}.3f}" for s in row.values()))
