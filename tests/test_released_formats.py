"""Files written by version 0.1.0 load unchanged, and the examples of its manual run.

tests/released/README.md describes the fixtures. These tests use only HTTP, the command line,
documented names and stored column names, so that a refactoring does not have to edit them.
"""

import csv
import io
import json
import lzma
import pkgutil
import re
import sqlite3
import zipfile
from contextlib import closing, contextmanager
from functools import partial
from hashlib import sha256
from html import unescape
from pathlib import Path

import httpx2
import pandas as pd
import pytest
from tests.app.forked_commands import fork_server, run_forked_command
from tests.app.servers import wait_until

import playprint
from playprint.evaluation.report import report

ROOT = Path(__file__).parents[1]
FIXTURES = ROOT / "tests" / "released"
MANIFEST = json.loads((FIXTURES / "manifest.json").read_text())
MANUAL = json.loads((FIXTURES / "manual.json").read_text())

ESTIMATE_COLUMN = re.compile(r".*_(mean|sd|low|high)")
# Posterior estimates are computed on export, and their rounding errors depend on the CPU.
ESTIMATE_TOLERANCE = 0.01


def read_released_export(name):
    with zipfile.ZipFile(FIXTURES / "exports.zip") as archive:
        return archive.read(name)


def extract_fixture(name, destination):
    destination.parent.mkdir(exist_ok=True)
    destination.write_bytes(lzma.decompress((FIXTURES / name).read_bytes()))
    return destination


def get_database_path(directory):
    return directory / "playprint-data" / "playprint.sqlite"


def execute_sql(database_path, statement):
    with closing(sqlite3.connect(database_path)) as connection, connection:
        return connection.execute(statement).fetchall()


@contextmanager
def start_server(directory, with_worker=False):
    """Serves the database in `directory`, with the idle timeout of active participants reset."""
    reset_timeout = "UPDATE participants SET seen_at = datetime('now') WHERE status = 'active'"
    execute_sql(get_database_path(directory), reset_timeout)
    with fork_server(directory, first_start=False, with_worker=with_worker) as server:
        yield server.url


@contextmanager
def open_client(url, account=None):
    """An HTTP client that is signed in as `account`, or anonymous."""
    with httpx2.Client(base_url=url, follow_redirects=True, timeout=120, trust_env=False) as client:
        if account:
            form = {"email": f"{account}@example.org", "password": MANIFEST["password"]}
            client.post("/sign-in", data=form).raise_for_status()
        if account == "owner":
            client.headers["Authorization"] = f"Bearer {MANIFEST['api_token']}"
        yield client


def parse_columns(content):
    header, *rows = csv.reader(io.StringIO(content.decode("utf-8-sig")))
    assert rows
    return dict(zip(header, zip(*rows, strict=True), strict=True))


def assert_tables_equal(actual_csv, expected_csv, ignored_columns=()):
    """Every released column is present, in its order and with its values. New ones may be added."""
    actual, expected = parse_columns(actual_csv), parse_columns(expected_csv)
    assert [column for column in actual if column in expected] == list(expected)
    for column, expected_values in expected.items():
        if ESTIMATE_COLUMN.fullmatch(column):
            actual_numbers = [float(value or "nan") for value in actual[column]]
            expected_numbers = [float(value or "nan") for value in expected_values]
            assert actual_numbers == pytest.approx(
                expected_numbers, abs=ESTIMATE_TOLERANCE, nan_ok=True
            ), column
        elif column not in ignored_columns:
            assert actual[column] == expected_values, column


def assert_datasets_equal(actual_zip, expected_zip):
    actual, expected = (zipfile.Path(io.BytesIO(data)) for data in (actual_zip, expected_zip))
    assert set(expected.root.namelist()) <= set(actual.root.namelist())
    for table in expected.glob("data/*.csv"):
        assert_tables_equal((actual / table.at).read_bytes(), table.read_bytes())
    for design in expected.glob("materials/design-*.json"):
        assert json.loads((actual / design.at).read_bytes()) == json.loads(design.read_bytes())


