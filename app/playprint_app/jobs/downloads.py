"""Handlers that serve a job's files, for the pages and the API."""

from mimetypes import guess_type

from fastapi import HTTPException, Response

from playprint_app.db.database import Database
from playprint_app.jobs.access import VisibleJob
from playprint_app.jobs.files import read_file, zip_files
from playprint_app.web.pages import Db, build_download_headers


def download_archive(db: Db, job: VisibleJob) -> Response:
    """Download all of a job's files as a ZIP archive."""
    return build_archive_response(db, job.id, job.title)


def download_file(db: Db, job: VisibleJob, name: str) -> Response:
    """Download one of a job's files."""
    return build_file_response(db, job.id, name)


def build_archive_response(db: Database, job_id: str, stem: str) -> Response:
    """Return the files of the authorized job `job_id` as the download `stem`.zip."""
    headers = build_download_headers(f"{stem}.zip")
    return Response(zip_files(db, job_id), 200, headers, "application/zip")


def build_file_response(db: Database, job_id: str, name: str, prefix: str = "") -> Response:
    """Return the file `name` of the authorized job `job_id`, with `prefix` before its name."""
    content = read_file(db, job_id, name)
    if content is None:
        raise HTTPException(404, "This job has no such file.")
    media_type = guess_type(name)[0] or "application/octet-stream"
    return Response(content, 200, build_download_headers(prefix + name), media_type)
