"""Renders the Results page as a file, for an analysis that has no server."""

from collections.abc import Mapping

from playprint_app.analyses.findings_view import load_findings_view
from playprint_app.composition import build_templates
from playprint_app.runtime.resources import STATIC_DIRECTORY
from playprint_app.web.feature import FEATURE

STYLESHEETS = ("app.css", "designs.css", "results.css")


def render_report(files: Mapping[str, bytes]) -> str:
    """Return the HTML report of an analysis's `files`, which it expects in its own directory."""
    results = load_findings_view(files.get, {name: len(data) for name, data in files.items()})
    styles = "".join((STATIC_DIRECTORY / name).read_text("utf-8") for name in STYLESHEETS)
    template = build_templates((FEATURE,)).get_template("results/report.html")
    return template.render(results=results, styles=styles)