def assert_export_unchanged(client, name):
    actual = client.get(MANIFEST["exports"][name]).raise_for_status().content
    expected = read_released_export(name)
    if name.endswith(".zip"):
        assert_datasets_equal(actual, expected)
    elif name.endswith(".json"):
        assert json.loads(actual) == json.loads(expected)
    elif name.endswith("bonuses.csv"):  # has no header
        assert actual == expected
    else:
        assert_tables_equal(actual, expected)


@pytest.fixture(scope="module")
def server_url(tmp_path_factory):
    """A server on the released database, for tests that do not write."""
    directory = tmp_path_factory.mktemp("released")
    extract_fixture("database.sqlite.xz", get_database_path(directory))
    with start_server(directory) as url:
        yield url


@pytest.fixture(scope="module")
def owner_client(server_url):
    with open_client(server_url, "owner") as client:
        yield client


@pytest.mark.parametrize("name", MANIFEST["exports"])
def test_export_equals_released_export(owner_client, name):
    assert_export_unchanged(owner_client, name)


def test_registered_protocol_matches_hash_and_study(owner_client):
    url, digest = f"{MANIFEST['shared_study']}/protocol", MANIFEST["protocol_hash"]
    assert sha256(owner_client.get(f"{url}/{digest}.json").content).hexdigest() == digest
    # The changelog announces this departure. Nothing else may differ.
    page = owner_client.get(url).text
    departures = re.findall(
        r"<li>(.*?)</li>", page.partition("Departs from the protocol")[2].partition("</ul>")[0]
    )
    assert list(map(unescape, departures)) == ["The population model's priors have changed."]


def test_finished_analysis_shows_stored_contrast(owner_client):
    difference = parse_columns(read_released_export("results/contrasts.csv"))["difference"][0]
    page = owner_client.get(MANIFEST["results"]).raise_for_status().text
    assert f"{float(difference):.2f}" in page
    assert "14 participants" in page


@pytest.mark.parametrize(
    ("account", "shared_status", "private_status"),
    [("owner", 200, 200), ("colleague", 200, 404), ("outsider", 404, 404)],
)
def test_shared_study_keeps_permissions(server_url, account, shared_status, private_status):
    expected = dict.fromkeys(["shared_study", "shared_design", "results"], shared_status)
    expected |= dict.fromkeys(["private_study", "private_design"], private_status)
    with open_client(server_url, account) as client:
        assert {name: client.get(MANIFEST[name]).status_code for name in expected} == expected


def test_participants_continue_game_and_negotiation(tmp_path):
    """Replays the forms with which both participants finished on the released version."""
    extract_fixture("database.sqlite.xz", get_database_path(tmp_path))
    with start_server(tmp_path) as url, open_client(url) as client:
        for participant in MANIFEST["participants"].values():
            page = client.get(participant["url"])
            for path, form in participant["requests"]:
                assert f'action="{path}"' in page.text
                assert f'name="sequence" value="{form["sequence"]}"' in page.text
                page = client.post(path, data=form).raise_for_status()
            assert participant["bonus"] in page.text
        with open_client(url, "owner") as owner:
            for name in ("moves-game.csv", "offers.csv"):
                actual = owner.get(f"{MANIFEST['private_study']}/tables/{name}").content
                expected = read_released_export(f"continued/{name}")
                assert_tables_equal(actual, expected, ignored_columns=["time"])


def test_search_restores_released_checkpoint(tmp_path):
    database_path = extract_fixture("database.sqlite.xz", tmp_path / "database.sqlite")
    query = "SELECT params, checkpoint FROM jobs WHERE status = 'running'"
    ((params, checkpoint),) = execute_sql(database_path, query)
    search = playprint.start_search(playprint.DesignRequest.model_validate_json(params))
    search.restore(checkpoint)
    assert search.progress == pytest.approx(MANIFEST["job"]["progress"])


def test_worker_finishes_interrupted_job(tmp_path):
    extract_fixture("database.sqlite.xz", get_database_path(tmp_path))
    with start_server(tmp_path, with_worker=True) as url, open_client(url, "owner") as client:

        def get_finished_job():
            job = client.get(f"/api/v1/jobs/{MANIFEST['job']['id']}").json()
            assert job["progress"] >= MANIFEST["job"]["progress"]
            return None if job["status"] in ("queued", "running") else job

        job = wait_until(get_finished_job, 600)
        assert (job["status"], job["error"]) == ("done", None)
        design = playprint.Design.from_json(client.get(f"/api/v1{job['result_url']}").text)
    assert (design.name, [board.moves for board in design.boards]) == ("Interrupted", [4])


