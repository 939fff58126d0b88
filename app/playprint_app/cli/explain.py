"""`playprint explain`: a table of offers or moves in, a report and CSV files out."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from playprint import acba
from playprint.acba.request import SLIDE_CONSTANTS, Request
from playprint.core.errors import InputError
from playprint.core.tasks import ResumableTask, finish
from playprint.designs import Design
from playprint_app.cli.console import show_progress
lazy from playprint.population.reading import read_sample

commands = typer.Typer()

_DEFAULT = Request()
_SEARCH, _OTHER_TASKS = "Search and evidence", "Tasks other than negotiation"
_EXAMPLES = """Examples:

playprint explain offers.csv --out results

playprint explain offers.xlsx --out results --group svo --group age

playprint explain moves.csv --design design.json --out results

playprint explain bids.csv --out results --target bid --feature value --feature last_price
"""


def _make_option(field: str, panel: str | None = None, *flags: str) -> object:
    return typer.Option(*flags, help=Request.model_fields[field].description, rich_help_panel=panel)


@commands.command(epilog=_EXAMPLES)
def explain(
    table: Annotated[
        Path,
        typer.Argument(
            help="CSV or Excel, a row for each offer: negotiation_id, round, own_offer_payoff "
            "and other_offer_payoff (the reply after it). With --design, a moves table."
        ),
    ],
    out: Annotated[Path, typer.Option(help="The folder for report.html and the CSV files")],
    design: Annotated[
        Path | None, typer.Option(help="Explain board play in this design, as scoring rules")
    ] = None,
    groups: Annotated[list[str] | None, _make_option("groups", None, "--group")] = None,
    person: Annotated[str | None, _make_option("person")] = None,
    compare: Annotated[Literal["concise", "fittest"], _make_option("compare")] = _DEFAULT.compare,
    method: Annotated[
        Literal["both", "enumeration", "genetic"], _make_option("method", _SEARCH)
    ] = _DEFAULT.method,
    constants: Annotated[
        list[float] | None, _make_option("constants", _SEARCH, "--constant")
    ] = None,
    slide_constants: Annotated[
        bool,
        typer.Option(
            "--slide-constants", help="Use the slides' list of constants", rich_help_panel=_SEARCH
        ),
    ] = False,
    max_length: Annotated[int, _make_option("max_length", _SEARCH)] = _DEFAULT.max_length,
    effort: Annotated[float, _make_option("effort", _SEARCH)] = _DEFAULT.effort,
    min_rounds: Annotated[int, _make_option("min_rounds", _SEARCH)] = _DEFAULT.min_rounds,
    shuffles: Annotated[int, _make_option("shuffles", _SEARCH)] = _DEFAULT.shuffles,
    seed: Annotated[int, _make_option("seed", _SEARCH)] = _DEFAULT.seed,
    threads: Annotated[
        int, typer.Option(min=1, max=64, help="Searches at once", rich_help_panel=_SEARCH)
    ] = 2,
    target: Annotated[str | None, _make_option("target", _OTHER_TASKS)] = None,
    features: Annotated[
        list[str] | None, _make_option("features", _OTHER_TASKS, "--feature")
    ] = None,
    sequence: Annotated[str | None, _make_option("sequence", _OTHER_TASKS)] = None,
) -> None:
    """Find the strategies behind people's offers, or the rules behind their moves on boards."""
    constants = [*SLIDE_CONSTANTS, *(constants or [])] if slide_constants else constants
    options = {name: value for name, value in locals().items() if name in Request.model_fields}
    request = Request(**{name: value for name, value in options.items() if value is not None})
    analysis: ResumableTask[acba.AcbaResult | acba.MovesResult] = (
        _create_moves_analysis(design, table, request)
        if design
        else acba.Analysis(request, table, threads)
    )
    out.mkdir(parents=True, exist_ok=True)
    with show_progress("Searching for programs") as on_progress:
        result = finish(analysis, on_progress)
    if any((out / name).resolve() == table.resolve() for name in result.files):
        raise InputError(f"the results would overwrite {table}: choose another --out folder")
    result.save(out)
    for sentence in (*result.findings.summary(), f"Report: {out / 'report.html'}"):
        typer.echo(sentence)


def _create_moves_analysis(design_file: Path, table: Path, request: Request) -> acba.MovesAnalysis:
    if names := request.model_dump(exclude_defaults=True, exclude={"groups", "seed"}):
        option = min(names).replace("_", "-").replace("constants", "constant")
        raise InputError(f"--{option} does not apply with --design")
    group, *others = request.groups or [None]
    if others:
        raise InputError("--group: name one column with --design")
    sample = read_sample(Design.load(design_file), table, condition=group)
    return acba.MovesAnalysis(sample.design, sample.moves, sample.conditions, request.seed)
