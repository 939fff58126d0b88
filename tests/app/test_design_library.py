"""The library on a server, and the comparison of a design with gambles."""

import html

from tests.app.helpers import PATH, import_design, read_rows, run_job
from tests.app.study_helpers import sqlite_only

from playprint.designs.library import LIBRARY_KEYS, get_library_id
from playprint.evaluation import comparison
from playprint_app.designs.repository import find_comparison, get_trained_posterior
from playprint_app.designs.service import seed_library
from playprint_app.designs.tables import designs
from playprint_app.jobs.tables import jobs


def test_seeding_is_idempotent_and_archives_superseded_designs(db, owner):
    row = {"id": "lanes-00000000", "name": "Earlier lanes", "content": PATH.to_json()}
    db.execute_write(designs.insert().values(row))
    seed_library(db)
    seed_library(db)
    expected = dict.fromkeys(map(get_library_id, LIBRARY_KEYS), False) | {row["id"]: True}
    assert {design.id: design.is_archived for design in read_rows(db, designs)} == expected
    assert "Earlier lanes" not in owner.get("/").text
    assert "Earlier lanes" in owner.get("/?archived=true").text
    assert owner.post(f"/designs/{row['id']}/playtest").status_code == 200


@sqlite_only
def test_designed_games_are_ready_without_jobs(db, owner):
    seed_library(db)
    design_ids = [get_library_id(key) for key in ("lanes", "adaptive-lanes", "gambles")]
    assert not [job for job in read_rows(db, jobs) if job.subject in design_ids]
    for design_id in design_ids:
        page = owner.get(f"/designs/{design_id}").text
        assert "Loss aversion at ±10 points" in page
        assert "Median 0.56, log SD 0.37" in page
        assert get_trained_posterior(db, design_id)


@sqlite_only
def test_design_stored_without_comparison_gets_one_on_request(db, owner, monkeypatch):
    monkeypatch.setattr(comparison, "FIXED_PLAYER_COUNT", 100)
    url = import_design(owner, PATH)
    assert "Not simulated yet" in owner.get(url).text
    db.execute_write(jobs.delete().filter_by(kind="gamble_comparison"))
    assert "Simulate it, and compare with gambles" in owner.get(url).text
    owner.post(f"{url}/prepare")
    run_job(db, next(job.id for job in read_rows(db, jobs) if job.kind == "gamble_comparison"))
    page, result = html.unescape(owner.get(url).text), find_comparison(db, url.split("/")[-1])
    assert f'<p class="figure">{result.design.retest.mean.value:.2f}</p>' in page.replace("−", "-")
    assert f"same length reach {result.gambles.retest.mean.value:.2f}" in page
    assert "3 optimised gambles" in page
    assert "Space Adventure Task" in page
