"""A server subprocess for timing requests. Its jobs run in this process."""

import io
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, redirect_stdout
from functools import partial
from pathlib import Path

import httpx2
import sqlalchemy as sa
from benchmarks.interfaces_cases import (
    LINEAR,
    MOVE_LATENCY,
    CostLimit,
    TimingCase,
    create_timer,
    sample_grid_design,
)
from benchmarks.study_load import (
    compute_percentile_ms,
    read_cpu_seconds,
    run_load,
    simulate_scripts,
)
from benchmarks.study_playprint import PlayprintClient, run_playprint
from tests.app.helpers import run_job

import playprint
from playprint import Design
from playprint_app.composition import get_step_kinds
from playprint_app.designs.tables import trained_posteriors
from playprint_app.jobs.tables import jobs
from playprint_app.play.estimator import complete_pending_moves
from playprint_app.play.tables import moves
from playprint_app.studies.protocol_type import build_protocol_type
from playprint_app.studies.repository import set_protocol_type
from playprint_app.studies.tables import participants

CONCURRENT_PLAYER_COUNT = 5
SECONDS_PER_MOVE = 0.1


class Site:
    """A server without a worker. Cases are labelled with `size`, which each part sets."""

    def __init__(self, server: PlayprintClient) -> None:
        self.server, self.db, self.http = server, server.db, server.http
        set_protocol_type(self.db, build_protocol_type(get_step_kinds()))
        self.directory = Path(self.db.engine.url.database).parent
        self.design_id = server.get_design_id(sample_grid_design(8))
        self.size = 0, ""

    def send_request(self, url: str, **body: object) -> httpx2.Response:
        """POST `body` to `url`, or GET it if there is no body, and follow redirects."""
        method = "POST" if body else "GET"
        return self.http.request(method, url, follow_redirects=True, **body).raise_for_status()

    def build_case(
        self, feature: str, cost_limit: CostLimit, url: str | Callable[[], object], **body
    ) -> TimingCase:
        action = url if callable(url) else partial(self.send_request, url, **body)
        interface = "API" if str(url).startswith("/api") else "page"
        measure = create_timer(action, partial(read_cpu_seconds, self.server.pid))
        return TimingCase(feature, interface, *self.size, cost_limit, measure)

    def build_single_case(
        self, feature: str, cost_limit: CostLimit, url: str, **body
    ) -> TimingCase:
        """Build a case that is timed once, because it is slow or a repetition does less work."""
        return self.build_case(feature, cost_limit, url, **body)._replace(is_repeatable=False)

    def build_job_case(self, feature: str, url: str, **body: object) -> TimingCase:
        self.send_request(url, **body)
        job_id = self.get_latest_job_id()

        def run() -> None:
            run_job(self.db, job_id)
            assert self.server.call_api("GET", f"/jobs/{job_id}")["status"] == "done"

        return TimingCase(
            feature, "job", *self.size, LINEAR, create_timer(run), is_repeatable=False
        )

    def get_latest_job_id(self) -> str:
        return self.db.fetch_scalar(sa.select(jobs.c.id).order_by(jobs.c.created_at.desc()))

    def add_design(self, design: Design) -> str:
        """Save `design` with an untrained network, as slow as a trained one, and return its id."""
        design_id = self.server.call_api("POST", "/designs", design.model_dump(mode="json"))["id"]
        self.add_network(design_id, design)
        return design_id

    def add_network(self, design_id: str, design: Design) -> None:
        weights = playprint.Training(design).result().to_bytes()
        self.execute_statement(
            trained_posteriors.insert().values(design_id=design_id, weights=weights)
        )

    def execute_statement(self, statement: sa.Executable) -> None:
        with self.db.write() as connection:
            connection.execute(statement)

    def open_study(self, **fields: object) -> tuple[str, str]:
        """Create and open a study, and return its id and enrolment link."""
        study = self.server.call_api("POST", "/studies", {"name": "Big", **fields})
        changes = {"state": "open", "recruitment": {"cap": 10**6}}
        self.server.call_api("PATCH", f"/studies/{study['id']}", changes)
        return study["id"], study["link"]

    def iter_bot_cases(self, study_id: str, bot_count: int) -> Iterator[TimingCase]:
        """Yield the job that runs `bot_count` bots, then relabel them as participants."""
        self.size = bot_count, "people"
        yield self.build_job_case(
            "simulated participants", f"/studies/{study_id}/bots", data={"count": bot_count}
        )
        self.execute_statement(participants.update().values(kind="participant"))
        while self.db.fetch_scalar(sa.select(sa.exists().where(moves.c.summary.is_(None)))):
            complete_pending_moves(self.db, set())

    def multiply_participants(self, study_id: str, factor: int) -> None:
        self.server.multiply_participants(study_id, factor)
        self.size = factor * self.size[0], "people"

    def build_latency_case(self, feature: str, url: str) -> TimingCase:
        """Build a case for the p95 move latency, in wall time, while `url` is polled nonstop."""

        def measure() -> float:
            design, count = sample_grid_design(8), CONCURRENT_PLAYER_COUNT
            scripts = [script[:15] for script in simulate_scripts(design, count, seed=0)]
            connectors = self.server.create_load_study(design, count, "never")[1]
            with ThreadPoolExecutor(1) as pool:
                future = pool.submit(
                    run_load, connectors, scripts, len(connectors), SECONDS_PER_MOVE
                )
                while not future.done():
                    self.send_request(url)
            return compute_percentile_ms(future.result().latencies, 95) / 1000

        return TimingCase(
            f"a move, beside {feature}", "wall", *self.size, MOVE_LATENCY, measure, False
        )


@contextmanager
def run_site() -> Iterator[Site]:
    with ExitStack() as stack:
        yield Site(stack.enter_context(run_playprint(has_worker=False)))
        with redirect_stdout(io.StringIO()):  # print the server log only after a failure
            stack.close()
