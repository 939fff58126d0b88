"""Small designs, and request and database helpers shared by the app tests."""

import csv
import io

import sqlalchemy as sa
from pwdlib import PasswordHash
from pwdlib.hashers.argon2 import Argon2Hasher

from playprint.designs import Adaptive, Design
from playprint.designs.presets import PRESETS, UNSCALED_MODEL
from playprint.designs.reference_designs import create_gamble
from playprint.environment.boards import Board
from playprint_app.composition import FEATURES, collect_job_types
from playprint_app.jobs.runner import JobRunner

PASSWORD = "correct horse battery"
FAST_HASHER = PasswordHash([Argon2Hasher(time_cost=1, memory_cost=64, parallelism=1)])

PATH = Design(
    name="Path",
    model=PRESETS["paper"].model,
    boards=(Board(moves=3, payoffs=((0.25, -3, 4.75),)),),
)
COINS = Design(
    name="Coins",
    model=UNSCALED_MODEL,
    boards=(
        Board(moves=2, payoffs=((3, (12, -9)), (1, -4))),
        Board(moves=2, payoffs=((-2, 7), ((6, -5), 2))),
    ),
)
POOL = Design(
    name="Pool",
    model=UNSCALED_MODEL,
    boards=tuple(create_gamble(0, gain, loss) for gain in (4, 15) for loss in (-2, -6, -14)),
    adaptive=Adaptive(rounds=3),
)
TINY_SEARCH = {"preset": "paper", "effort": "quick", "rows": 1, "cols": 3, "moves": 4}


def upload_design_file(client, content):
    return client.post("/designs/import", files={"file": ("design.json", content)})


def import_design(client, design):
    """Import `design`, and return the URL path of its page."""
    response = upload_design_file(client, design.to_json())
    assert response.status_code == 200, response.text
    return response.url.path


def start_playtest(client, design_url):
    """Start a playtest, and return its URL path."""
    return client.post(f"{design_url}/playtest").url.path


def post_move(client, play_url, sequence, action, **extra):
    form = {"sequence": sequence, "action": action, **extra}
    return client.post(play_url, data=form, headers={"X-Fragment": "true"})


def play_moves(client, play_url, actions):
    """Post `actions` in sequence, and return the last response."""
    for sequence, action in enumerate(actions, 1):
        response = post_move(client, play_url, sequence, action)
        assert response.status_code == 200, response.text
    return response


def read_csv(content):
    return list(csv.DictReader(io.StringIO(content.decode("utf-8-sig"))))


def read_rows(db, table):
    return db.fetch_rows(sa.select(table).order_by(*table.primary_key))


def run_job(db, job_id, features=FEATURES):
    runner = JobRunner(db, collect_job_types(features))
    while runner.advance(job_id):
        pass
