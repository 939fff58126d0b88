"""Streams a study as a zipped Psych-DS data set."""

import json
import re
from collections.abc import Iterable, Iterator
from importlib.metadata import version

from playprint.spreadsheets import stream_csv
from playprint_app.designs.repository import get_design
from playprint_app.exports.export_table import ExportTable
from playprint_app.exports.study_export import StudyExport
from playprint_app.web.zip_streams import stream_zip


def stream_dataset_zip(export: StudyExport) -> Iterator[bytes]:
    """Yield the chunks of a ZIP archive with the tables, codebook and materials of `export`."""
    return stream_zip(_generate_files(export))


def _generate_files(export: StudyExport) -> Iterator[tuple[str, Iterable[str]]]:
    """Yield the path and the text chunks of each file in the archive."""
    tables = [*export.build_tables().values(), export.build_seeds_table()]
    study_name = _to_camel_case(("simulated " if export.kind == "bot" else "") + export.study.name)
    paths: dict[str, ExportTable] = {}
    for table in tables:
        value = _to_camel_case(table.name)
        while (path := f"data/study-{study_name}_table-{value}_data.csv") in paths:
            value += "2"  # names can differ in punctuation alone
        paths[path] = table
    yield "dataset_description.json", [_build_description(export, tables)]
    codebook = [(path, *column) for path, t in paths.items() for column in t.columns.items()]
    header = ["file", "column", "description"]
    yield "documentation/codebook.csv", stream_csv(header, codebook, omit_bom=True)
    for label, game in export.games.items():
        yield f"materials/design-{label}.json", [get_design(export.db, game.design).to_json()]
    for study_version in export.versions:
        endowment = {"endowment": study_version.terms.endowment_cents / 100}
        content = _format_json(endowment | study_version.protocol.model_dump())
        suffix = "" if export.kind == "participant" else f"-{study_version.id}"
        yield f"materials/study-version-{study_version.number}{suffix}.json", [content]
    for path, table in paths.items():
        # The validator takes a byte order mark for part of the first column's name.
        yield path, table.stream_csv(omit_bom=True)


def _to_camel_case(name: str) -> str:
    first, *others = re.findall(r"[A-Za-z0-9]+", name) or ["study"]
    return "".join([first, *map(str.capitalize, others)])[:60]


def _build_description(export: StudyExport, tables: list[ExportTable]) -> str:
    columns = {name: text for table in tables[::-1] for name, text in table.columns.items()}
    subjects = "Simulated participants" if export.kind == "bot" else "Participants"
    return _format_json(
        {
            "@context": "https://schema.org",
            "@type": "Dataset",
            "name": export.study.name,
            "description": f"{subjects} of a study of choices, exported by Playprint "
            f"{version('playprint')}. " + " ".join(f"{t.name}: {t.description}" for t in tables),
            "variableMeasured": [
                {"@type": "PropertyValue", "name": name, "description": description}
                for name, description in columns.items()
            ],
        }
    )


def _format_json(content: object) -> str:
    return json.dumps(content, ensure_ascii=False, indent=1)
