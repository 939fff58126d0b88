"""The output files of a reproduction."""

from base64 import b64encode

from jinja2 import Environment, PackageLoader

from playprint.paper.figures import FIGURE_SPECS, draw_figure
from playprint.paper.published import METHODS
from playprint.paper.results import FULL, PaperResults
from playprint.paper.tables import build_tables
from playprint.paper.trends import check_reproduced_trends
from playprint.plots.panels import render_formats

_templates = Environment(loader=PackageLoader("playprint.paper", ""), autoescape=True)


def build_report_files(results: PaperResults) -> dict[str, bytes]:
    """Return report.html and the tables, figures and designs of `results`, by file name."""
    result_tables = build_tables(results)
    files = {f"{table.name}.csv": table.to_csv() for table in result_tables}
    for name, spec in FIGURE_SPECS.items():
        files |= render_formats(name, draw_figure(spec, results))
    for name, game in results.games.items():
        files[f"design-{name}.json"] = game.design.to_json().encode()
    variational, exact = (check_reproduced_trends(results, m) for m in ("variational", "exact"))
    page = _templates.get_template("report.html").render(
        plan=results.plan,
        quick=results.plan != FULL,
        methods=METHODS,
        tables=result_tables,
        trends=zip(variational, exact, strict=True),
        figures={p.caption: b64encode(files[f"{n}.svg"]).decode() for n, p in FIGURE_SPECS.items()},
    )
    return {"report.html": page.encode()} | files
