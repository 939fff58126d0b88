"""The oTree baseline: a live page that stores one row per move, under `prodserver` on SQLite.

For adaptive gambles or live feedback, it also updates each player's posterior in NumPy, from tables
that Playprint computes beforehand, and selects a gamble or returns the estimates. It does less
work than Playprint: it applies no rules, renders no HTML and never refines a posterior. Each player
is in a separate group, which is oTree's fastest configuration.
"""

import os
import signal
import socket
import sqlite3
import subprocess
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import aiohttp
import httpx2
import numpy as np
from benchmarks.harness import ensure_baseline_python
from benchmarks.study_load import HOST, Connector, MoveResponse, MoveSender
from tests.app.servers import wait_until

from playprint.designs import Design
from playprint.environment.boards import Move
from playprint.inference.weighted_samples import draw_prior_points
from playprint.mdp.choice_table import get_choice_table
from playprint.players.priors import get_prior

SELECTION_POINT_COUNT = 4096
VERSION = "6.0.15"

SETTINGS = """
SESSION_CONFIGS = [dict(name="game", app_sequence=["game"], num_demo_participants=1)]
SESSION_CONFIG_DEFAULTS = dict(real_world_currency_per_point=1, participation_fee=0)
LANGUAGE_CODE, REAL_WORLD_CURRENCY_CODE, USE_POINTS = "en", "GBP", True
SECRET_KEY, ADMIN_USERNAME = "benchmark", "admin"
"""
POSTERIOR = """
import numpy as np

with np.load("tables.npz") as tables:
    LOGS, TARGETS, VALUES = tables["logs"], tables["targets"], tables["values"]
ORDERS = VALUES.argsort(1)
BOARD_COUNT = len(LOGS) // 2
# A gamble's rows are 1 + action * BOARD_COUNT + its index.
FIRST_ACTION = np.exp(LOGS[1 : 1 + BOARD_COUNT]).T.copy()
log_weights, selected = {}, {}

def update_weights(player_id, row):
    logs = log_weights[player_id] = log_weights.get(player_id, 0) + LOGS[row]
    weights = np.exp(logs - logs.max())
    return weights / weights.sum()

def summarise(player_id, row):
    weights = update_weights(player_id, row)
    bounds = (order[weights[order].cumsum().searchsorted([0.05, 0.95])] for order in ORDERS)
    return [[float(v @ weights), *v[indices].tolist()] for v, indices in zip(VALUES, bounds)]

def select_gamble(player_id, row):
    boards = selected.setdefault(player_id, [0])
    weights = update_weights(player_id, 1 + (row - 1) // BOARD_COUNT * BOARD_COUNT + boards[-1])
    draws = weights.cumsum().searchsorted(np.arange(0.5, 256) / 256)
    probabilities, targets = FIRST_ACTION[draws], TARGETS[draws]
    mean = probabilities.mean(0)
    gains = (((targets - targets.mean(0)).T @ probabilities) ** 2).sum(0) / (mean * (1 - mean))
    gains[boards] = -1
    boards.append(int(gains.argmax()))
    return boards[-1] + 1
"""
APP = """
from otree.api import *
{respond}

class C(BaseConstants):
    NAME_IN_URL, PLAYERS_PER_GROUP, NUM_ROUNDS = "game", None, 1

class Subsession(BaseSubsession): pass
class Group(BaseGroup): pass
class Player(BasePlayer): pass

class MoveRow(ExtraModel):
    player = models.Link(Player)
{fields}

def creating_session(subsession):
    subsession.set_group_matrix([[player] for player in subsession.get_players()])

class BoardPage(Page):
    @staticmethod
    def live_method(player, data):
        row = data.pop("table_row")
        MoveRow.create(player=player, **data)
        return {{player.id_in_group: [data["sequence"], respond(player.id, row)]}}

def custom_export(players):
    columns = {columns}
    yield columns
    for move in MoveRow.values_dicts():
        yield [move[column] for column in columns]

page_sequence = [BoardPage]
"""
FIELDS = {int: "IntegerField", float: "FloatField", str: "StringField"}