def test_restore_loads_released_backup(tmp_path):
    run_forked_command(
        tmp_path, "restore", extract_fixture("backup.sqlite.xz", tmp_path / "backup.sqlite")
    )
    with start_server(tmp_path) as url, open_client(url, "owner") as client:
        for name in MANIFEST["exports"]:
            assert_export_unchanged(client, name)
        job = client.get(f"/api/v1/jobs/{MANIFEST['job']['id']}").json()
        assert job["progress"] == MANIFEST["job"]["progress"]
        with open_client(url, "colleague") as colleague:
            assert colleague.get(MANIFEST["shared_design"]).status_code == 200


def test_design_file_keeps_fingerprint_and_content():
    design = playprint.Design.load(FIXTURES / "design.json")
    assert design.fingerprint == MANIFEST["fingerprint"]
    assert json.loads(design.to_json()) == json.loads((FIXTURES / "design.json").read_text())


def test_infer_with_released_weights_gives_released_estimates(tmp_path):
    (tmp_path / "moves.csv").write_bytes(read_released_export("pilot/moves.csv"))
    design_path = FIXTURES / "design.json"
    run_forked_command(
        tmp_path, "infer", design_path, "moves.csv", "--trained", "--out", "traits.csv"
    )
    expected = read_released_export("cli/traits.csv")
    assert "trained_loss_aversion_mean" in parse_columns(expected)
    assert_tables_equal((tmp_path / "traits.csv").read_bytes(), expected)


@pytest.fixture
def run_examples(tmp_path, monkeypatch):
    """Runs a released page's Python blocks beside their input files, and returns the globals."""
    monkeypatch.chdir(tmp_path)
    Path("design.json").write_bytes((FIXTURES / "design.json").read_bytes())
    for name in ("moves.csv", "participants.csv"):
        Path(name).write_bytes(read_released_export(f"pilot/{name}"))

    def run_page(page, url=""):
        namespace = {}
        exec("\n".join(MANUAL["examples"][page]).replace("http://127.0.0.1:8000", url), namespace)
        return namespace

    return run_page


def test_released_python_example_runs(run_examples, capsys):
    assert len(run_examples("python.md")["traits"]) == 10
    assert capsys.readouterr().out.endswith("\n2\n")


def test_released_designing_example_runs(run_examples):
    namespace = run_examples("designing.md")
    assert len(namespace["traits"]) == 20
    assert namespace["design"] == playprint.Design.load("path.json")


def test_released_acba_example_runs(run_examples):
    run_examples("acba.md")
    assert len(pd.read_csv("results/programs.csv")) == 6


def test_released_population_examples_run(run_examples):
    fractions = run_examples("population.md")["shares"]
    assert fractions["control"].median() < 0.5 < fractions["stress"].median()


@pytest.mark.usefixtures("stored_comparison")
def test_released_report_examples_run(run_examples, monkeypatch):
    monkeypatch.setattr("playprint.evaluation.report.report", partial(report, players=200))
    plan = run_examples("reports.md")["answer"]
    assert plan.participants > plan.if_measured_perfectly
    assert Path("recovery.pdf").read_bytes().startswith(b"%PDF")


def test_released_api_example_runs(run_examples, server_url, monkeypatch):
    monkeypatch.setenv("PLAYPRINT_TOKEN", MANIFEST["api_token"])
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    assert len(run_examples("api.md", server_url)["people"]) == 14


def find_documented_names():
    """Dotted names and import statements in the current README and docs."""
    names = set()
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        text = page.read_text()
        names.update(re.findall(r"(?<![\w/])playprint(?:\.(?!sqlite|player_models)\w+)+", text))
        for module, imported in re.findall(r"from (playprint[\w.]*) import ([\w, ]+)", text):
            names.update(f"{module}.{name}" for name in imported.split(", "))
    return names


@pytest.mark.parametrize("name", sorted({*MANUAL["names"], *find_documented_names()}))
def test_documented_name_is_importable(name):
    pkgutil.resolve_name(name)
