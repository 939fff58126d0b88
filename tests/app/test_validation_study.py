"""Parallel forms in a study, and the validation study from its template to its download."""

import io
from collections import Counter
from zipfile import ZipFile

import pytest
from tests.app.form_helpers import press_button
from tests.app.helpers import PATH, import_design, read_csv, read_rows, run_job
from tests.app.lifecycle_helpers import get_text
from tests.app.results_helpers import GAMBLE_DESIGN, MODEL
from tests.app.session_helpers import FOLLOW_UP, RETEST
from tests.app.study_helpers import StudyClient, sqlite_only
from typer.testing import CliRunner

from playprint import Board, Design
from playprint.population.validation import Validation
from playprint.search import parallel_forms
from playprint_app.analyses.validation.service import MAX_RESPONSE_MS
from playprint_app.cli import app as commands
from playprint_app.db.database import generate_token
from playprint_app.jobs.tables import job_files, jobs
from playprint_app.play.tables import moves
from playprint_app.studies.participation.bots import run_bot
from playprint_app.studies.repository import find_study
from playprint_app.studies.tables import participants, studies

GAME = Design(
    name="Steps",
    model=MODEL,
    boards=[Board(moves=2, payoffs=((0, (20, -loss), (15, -loss)),)) for loss in (6, 9, 13, 18)],
)


@pytest.fixture(autouse=True)
def shorten_form_search(monkeypatch):
    monkeypatch.setattr(parallel_forms, "SWEEP_COUNT", 1)
    monkeypatch.setattr(parallel_forms, "MAX_SIMULATED_PLAYERS", 64)


def finish_forms_job(db, owner, page):
    """Run the job that `page` shows, if any, and return the page of its result."""
    if not page.url.path.startswith("/jobs/"):
        return page
    run_job(db, job_id := page.url.path.removeprefix("/jobs/"))
    job = db.fetch_row(jobs.select().filter_by(id=job_id))
    assert job.status == "done", job.error
    return owner.get(job.result_url)


def create_validation_study(db, owner, game=GAME, gambles=GAMBLE_DESIGN, **form):
    ids = {
        n: import_design(owner, d).split("/")[-1] for n, d in [("game", game), ("gambles", gambles)]
    }
    page = press_button(owner, owner.get("/studies"), "Create a validation study", **ids, **form)
    page = finish_forms_job(db, owner, page)
    return page, find_study(db, studies.c.id == page.url.path.split("/")[-1])


@sqlite_only
def test_forms_alternate_across_sessions_and_balance_within_conditions(db, owner):
    steps = [{"kind": "game", "shuffle_boards": True}, FOLLOW_UP, RETEST]
    lab = StudyClient(owner, steps, GAMBLE_DESIGN, conditions=["a", "b"])
    page = press_button(owner, owner.get(lab.url), "Use parallel forms")
    assert press_button(owner, owner.get(lab.url), "Use parallel forms").url == page.url
    page = finish_forms_job(db, owner, page)
    assert "Bets, 2 forms" in page.text
    assert "Use parallel forms" not in page.text
    for _ in range(8):
        run_bot(db, lab.load(db), generate_token())
    rows = lab.download_table("participants", simulated=True)
    orders = Counter(
        (r["condition"], r["game_parallel_form"], r["retest_parallel_form"]) for r in rows
    )
    assert orders == {(arm, *order): 2 for arm in "ab" for order in ("12", "21")}
    for row in rows:
        boards = f"{row['game_board_order']} {row['retest_board_order']}".split()
        assert sorted(map(int, boards)) == list(range(1, 21))
    assert "2 parallel forms of 10 each" in owner.get(f"{lab.url}/protocol/ethics").text


def test_validation_study_runs_to_download_and_withdrawal_erases_it(db, owner, monkeypatch):
    # The results of fits that do not converge. The engine's tests run the real ones.
    monkeypatch.setattr(
        Validation, "_estimate_stability", lambda _: {"stability": {}, "change": {}}
    )
    monkeypatch.setattr(
        Validation, "_estimate_agreement", lambda _: {"correlations": {}, "noise": {}}
    )
    page, study = create_validation_study(db, owner)
    url = f"/studies/{study.id}/validation"
    assert url in page.text
    assert owner.post(f"/studies/{study.id}/state", data={"state": "open"}).status_code == 200
    assert "needs 10 people" in press_button(owner, owner.get(url), "Analyse").text
    for _ in range(12):
        run_bot(db, study, generate_token())
    rows = read_rows(db, participants)
    orders = Counter((tuple(row.step_order[-4:-1]), row.form_offset) for row in rows)
    assert sorted(orders.values()) == [2] * 6
    with db.write() as connection:
        connection.execute(participants.update().values(kind="participant"))
        connection.execute(participants.update().filter_by(id=1).values(exclusion_reason="Pilot"))
        connection.execute(moves.update().values(response_ms=3000))
        connection.execute(moves.update().filter_by(sequence=1).values(response_ms=10**7))

    press_button(owner, owner.get(url), "Analyse")
    run_job(db, db.fetch_row(jobs.select().filter_by(kind="validation")).id)
    text = get_text(owner.get(url))
    assert "The analysis has 11 participants. It omits 1 whom we excluded." in text
    assert "A minute of the game tells" in text
    assert "did not converge" in text
    archive = ZipFile(io.BytesIO(owner.get(f"{url}.zip").content))
    table = {(r["measure"], r["task"]): r for r in read_csv(archive.read("validation.csv"))}
    for task, move_count in (("game", 8), ("gambles", 10)):
        minutes = (MAX_RESPONSE_MS + 3000 * (move_count - 1)) / 60_000
        assert float(table["minutes", task]["estimate"]) == pytest.approx(minutes)
        rate = float(table["bits", task]["estimate"]) / minutes
        assert float(table["bits_per_minute", task]["estimate"]) == pytest.approx(rate)
    assert len(read_csv(archive.read("plays.csv"))) == 33

    owner.post(f"/part/{rows[3].token}/withdraw")
    assert "A participant withdrew" in owner.get(url).text
    assert read_rows(db, job_files) == []


@sqlite_only
def test_template_can_delay_retest_and_rejects_incomparable_tasks(db, owner):
    _, study = create_validation_study(db, owner, days="14")
    games = [
        [[step.name for step in steps if step.game] for steps in study.protocol.split_sessions(arm)]
        for arm in study.protocol.arms
    ]
    assert games == [[["gambles", "test"], ["retest"]], [["test", "gambles"], ["retest"]]]
    assert "is not a set of gambles" in create_validation_study(db, owner, gambles=GAME)[0].text
    assert "assumes endless play" in create_validation_study(db, owner, game=PATH)[0].text


def test_commands_create_and_score_forms(tmp_path):
    GAMBLE_DESIGN.save(source := tmp_path / "design.json")
    output_file, runner = tmp_path / "forms.json", CliRunner()
    assert runner.invoke(commands, ["forms", str(source), "--out", str(output_file)]).exit_code == 0
    result = runner.invoke(commands, ["evaluate", str(output_file), "--players", "40"])
    assert "Form 2: Loss aversion" in result.output
