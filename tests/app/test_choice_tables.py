import re
import sys
from pathlib import Path

import pandas as pd
import pytest
from tests.app.form_helpers import parse_forms, press_button
from tests.app.helpers import read_rows, run_job
from tests.app.study_helpers import sqlite_only
from tests.choice_tables import simulate_choices
from tests.test_docs import read_code_blocks

from playprint_app.analyses.choices import service
from playprint_app.cli import main
from playprint_app.jobs.tables import job_files, jobs

pytestmark = pytest.mark.usefixtures("short_chains", "blank_figures")


def upload_table(client, content):
    return client.post("/analyses/choices", files={"file": ("pilot.csv", content)})


def test_manual_commands_recover_simulated_loss_aversion(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    table = simulate_choices(12, 60).rename(columns={"truth": "age"})
    table.to_csv("choices.csv", index=False)
    for command in read_code_blocks("choices.md", "sh")[0].splitlines():
        monkeypatch.setattr(sys, "argv", command.split())
        with pytest.raises(SystemExit) as exit_info:
            main()
        assert not exit_info.value.code
    assert "curvature are fixed at 1" in capsys.readouterr().out
    contrast = pd.read_csv("results/contrasts.csv").iloc[0]
    assert (contrast.trait, contrast.condition) == ("loss_aversion", "stress")
    assert 0 < contrast.difference_low < 1.2 < contrast.difference_high
    traits = pd.read_csv("results/traits.csv", index_col="participant")
    assert traits.loss_aversion_mean.corr(table.groupby("subject").age.first()) > 0.9
    links = re.findall(r'(?:href|src|srcset)="(.*?)"', Path("results/report.html").read_text())
    assert {"./contrasts.svg", "./associations.csv"} <= set(links)
    assert [link for link in links if not Path("results", link).exists()] == []


@sqlite_only
def test_upload_guesses_columns_and_keeps_them_after_an_error(db, owner, outsider):
    assert "Line 1 is not UTF-8" in upload_table(owner, b"\xff\xfe").text
    assert read_rows(db, jobs) == []
    table = simulate_choices(6, 20).rename(columns={"loss": "Downside"})
    page = upload_table(owner, table.to_csv(index=False))
    fields = next(form for form in parse_forms(page) if "Analyse" in form.buttons).fields
    guessed = {name: fields[name] for name in ("participant", "loss", "condition")}
    assert guessed == {"participant": ["subject"], "loss": [""], "condition": ["group"]}
    assert outsider.get(page.url).status_code == 404

    rejected = press_button(owner, page, "Analyse", covariates="truth")
    assert (rejected.status_code, "recognised as loss" in rejected.text) == (422, True)
    unticked = press_button(owner, page, "Analyse", loss="downside", adjust="true")
    assert (unticked.status_code, "columns to adjust for" in unticked.text) == (422, True)
    assert 'name="covariates" value="group"' not in page.text
    queued = press_button(owner, rejected, "Analyse", loss="downside")
    (job,) = read_rows(db, jobs)
    assert (job.status, queued.url.path) == ("queued", f"/analyses/choices/{job.id}")
    assert job.params["settings"]["covariates"] == ["truth"]

    repeated = press_button(owner, owner.get(page.url), "Analyse", condition="")
    assert repeated.url != queued.url
    for row in read_rows(db, jobs):
        owner.post(f"/analyses/{row.id}/delete", data={"confirmation": "erase"})
    assert read_rows(db, job_files) == []


@sqlite_only
def test_job_validates_the_groups_of_a_table_with_many_gambles(db, owner, monkeypatch):
    page = upload_table(owner, simulate_choices(4, 20).to_csv(index=False))
    assert "has 2 of the 3 players" in press_button(owner, page, "Analyse").text
    monkeypatch.setattr(service, "MAX_PREVALIDATED_GAMBLES", 19)
    url = press_button(owner, page, "Analyse").url.path
    run_job(db, url.split("/")[-1])
    assert "has 2 of the 3 players" in owner.get(url).text
    assert press_button(owner, owner.get(f"{url}/columns"), "Analyse", condition="").is_success


def test_manual_python_example_finds_the_contrast(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    simulate_choices(6, 40).to_csv("choices.csv", index=False)
    exec(read_code_blocks("choices.md", "python")[0], namespace := {})
    assert len(namespace["traits"]) == 6
    assert namespace["findings"].everyone.contrasts[0].difference.estimate > 0
