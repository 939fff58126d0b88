"""The findings on board play as an HTML report and CSV tables."""

from dataclasses import astuple, dataclass
from functools import cached_property
from pathlib import Path

from playprint.acba.heuristics.findings import MovesFindings
from playprint.acba.report_environment import create_environment, write_files
from playprint.acba.summary_text import format_interval
from playprint.spreadsheets import stream_csv

_MAX_LISTED_PARTICIPANTS = 500
_RULE_COLUMNS = ["group", "people", "model", "program", "heldout_loss", "difference", "low", "high"]
_PARTICIPANT_COLUMNS = [
    "participant", "group", "moves", "program", "reading", "lapse", "own_loss", "shared_loss",
    "prospect_theory_loss",
]  # fmt: skip


@dataclass(frozen=True)
class MovesResult:
    """The findings on board play, and the files that report them."""

    findings: MovesFindings

    @cached_property
    def files(self) -> dict[str, bytes]:
        """The report and the CSV tables, by file name."""
        findings = self.findings
        rules = [
            (
                group.name, len(group.participants), model, row.program, row.loss,
                *(astuple(row.difference) if row.difference else [None] * 3),
            )
            for group in findings.groups
            for model, row in findings.compare_losses(group).items()
        ]  # fmt: skip
        everyone = findings.groups[0]
        losses = zip(everyone.shared.losses, everyone.baseline_losses, strict=True)
        columns = zip(
            findings.participants, findings.move_counts, findings.own, losses, strict=True
        )
        participants = [
            (
                name, findings.participant_groups.get(name, ""), count, own.program,
                findings.describe_rule(own.signs), own.lapse,
                *(total / count for total in (*own.losses, *totals)),
            )
            for name, count, own, totals in columns
        ]  # fmt: skip
        report = (
            create_environment()
            .get_template("moves.html")
            .render(
                findings=findings,
                summary=findings.summary(),
                participants=[
                    dict(zip(_PARTICIPANT_COLUMNS, row, strict=True)) for row in participants
                ],
                max_rows=_MAX_LISTED_PARTICIPANTS,
                format_interval=format_interval,
            )
        )
        texts = {
            "report.html": report,
            "rules.csv": "".join(stream_csv(_RULE_COLUMNS, rules)),
            "participant_rules.csv": "".join(stream_csv(_PARTICIPANT_COLUMNS, participants)),
        }
        return {name: text.encode() for name, text in texts.items()}

    def save(self, output_directory: str | Path) -> None:
        """Write `files` to `output_directory`, creating it if necessary."""
        write_files(self.files, output_directory)