class OTreeClient:
    def __init__(self, directory: Path, port: int, pid: int, design: Design | None) -> None:
        self.directory, self.port, self.pids = directory, port, (pid,)
        self.choice_table = design and get_choice_table(design)
        self.http = httpx2.Client(
            base_url=f"http://{HOST}:{port}", timeout=120, follow_redirects=True, trust_env=False
        )

    def create_connectors(self, count: int) -> list[Connector]:
        body = {"session_config_name": "game", "num_participants": count}
        session = self.http.post("/api/sessions", json=body).raise_for_status().json()["code"]
        participants = self.http.post(f"/api/get_session/{session}", json={}).json()["participants"]
        for participant in participants:
            self.http.get(f"/InitializeParticipant/{participant['code']}").raise_for_status()
        return [
            partial(self._connect, session, participant["code"]) for participant in participants
        ]

    @asynccontextmanager
    async def _connect(
        self, session_code: str, code: str, session: aiohttp.ClientSession
    ) -> AsyncIterator[MoveSender]:
        query = {"participant_code": code, "session_code": session_code}
        query |= {"page_name": "BoardPage", "page_index": 1}
        async with session.ws_connect(f"ws://{HOST}:{self.port}/live", params=query) as connection:

            async def send(sequence: int, move: Move) -> MoveResponse:
                message = {"sequence": sequence, **move._asdict(), "response_ms": 900}
                await connection.send_json(message | {"table_row": self.choice_table.get_row(move)})
                assert (await connection.receive_json())["live_method_payload"][0] == sequence
                return MoveResponse(sequence)

            yield send

    def count_stored_moves(self) -> int:
        with closing(sqlite3.connect(self.directory / "db.sqlite3")) as db:
            return db.execute("SELECT count(*) FROM game_moverow").fetchone()[0]

    def replace_moves(self, columns: Sequence[str], rows: Iterator[Sequence[object]]) -> None:
        names = ", ".join(f'"{name}"' for name in columns)
        with closing(sqlite3.connect(self.directory / "db.sqlite3")) as db, db:
            db.execute("DELETE FROM game_moverow")
            placeholders = ", ".join("?" * len(columns))
            db.executemany(f"INSERT INTO game_moverow ({names}) VALUES ({placeholders})", rows)


def _save_tables(design: Design, file: Path) -> None:
    prior = get_prior(design)
    points = draw_prior_points(design)[: SELECTION_POINT_COUNT if design.adaptive else None]
    logs = get_choice_table(design).compute_log_probabilities(prior.compute_traits(points))
    values = prior.compute_values(points)[:, prior.targets].T.contiguous()
    np.savez(file, logs=logs, targets=prior.compute_weighted_targets(points), values=values)


@contextmanager
def run_otree(
    columns: dict[str, type], design: Design | None = None, has_feedback: bool = False
) -> Iterator[OTreeClient]:
    """Serve a game whose table has `columns`. If `design` is adaptive, it must be of gambles."""
    with TemporaryDirectory() as name:
        respond = "respond = lambda player_id, row: None"
        if design and (design.adaptive or has_feedback):
            _save_tables(design, Path(name, "tables.npz"))
            function = "select_gamble" if design.adaptive else "summarise"
            respond = f"from posterior import {function} as respond"
        yield from _serve_game(Path(name), columns, respond, design)


def _serve_game(
    directory: Path, columns: dict[str, type], respond: str, design: Design | None
) -> Iterator[OTreeClient]:
    bin_directory = ensure_baseline_python("otree-numpy", f"otree=={VERSION}", "numpy").parent
    fields = "\n".join(f"    {name} = models.{FIELDS[kind]}()" for name, kind in columns.items())
    for path, content in {
        "settings.py": SETTINGS,
        "game/__init__.py": APP.format(fields=fields, columns=list(columns), respond=respond),
        "posterior.py": POSTERIOR,
        "game/BoardPage.html": "{{ block content }}{{ endblock }}",
        "_static/empty": "",
    }.items():
        (directory / path).parent.mkdir(parents=True, exist_ok=True)
        (directory / path).write_text(content)
    with socket.create_server((HOST, 0)) as probe:
        port = probe.getsockname()[1]
    with (directory / "serve.log").open("w") as log:
        process = subprocess.Popen(
            [bin_directory / "otree", "prodserver", f"{HOST}:{port}"],
            cwd=directory,
            env={
                "PATH": f"{bin_directory}:{os.defpath}",
                "OTREE_PRODUCTION": "1",
                "OMP_NUM_THREADS": "1",
            },
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    otree = OTreeClient(directory, port, process.pid, design)

    def is_up() -> bool:
        assert process.poll() is None, (directory / "serve.log").read_text()
        with suppress(httpx2.TransportError):
            return otree.http.get("/api/otree_version").is_success
        return False

    try:
        wait_until(is_up)
        yield otree
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
