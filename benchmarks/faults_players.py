"""Simulated participants that retry failed requests, as the page's script does."""

import random
import re
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import cycle
from threading import Event
from urllib.parse import urlsplit

import httpx2
import sqlalchemy as sa
from tests.app.servers import wait_until

from playprint_app.db.database import generate_id
from playprint_app.play.tables import moves
from playprint_app.studies.tables import participants, step_plays

RETRY_TIMEOUT_SECONDS = 120


class PlayerPool:
    def __init__(self, lab, web_nodes):
        self.enrolment_path, self.web_nodes = urlsplit(lab.link).path, cycle(web_nodes)
        self.client = httpx2.Client(timeout=60, trust_env=False)
        self.acknowledged, self.error_responses, self.interrupted_requests = [], [], []

    def send(self, method, path, **options):
        deadline = time.monotonic() + RETRY_TIMEOUT_SECONDS
        while time.monotonic() < deadline:
            try:
                if url := next(self.web_nodes).url:
                    response = self.client.request(method, url + path, **options)
                    if response.status_code < 400:
                        return response
                    self.error_responses.append((response.status_code, response.text))
            except httpx2.ConnectError:
                pass
            except httpx2.TransportError:
                self.interrupted_requests.append(path)
            time.sleep(0.1)
        raise TimeoutError(f"{method} {path} did not succeed within {RETRY_TIMEOUT_SECONDS} s")

    def enrol_participant(self):
        page = self.send("POST", self.enrolment_path, data={"ticket": generate_id()}).headers[
            "location"
        ]
        return page.rpartition("/")[2]

    def play(self, token, seed=None, pause=0.0):
        rng, page = random.Random(seed), self.send("GET", f"/part/{token}").text
        while "data-finished" not in page:
            sequence = int(re.search(r'name="sequence" value="(\d+)"', page)[1])
            action = rng.choice(re.findall(r'name="action" value="(\w+)"[^>]* data-say', page))
            form = {"sequence": sequence, "action": action}
            response = self.send(
                "POST", f"/part/{token}/0/move", data=form, headers={"X-Fragment": "true"}
            )
            self.acknowledged.append((token, sequence, action))
            page = response.text
            time.sleep(pause)

    @contextmanager
    def play_in_background(self, concurrency=8):
        stop = Event()

        def play_until_stopped():
            while not stop.is_set():
                self.play(self.enrol_participant(), pause=0.1)

        with ThreadPoolExecutor(concurrency) as pool:
            futures = [pool.submit(play_until_stopped) for _ in range(concurrency)]
            try:
                yield
            finally:
                stop.set()
            for future in futures:
                future.result()

    def wait_for_moves(self, count):
        target_count = len(self.acknowledged) + count
        wait_until(lambda: len(self.acknowledged) >= target_count)

    def count_lost_and_duplicated(self, db):
        acknowledged = Counter(self.acknowledged)
        stored = Counter(map(tuple, db.fetch_rows(select_stored_moves("sequence", "action"))))
        return (acknowledged - stored).total(), (stored - acknowledged).total()


def select_stored_moves(*columns):
    return (
        sa.select(participants.c.token, *moves.c[columns])
        .join_from(participants, step_plays)
        .join(moves, moves.c.play_id == step_plays.c.play_id)
        .order_by(moves.c.play_id, moves.c.sequence)
    )
