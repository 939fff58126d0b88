"""Builds the downloadable files of a study's analysis."""

from playprint.plots.population_files import METHODS_FILE, build_files, encode_table
from playprint.population import Findings, Sample
from playprint.population.report_text import build_methods
from playprint_app.analyses.results.attrition import (
    build_attrition_table,
    describe_attrition,
    omits_flagged,
)
from playprint_app.analyses.results.snapshot import ResultsScope
from playprint_app.jobs.files import Files
from playprint_app.web.formatting import format_count


def _describe_assignment(scope: ResultsScope) -> str:
    if not scope.link_condition_count:
        return ""
    return (
        f"The condition of {format_count(scope.link_condition_count, 'participant')} was set by "
        "their link, not randomised by Playprint [state how the links were assigned]."
    )


def build_result_files(
    sample: Sample, findings: Findings, scope: ResultsScope, is_simulated: bool
) -> Files:
    """Return the findings, methods paragraph, figures, tables and draws by file name.

    Args:
        sample: The sample that was analysed.
        findings: Its findings.
        scope: The study's participant counts and the analysis's settings.
        is_simulated: Whether to label the text and figures as simulated.
    """
    omit_flagged = omits_flagged(findings, scope)
    flagged = set(findings.flagged if omit_flagged else ())
    sentences = [
        "These are simulated participants, not data." * is_simulated,
        f"The game was {scope.label}.",
        describe_attrition(findings, scope),
        _describe_assignment(scope),
        build_methods(sample.select(lambda name: name not in flagged), findings),
        scope.registration.strip(),
    ]
    heading = "Simulated participants, not data\n" * is_simulated + scope.label
    labels = {"step": " ".join(scope.steps)}
    return build_files(sample, findings, heading, labels, omit_flagged) | {
        METHODS_FILE: f"{' '.join(filter(None, sentences))}\n".encode(),
        "attendance.csv": encode_table(build_attrition_table(findings, scope), labels),
    }
