"""Timing cases for uploads, media, study files, the play API, later sessions and validation."""

import random
from collections.abc import Iterator
from itertools import count

import sqlalchemy as sa
from benchmarks.interfaces_cases import (
    LINEAR,
    LONG_PAGE,
    PAGE,
    PROGRESS_PAGE,
    SLOW_PAGE,
    TimingCase,
    sample_grid_design,
)
from benchmarks.interfaces_site import Site, run_site
from tests.choice_tables import simulate_choices

import playprint
from playprint_app.analyses.validation.template import get_default_tasks
from playprint_app.studies.tables import participants, studies

MP4_HEADER = b"\0\0\0\x18ftypisom"


def iter_file_cases(scale: int) -> Iterator[TimingCase]:
    with run_site() as site:
        yield from _iter_media_cases(site, scale)
        yield from _iter_table_cases(site, scale)


def _iter_media_cases(site: Site, scale: int) -> Iterator[TimingCase]:
    study_id, _ = site.open_study(design=site.design_id)
    page, api, rng = f"/studies/{study_id}", f"/api/v1/studies/{study_id}", random.Random(0)

    def create_upload(size: int) -> dict[str, object]:
        file = "clip.mp4", MP4_HEADER + rng.randbytes(size)
        return {"files": {"file": file}, "data": {"alt_text": "A clip"}}

    site.size = 4 * scale, "MB"
    for url in (page, api):
        upload = create_upload(4_000_000 * scale)
        yield site.build_single_case("upload media", SLOW_PAGE, f"{url}/media", **upload)
    name = site.send_request(f"{api}/media").json()[0]["name"]
    yield site.build_case("media file", SLOW_PAGE, f"{page}/media/{name}")
    site.size = 8 * scale, "MB"
    archive = {"file": ("study.zip", site.send_request(f"{page}/study.zip").content)}
    for url, root in ((page, "/studies"), (api, "/api/v1/studies")):
        yield site.build_single_case("study file", LINEAR, f"{url}/study.zip")
        yield site.build_single_case("import study", PROGRESS_PAGE, f"{root}/import", files=archive)
    for _ in range(10 * scale - 2):
        site.send_request(f"{api}/media", **create_upload(1000))
    site.size = 10 * scale, "files"
    for url in (page, api):
        yield site.build_case("media", LONG_PAGE, f"{url}/media")


def _iter_table_cases(site: Site, scale: int) -> Iterator[TimingCase]:
    site.size = 100 * scale, "people"
    table = {"file": ("table.csv", simulate_choices(100 * scale, 256).to_csv(index=False).encode())}
    yield site.build_single_case("upload choices", PROGRESS_PAGE, "/analyses/choices", files=table)
    columns_url = f"/analyses/choices/{site.get_latest_job_id()}/columns"
    form = {"participant": "subject", "gain": "gain", "loss": "loss", "choice": "choice"}
    yield site.build_single_case("confirm columns", PROGRESS_PAGE, columns_url, data=form)
    url = "/api/v1/analyses/choices"
    yield site.build_single_case("upload choices", PROGRESS_PAGE, url, files=table)
    moves = playprint.simulate(sample_grid_design(8), 100 * scale).to_csv(index=False)
    upload = {"files": {"file": ("moves.csv", moves.encode())}, "data": {"design": site.design_id}}
    for url in ("/analyses/moves", "/api/v1/analyses/moves"):
        yield site.build_single_case("upload moves", SLOW_PAGE, url, **upload)


def iter_session_cases(scale: int) -> Iterator[TimingCase]:
    with run_site() as site:
        yield from _iter_later_session_cases(site, scale)


def _iter_later_session_cases(site: Site, scale: int) -> Iterator[TimingCase]:
    steps = [
        {"kind": "game", "name": "game", "design": site.design_id},
        {"kind": "session", "name": "week", "opens_after_days": 7},
        {"kind": "instructions", "name": "thanks", "text": "Thank you."},
    ]
    study_id, link = site.open_study(protocol={"steps": steps, "external_consent": True})
    page, api = f"/studies/{study_id}", f"/api/v1/studies/{study_id}"
    yield from site.iter_bot_cases(study_id, 2 * scale)
    site.execute_statement(participants.delete().where(participants.c.session > 1))
    site.multiply_participants(study_id, 150)
    yield site.build_case("sessions", LONG_PAGE, f"{page}/sessions/2")
    yield site.build_case("sessions.csv", LINEAR, f"{page}/sessions.csv")
    yield site.build_case("sessions", LINEAR, f"{api}/sessions")
    yield site.build_case("monitor, with sessions", PAGE, f"{page}/monitor")
    yield site.build_case("link of a session", PAGE, f"{link}/session/2")
    yield site.build_case("checklist", PAGE, f"{page}/checklist")
    yield site.build_case("participants", LINEAR, f"{api}/participants")
    yield site.build_case(
        "mark a test", PAGE, f"{page}/participants/1/test", data={"is_test": "true"}
    )

    ids, sequences = count(), count(1)

    def start_participant() -> int:
        return site.send_request(f"{api}/participants", json={"id": f"p{next(ids)}"}).json()[
            "number"
        ]

    url = f"{api}/participants/{start_participant()}"

    def send_move() -> None:
        move = {"step": "game", "sequence": next(sequences), "action": "stay"}
        site.send_request(f"{url}/moves", json=move)

    for feature, action in {"start a participant": start_participant, "move": send_move}.items():
        yield site.build_case(feature, PAGE, action)._replace(interface="API")
    yield site.build_case("posterior", PAGE, f"{url}/posterior?step=game")


def iter_validation_cases(scale: int) -> Iterator[TimingCase]:
    with run_site() as site:
        site.size = 4 * scale, "boards"
        game_id = site.server.get_design_id(sample_grid_design(4 * scale))
        form = {"game": game_id, "gambles": get_default_tasks().gambles}
        site.send_request(url := "/studies/validation", data=form)  # loads the library's gambles
        yield site.build_single_case("create a validation", SLOW_PAGE, url, data=form)
        yield site.build_job_case("parallel forms", url, data=form)

        study_id = site.db.fetch_scalar(
            sa.select(studies.c.id).order_by(studies.c.created_at.desc())
        )
        yield site.build_case("validation", PAGE, f"/studies/{study_id}/validation")
