import html

import pytest
from benchmarks.acba_heuristics import sample_design, simulate_heuristics
from tests.app.helpers import import_design, read_csv, read_rows, run_job
from tests.app.results_helpers import add_participants, create_two_arm_study, run_analysis
from tests.app.study_helpers import sqlite_only
from typer.testing import CliRunner

from playprint_app.cli import app
from playprint_app.jobs.tables import job_files, jobs

DESIGN = sample_design(board_count=8, seed=0)


@sqlite_only
def test_upload_and_command_give_the_same_files(db, owner, outsider, tmp_path):
    moves = simulate_heuristics(DESIGN, ["Worst", "Target"], 4, seed=0)
    table = moves.replace({"participant": {"p0": "<b>p0"}}).to_csv(index=False).encode()
    form, files = (
        {"design": import_design(owner, DESIGN).split("/")[-1]},
        {"file": ("moves.csv", table)},
    )
    assert outsider.post("/analyses/moves", data=form, files=files).status_code == 404
    response = owner.post("/analyses/moves", data=form | {"group": "age"}, files=files)
    assert response.status_code == 422 and "no column age" in response.text
    assert "heuristics" not in [job.kind for job in read_rows(db, jobs)]

    response = owner.post("/analyses/moves", data=form | {"group": "heuristic"}, files=files)
    run_job(db, job_id := response.url.path.split("/")[-1])
    page = html.unescape(owner.get(f"/analyses/{job_id}").text)
    assert "moves.csv · Simple rules against prospect theory, by group" in page
    assert "&lt;b&gt;p0" in owner.get(f"/analyses/{job_id}/view/report").text

    DESIGN.save(tmp_path / "design.json")
    (tmp_path / "moves.csv").write_bytes(table)
    options = {
        "--design": tmp_path / "design.json",
        "--out": tmp_path / "out",
        "--group": "heuristic",
    }
    arguments = ["explain", str(tmp_path / "moves.csv"), *(f"{k}={v}" for k, v in options.items())]
    CliRunner().invoke(app, arguments, catch_exceptions=False)
    for name in ("report.html", "rules.csv", "participant_rules.csv"):
        assert (tmp_path / "out" / name).read_bytes() == owner.get(
            f"/jobs/{job_id}/files/{name}"
        ).content
    assert "--shuffles" in str(CliRunner().invoke(app, [*arguments, "--shuffles=3"]).exception)


@pytest.mark.usefixtures("short_chains", "blank_figures")
@sqlite_only
def test_rules_of_a_study_are_erased_on_withdrawal(db, owner, anonymous_client):
    lab = create_two_arm_study(owner, ["game"])
    rows = add_participants(db, lab, 6)
    results_url = run_analysis(db, lab)
    assert f"{results_url}/rules" in owner.get(results_url).text
    run_job(db, job_id := owner.post(f"{results_url}/rules").url.path.split("/")[-1])
    rules = read_csv(owner.get(f"/jobs/{job_id}/files/rules.csv").content)
    assert {row["group"] for row in rules} == {"Everyone", "control", "stress"}
    anonymous_client.post(f"/part/{rows[0].token}/withdraw")
    assert job_id not in [file.job_id for file in read_rows(db, job_files)]
