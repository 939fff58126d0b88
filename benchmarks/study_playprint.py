"""The Playprint server under load: `playprint serve` with defaults, and one-game studies."""

import re
import subprocess
import time
from collections.abc import AsyncIterator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, closing, contextmanager
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event

import aiohttp
import httpx2
import sqlalchemy as sa
from benchmarks.study_load import HOST, Connector, MoveResponse, MoveSender
from tests.app.servers import Server, run_server, wait_until
from yarl import URL

from playprint.designs import Design
from playprint.designs.library import LIBRARY_KEYS, get_library_id, load_library_design
from playprint.environment.boards import Move
from playprint_app.db.database import Database
from playprint_app.designs.service import save_design
from playprint_app.jobs.heartbeat import count_live_workers
from playprint_app.jobs.service import cancel_job
from playprint_app.jobs.tables import jobs
from playprint_app.play.tables import moves, plays
from playprint_app.runtime.settings import Settings
from playprint_app.studies.tables import entries, participants, step_plays


def parse_feedback_count(html: bytes) -> int:
    match = re.search(rb"What (\d+) move", html)
    return int(match[1]) if match else 0


@cache
def _index_library() -> dict[str, str]:
    return {load_library_design(key).fingerprint: get_library_id(key) for key in LIBRARY_KEYS}


def _cancel_jobs(connection: sa.Connection) -> None:
    for job_id in connection.scalars(sa.select(jobs.c.id)).all():
        cancel_job(connection, job_id)


