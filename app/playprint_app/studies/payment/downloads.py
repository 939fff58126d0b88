"""The bonus file download, which the pages and the API share."""

from typing import Annotated

from fastapi import Depends, HTTPException, Response

from playprint_app.studies.access import CurrentStudy
from playprint_app.studies.payment.repository import BonusFile, list_bonus_files
from playprint_app.studies.payment.service import format_bonus_file
from playprint_app.web.pages import Db, build_download_headers


def _get_bonus_file(db: Db, study: CurrentStudy, number: int) -> BonusFile:
    """Returns the file with this 1-based `number` within the study."""
    files = list_bonus_files(db, study)
    if not 1 <= number <= len(files):
        raise HTTPException(404, "The study has no such bonus file.")
    return files[number - 1]


SelectedBonusFile = Annotated[BonusFile, Depends(_get_bonus_file)]


def download_file(db: Db, study: CurrentStudy, file: SelectedBonusFile, number: int) -> Response:
    headers = build_download_headers(f"{study.name} bonuses {number}.csv")
    return Response(format_bonus_file(db, study, file), 200, headers, "text/csv")
