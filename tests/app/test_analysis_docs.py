"""Runs the manual's analysis examples unchanged on a study's export."""

from pathlib import Path

import pytest
from tests.app.results_helpers import GAMBLE_DESIGN, add_participants, create_two_arm_study
from tests.app.study_helpers import sqlite_only
from tests.test_docs import read_code_blocks, run_r


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    GAMBLE_DESIGN.save("design.json")


def run_python_blocks(page):
    namespace = {}
    for block in read_code_blocks(page, "python"):
        exec(block, namespace)
    return namespace


@sqlite_only
def test_population_examples_recover_loss_aversion_in_python_and_r(db, owner):
    question = {"type": "number", "name": "anxiety", "text": "How anxious are you?"}
    lab = create_two_arm_study(owner, ["game", {"kind": "questionnaire", "questions": [question]}])
    add_participants(db, lab, 14)
    for name in ("moves.csv", "participants.csv"):
        Path(name).write_bytes(
            owner.get(f"{lab.url}/tables/{name}").content.replace(b"stress", b"None")
        )
    namespace = run_python_blocks("population.md")
    assert namespace["findings"].associations[0].covariate == "anxiety"
    assert (
        namespace["shares"]["control"].median() < 0.2 < 0.8 < namespace["shares"]["None"].median()
    )
    assert Path("contrasts.pdf").read_bytes().startswith(b"%PDF")
    r_medians = {
        line.split()[0]: line.split()[2] for line in run_r("population.md").splitlines()[1:]
    }
    python_medians = namespace["shares"].groupby("condition").median().to_dict()
    assert {name: float(median) for name, median in r_medians.items()} == pytest.approx(
        python_medians, 1e-3
    )
