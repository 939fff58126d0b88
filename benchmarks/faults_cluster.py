"""Web and worker processes on loopback, with a private database, for fault injection."""

import multiprocessing
import os
import re
import subprocess
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx2
import sqlalchemy as sa
import torch
from tests.app.helpers import PASSWORD, PATH
from tests.app.servers import wait_until
from tests.postgres import Postgres

from playprint.core import caches
from playprint_app.accounts.service import invite_user
from playprint_app.composition import FEATURES
from playprint_app.db.database import generate_id
from playprint_app.db.migrations import open_database
from playprint_app.designs.search_job import SEARCH_JOB
from playprint_app.jobs.files import store_files
from playprint_app.jobs.service import start_job
from playprint_app.jobs.tables import ACTIVE_STATUSES, job_files, jobs
from playprint_app.runtime import server, worker
from playprint_app.runtime.settings import Settings
from playprint_app.runtime.wiring import Feature

SMALL_DISK_BYTES = 128 * 2**20

# With all modules preloaded, a killed process restarts within a second.
multiprocessing.set_forkserver_preload([__name__])
for feature in FEATURES:
    feature.routers()


def _save_design_file(connection, job, design):
    store_files(connection, job.id, {generate_id(): design.to_json().encode()})
    return "/"


# A design search that stores one file per save, so saves can be counted, and queues no training.
COUNTED_SEARCH = replace(SEARCH_JOB, name="counted search", save_result=_save_design_file)


def _run_worker(settings):
    worker.run_standalone_worker(
        settings, (*FEATURES, Feature(job_types=lambda: (COUNTED_SEARCH,)))
    )


@caches.cache_shared_tensor
def _allocate_megabyte(design, number):
    return torch.ones(250_000)


def serve_with_full_cache(settings):
    """Fill the tensor cache, as on a long-running server, and then serve."""
    for number in range(caches.MAX_BYTES // 10**6):
        _allocate_megabyte(PATH, number)
    server.run_server(settings)


def _run_node(command, settings, log):
    output = os.open(log, os.O_WRONLY | os.O_APPEND)
    for stream in (1, 2):
        os.dup2(output, stream)
    worker.NICENESS = 0  # each worker simulates a separate machine
    command(settings)


class ProcessNode:
    def __init__(self, command, settings, log, method):
        self.command, self.settings, self.log, self.method = command, settings, log, method
        self.start()

    def start(self):
        self.log.write_text("")
        context = multiprocessing.get_context(self.method)
        self.process = context.Process(
            target=_run_node, args=(self.command, self.settings, self.log)
        )
        self.process.start()

    def kill(self):
        self.log.write_text("")
        self.process.kill()
        self.process.join()

    @property
    def url(self):
        match = re.search(r"running at (\S+)\n", self.log.read_text())
        return match and match[1]

    def read_peak_megabytes(self):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.search(r"VmHWM:\s+(\d+)", status)[1]) * 1024 / 1e6


class Cluster:
    def __init__(self, stack, dialect, web_count, small_disk, method, serve):
        self.stack, self.method = stack, method
        self.disk, self.logs = self._create_directory(), self._create_directory()
        if small_disk:
            mount = ["mount", "-t", "tmpfs", "-o", f"size={SMALL_DISK_BYTES}", "tmpfs", self.disk]
            subprocess.run(mount, check=True)
            stack.callback(subprocess.run, ["umount", "--lazy", self.disk])
        self.postgres, url = None, f"sqlite:///{self.disk}/playprint.sqlite"
        if dialect == "postgresql":
            self.postgres = Postgres(self.disk)
            stack.callback(self.postgres.kill)
            url = self.postgres.get_url()
        self.settings = Settings(
            host="127.0.0.1",
            port=0,
            data_dir=self._create_directory(),
            database_url=url,
            worker=False,
        )
        self.db = stack.enter_context(closing(open_database(self.settings)))
        self.web_nodes = [self._add_node(serve, self.settings) for _ in range(web_count)]
        wait_until(lambda: all(web.url for web in self.web_nodes))
        client = httpx2.Client(
            base_url=self.web_nodes[0].url, follow_redirects=True, timeout=60, trust_env=False
        )
        self.owner = stack.enter_context(client)
        with self.db.write() as connection:
            token = invite_user(connection)
        self.owner.post(f"/join/{token}", data={"email": "lab@example.org", "password": PASSWORD})

    def _create_directory(self):
        return Path(self.stack.enter_context(TemporaryDirectory(prefix="playprint-")))

    def _add_node(self, command, settings):
        node = ProcessNode(command, settings, self.logs / generate_id(), self.method)
        self.stack.callback(node.kill)
        return node

    def fill_disk(self):
        with suppress(OSError):
            (self.disk / "filler").write_bytes(bytes(SMALL_DISK_BYTES))

    def release_disk(self):
        (self.disk / "filler").unlink()
        if self.postgres:
            self.postgres.start()  # PostgreSQL shuts down if a WAL write fails

    def add_worker(self):
        """Start a worker with a separate data directory. Skip scoring and training for speed."""
        with self.db.write() as connection:
            connection.execute(
                jobs.update().where(jobs.c.kind != COUNTED_SEARCH.name).values(status="done")
            )
        worker_settings = self.settings.model_copy(update={"data_dir": self._create_directory()})
        return self._add_node(_run_worker, worker_settings)

    def start_searches(self, count, effort="quick"):
        params = {"preset": "paper", "effort": effort, "rows": 2, "cols": 3, "moves": 4}
        with self.db.write() as connection:
            for _ in range(count):
                start_job(connection, COUNTED_SEARCH, 1, "Search", params)

    def count_unfinished(self):
        condition = (jobs.c.kind == COUNTED_SEARCH.name) & jobs.c.status.in_(ACTIVE_STATUSES)
        return self.db.fetch_scalar(sa.select(sa.func.count()).where(condition))

    def wait_for_outcomes(self):
        """Wait for all searches to end, and return the status and save count of each."""
        wait_until(lambda: not self.count_unfinished())
        saves = sa.select(sa.func.count()).where(job_files.c.job_id == jobs.c.id)
        query = sa.select(jobs.c.status, saves.scalar_subquery())
        return list(map(tuple, self.db.fetch_rows(query.where(jobs.c.kind == COUNTED_SEARCH.name))))


@contextmanager
def run_cluster(
    dialect, web_count=1, small_disk=False, method="forkserver", serve=server.run_server
):
    with ExitStack() as stack:
        yield Cluster(stack, dialect, web_count, small_disk, method, serve)