class PlayprintClient:
    def __init__(self, server: Server, db: Database, has_worker: bool) -> None:
        self.pid, self.url, self.db = server.process.pid, server.url, db
        with db.write() as connection:
            _cancel_jobs(connection)
        self.http = httpx2.Client(base_url=server.url, timeout=120, trust_env=False)
        self.http.post(server.join_url, data={"email": "a@example.org", "password": "a" * 12})
        token = re.findall(r"pp_[\w-]+", self.http.post("/tokens", follow_redirects=True).text)[0]
        self.http.headers["Authorization"] = f"Bearer {token}"
        wait_until(lambda: not has_worker or count_live_workers(db))
        # The web process, then its feedback process, its worker and Python's resource tracker.
        children = subprocess.check_output(["pgrep", "-P", str(self.pid)]).split()
        self.pids = self.pid, *map(int, children)

    def call_api(self, method: str, path: str, body: object = None) -> dict:
        return self.http.request(method, f"/api/v1{path}", json=body).raise_for_status().json()

    def get_design_id(self, design: Design) -> str:
        """Return the id of a library design, or else save `design` without its jobs."""
        if library_id := _index_library().get(design.fingerprint):
            return library_id
        with self.db.write() as connection:
            design_id = save_design(connection, design, owner_id=1)
            _cancel_jobs(connection)
        return design_id

    def create_load_study(
        self, design: Design, participant_count: int, feedback: str
    ) -> tuple[str, list[Connector]]:
        """Create a study, and return its id and a connector for each enrolled participant."""
        steps = [{"kind": "game", "name": "game", "design": self.get_design_id(design)}]
        protocol = {"steps": steps, "external_consent": True, "feedback": feedback}
        body = {"name": "Load", "protocol": protocol, "recruitment": {"cap": participant_count}}
        study = self.call_api("POST", "/studies", body)
        self.call_api("PATCH", f"/studies/{study['id']}", {"state": "open"})
        page_urls = [
            self.http.post(study["link"]).headers["location"] for _ in range(participant_count)
        ]
        for page in page_urls:
            self.http.get(page).raise_for_status()
        return study["id"], [partial(self._connect, url, feedback == "live") for url in page_urls]

    @asynccontextmanager
    async def _connect(
        self, page_url: str, has_feedback: bool, session: aiohttp.ClientSession
    ) -> AsyncIterator[MoveSender]:
        """Make the requests of `submit.js` and `play.js`."""

        url = URL(f"{self.url}{page_url}/0/move")
        headers = {"X-Fragment": "true", "Content-Type": "application/x-www-form-urlencoded"}

        async def fetch_feedback(path: str) -> int:
            async with session.get(self.url + path, raise_for_status=True) as response:
                return parse_feedback_count(await response.read())

        async def send(sequence: int, move: Move) -> MoveResponse:
            body = f"sequence={sequence}&action={move.action}&response_ms=900&lost_focus=false"
            async with session.post(url, data=body.encode(), headers=headers) as response:
                html = await response.read()
            assert b'name="sequence" value="%d"' % (sequence + 1) in html, response.status
            count = parse_feedback_count(html) if has_feedback else sequence
            if count == sequence:
                return MoveResponse(count)
            path, delay_ms = re.search(rb'feedback-url="(.*?)" data-delay-ms="(\d+)', html).groups()
            return MoveResponse(count, partial(fetch_feedback, path.decode()), int(delay_ms) / 1000)

        yield send

    @contextmanager
    def poll_pages(self, paths: list[str]) -> Iterator[None]:
        """Poll each researcher's page in `paths` during the block, as `researcher.js` does."""
        is_done = Event()

        def poll_page(path: str) -> None:
            seconds = 0
            while not is_done.wait(seconds):
                html = self.http.get(path, headers={"HX-Request": "true"}).raise_for_status().text
                seconds = int(re.search(r'data-live="(\d+)', html)[1])

        with ThreadPoolExecutor() as pool:
            results = pool.map(poll_page, paths)
            try:
                yield
            finally:
                is_done.set()
            list(results)

    def count_stored_moves(self, study_id: str | None = None) -> int:
        query = sa.select(sa.func.count()).select_from(
            participants.join(step_plays).join(plays).join(moves)
        )
        return self.db.fetch_scalar(
            query.where(participants.c.study_id == study_id) if study_id else query
        )

    def count_pending_moves(self) -> int:
        return self.db.fetch_scalar(sa.select(sa.func.count()).where(moves.c.summary.is_(None)))

    def wait_for_estimates(self) -> float:
        """Wait until the worker has stored every move's estimates, and return the seconds taken."""
        started = time.perf_counter()
        wait_until(lambda: not self.count_pending_moves())
        return time.perf_counter() - started

    def get_move_columns(self, study_id: str) -> dict[str, type]:
        """Return the type of each column of the study's table of moves."""
        first = self.call_api("GET", f"/studies/{study_id}/tables/moves")[0]
        return {name: type(cell) for name, cell in first.items()}

    def multiply_participants(self, study_id: str, factor: int) -> None:
        """Copy a study's participants and all their data, to reach `factor` times as many."""
        in_study = participants.c.study_id == study_id
        play_query = sa.select(step_plays.c.play_id).join(participants).where(in_study)
        play_ids = [row.play_id for row in self.db.fetch_rows(play_query)]
        participant_ids = [
            row.id for row in self.db.fetch_rows(sa.select(participants.c.id).where(in_study))
        ]
        for _ in range(factor - 1):
            with self.db.write() as connection:
                participant_offset, play_offset = (
                    connection.scalar(sa.select(sa.func.max(table.c.id))) + 1 - min(ids)
                    if ids
                    else 0
                    for table, ids in ((participants, participant_ids), (plays, play_ids))
                )
                for table, key, ids, offsets in (
                    (
                        participants,
                        "id",
                        participant_ids,
                        {
                            "id": participant_offset,
                            "token": str(participant_offset),
                            "identity": str(participant_offset),
                        },
                    ),
                    (plays, "id", play_ids, {"id": play_offset, "token": str(play_offset)}),
                    (
                        step_plays,
                        "play_id",
                        play_ids,
                        {"participant_id": participant_offset, "play_id": play_offset},
                    ),
                    (moves, "play_id", play_ids, {"play_id": play_offset}),
                    (
                        entries,
                        "participant_id",
                        participant_ids,
                        {"participant_id": participant_offset},
                    ),
                ):
                    copies = sa.select(
                        *(c + offsets[c.name] if c.name in offsets else c for c in table.c)
                    )
                    copies = copies.where(table.c[key].in_(ids))
                    connection.execute(table.insert().from_select(list(table.c), copies))


@contextmanager
def run_playprint(has_worker: bool = True) -> Iterator[PlayprintClient]:
    with TemporaryDirectory() as name:
        settings = {
            "PLAYPRINT_HOST": HOST,
            "PLAYPRINT_DATA_DIR": name,
            "PLAYPRINT_DATABASE_URL": "",
            "PLAYPRINT_WORKER": str(has_worker),
        }
        url = Settings(data_dir=Path(name), database_url=None).effective_database_url
        with run_server(Path(name), **settings) as server, closing(Database(url)) as db:
            yield PlayprintClient(server, db, has_worker)
