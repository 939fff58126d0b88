import html
import io
import zipfile

import pytest
from tests.app.helpers import COINS, PATH, POOL, import_design, read_rows, run_job
from tests.app.study_helpers import sqlite_only

from playprint.designs.requests import DesignRequest
from playprint.evaluation.planner import Question, plan
from playprint.evaluation.report import Report
from playprint.plots.reports import FIGURES
from playprint_app.designs import report_job
from playprint_app.designs.report_summary import are_comparable
from playprint_app.designs.service import seed_library
from playprint_app.jobs.tables import jobs

PLANNER_QUERY = {"trait": "gain_curvature", "gain_curvature.mean": 1, "gain_curvature.sd": 0.2}


@pytest.fixture(autouse=True)
def reduce_player_count(monkeypatch):
    monkeypatch.setattr(report_job, "DEFAULT_PLAYER_COUNT", 100)


def list_report_jobs(db):
    return sorted(
        (job for job in read_rows(db, jobs) if job.kind == "report"), key=lambda j: j.created_at
    )


@sqlite_only
def test_report_is_generated_once_with_figures_in_three_formats(db, owner, outsider):
    url = f"{import_design(owner, PATH)}/report"
    assert "Make the report" in owner.get(url).text
    assert "Waiting for a worker" in owner.post(url).text
    owner.post(url)
    (job,) = list_report_jobs(db)
    run_job(db, job.id)

    page, files = owner.get(url).text, f"/jobs/{job.id}/files"
    report = Report.model_validate_json(owner.get(f"{files}/report.json").content)
    assert report.fingerprint == PATH.fingerprint
    assert f"<strong>{1 - report.recovery.unexplained.value:.0%}</strong>" in page
    for name in FIGURES:
        for extension, signature in {"svg": b"<?xml", "pdf": b"%PDF", "png": b"\x89PNG"}.items():
            assert f'href="{files}/{name}.{extension}"' in page
            assert owner.get(f"{files}/{name}.{extension}").content.startswith(signature)
    assert len(zipfile.ZipFile(io.BytesIO(owner.get(f"{files}.zip").content)).namelist()) == 25
    assert outsider.get(f"{files}/recovery.svg").status_code == 404


@pytest.mark.usefixtures("stored_comparison")
@sqlite_only
def test_comparison_preserves_order_and_reuses_reports(db, owner, monkeypatch):
    monkeypatch.setattr(report_job, "FIGURES", {})
    ids = [import_design(owner, design).split("/")[-1] for design in (COINS, PATH)]
    url = owner.post("/designs/compare", data={"design": ids}).url
    run_job(db, list_report_jobs(db)[0].id)
    page = owner.get(url).text
    expected_fractions = [
        f"{1 - report_job.get_report(db, key).recovery.unexplained.value:.0%}" for key in ids
    ]
    assert (
        "".join(f"<td><strong>{fraction}</strong></td>" for fraction in expected_fractions) in page
    )
    assert "not like for like" in page

    monkeypatch.delattr(report_job, "Reporting")
    owner.post(f"/designs/{ids[1]}/report")
    run_job(db, list_report_jobs(db)[1].id)
    assert "In short" in owner.get(f"/designs/{ids[1]}/report").text


def test_fixed_and_adaptive_designs_of_one_preset_are_comparable():
    fixed = DesignRequest(boards=3).create_design(POOL.boards)
    adaptive = DesignRequest(boards=3, adaptive=True, emphasis={"loss_aversion": 2}).create_design(
        POOL.boards
    )
    other_targets = DesignRequest(targets=["noise"]).create_design(POOL.boards)
    assert are_comparable([fixed, adaptive])
    assert not are_comparable([fixed, adaptive, other_targets])


@sqlite_only
def test_design_page_shows_method_and_objective(owner):
    request = DesignRequest(preset="paper", method="variational")
    page = html.unescape(owner.get(import_design(owner, request.create_design(PATH.boards))).text)
    assert "<td>Variational (the paper's)</td>" in page
    assert "<td>Most information</td>" in page
    foreign = PATH.model_copy(update={"provenance": {"request": {"method": "by hand"}}})
    assert "How it was designed" not in owner.get(import_design(owner, foreign)).text


def test_comparison_requires_two_visible_designs(db, owner, outsider):
    seed_library(db)
    private = import_design(owner, PATH).split("/")[-1]
    assert "Tick 2 to 6" in owner.post("/designs/compare", data={"design": [private] * 2}).text
    both = {"design": [private, "hand-made-path"]}
    assert outsider.post("/designs/compare", data=both).status_code == 404
    assert outsider.get("/designs/compare", params=both).status_code == 404
    assert private not in outsider.get("/designs/compare").text
    assert list_report_jobs(db) == []


def test_cancelled_report_can_be_restarted(db, owner):
    url = f"{import_design(owner, PATH)}/report"
    owner.post(url)
    owner.post(f"/jobs/{list_report_jobs(db)[0].id}/cancel")
    assert "Make the report" in owner.get(url).text
    owner.post(url)
    assert [job.status for job in list_report_jobs(db)] == ["cancelled", "queued"]


@sqlite_only
@pytest.mark.parametrize("effect", ["difference", "correlation"])
def test_planner_page_matches_engine_result(owner, effect):
    sizes = {"difference": 0.15, "correlation": 0.4}
    query = PLANNER_QUERY | sizes | {"effect": effect, "power": 0.9}
    page = owner.get(f"{import_design(owner, PATH)}/planner", params=query).text
    population = {"gain_curvature": {"mean": 1, "sd": 0.2}}
    question = Question(
        trait="gain_curvature", population=population, power=0.9, **{effect: sizes[effect]}
    )
    answer = plan(PATH, question)
    assert f'"figure">{answer.participants:,}<' in page
    assert f"Retest reliability: {answer.retest:.2f}" in page


@sqlite_only
def test_planner_reports_invalid_field_and_keeps_input(owner):
    url = f"{import_design(owner, PATH)}/planner"
    for query, cause in (
        ({"difference": ""}, "Give the difference"),
        ({"gain_curvature.sd": ""}, "Gain curvature: give both its mean and its standard dev"),
        ({"gain_curvature.sd": -1}, "Gain curvature, standard deviation: enter a number above 0"),
        ({"gain_curvature.mean": 9}, "does not fit in this design's range"),
        ({"alpha": 5}, "Significance level: "),
    ):
        response = owner.get(
            url, params=PLANNER_QUERY | {"difference": 0.123, "power": 0.77} | query
        )
        assert response.status_code == 422
        assert cause in html.unescape(response.text)
        assert 'value="0.77"' in response.text
