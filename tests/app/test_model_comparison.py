import pytest
from tests.app.helpers import read_csv, read_rows, run_job
from tests.app.results_helpers import add_participants, create_two_arm_study, run_analysis
from tests.app.study_helpers import sqlite_only

from playprint_app.jobs.tables import job_files, jobs


def list_comparison_ids(db):
    return [job.id for job in read_rows(db, jobs) if job.kind == "models"]


@sqlite_only
@pytest.mark.usefixtures("short_chains", "blank_figures")
def test_results_page_compares_models_once_and_erases_them_on_withdrawal(
    db, owner, outsider, anonymous_client
):
    study = create_two_arm_study(owner, ["game"])
    participants = add_participants(db, study, 8)
    url = run_analysis(db, study)
    assert outsider.post(f"{url}/models").status_code == 404
    for _ in range(2):
        assert "Compare player models" not in owner.post(f"{url}/models").text
    (job_id,) = list_comparison_ids(db)
    run_job(db, job_id)

    losses = {
        row["model"]: float(row["held_out_loss"])
        for row in read_csv(owner.get(f"{url}/files/models.csv").content)
    }
    assert losses["prospect_theory"] < losses["expected_value"]
    assert f"{losses['prospect_theory']:.4f}" in owner.get(url).text

    anonymous_client.post(f"/part/{participants[0].token}/withdraw")
    assert read_rows(db, job_files) == []
    owner.post(f"{url}/delete", data={"confirmation": "erase"})
    assert list_comparison_ids(db) == []
