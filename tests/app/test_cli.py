import json
import subprocess
import sys

import pandas as pd
import pytest
from tests.engine.boards import GAMBLE, create_design

from playprint import HANDMADE_PATH, Design
from playprint_app.cli import main


@pytest.fixture
def run_cli(tmp_path, monkeypatch, capsys):
    """Return a function that runs a command in an empty directory and returns output or error."""
    monkeypatch.chdir(tmp_path)

    def run(command):
        monkeypatch.setattr(sys, "argv", ["playprint", *command.split()])
        with pytest.raises(SystemExit) as exit_info:
            main()
        return exit_info.value.code or capsys.readouterr().out

    return run


def test_file_commands_recover_simulated_traits(run_cli):
    run_cli("design --preset paper --rows 1 --effort quick --lock 1,1,6=5 --out design.json")
    assert Design.load("design.json").boards[0].payoffs[0][5] == 5
    assert json.loads(run_cli("evaluate design.json --json --players 500"))["information"] > 0.7
    run_cli("train design.json")
    run_cli("simulate design.json --players 60 --seed 1 --out moves.csv")
    run_cli("infer design.json moves.csv --trained --out traits.csv")

    truth = pd.read_csv("moves.csv").groupby("participant").first()
    traits = pd.read_csv("traits.csv", index_col="participant")
    assert traits.gain_curvature_mean.corr(truth.true_gain_curvature) > 0.6
    assert traits.gain_curvature_mean.corr(traits.trained_gain_curvature_mean) > 0.95


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("design --trait noise=3:1 --out new.json", "traits.noise: the prior 3 to 1 is empty"),
        ("design --trait noise --out new.json", "--trait: write NAME=VALUE"),
        ("design --discount nan --out new.json", "discount: Input should be a finite number"),
        ("design --rows 999 --out new.json", "2 to 1024 cells"),
        ("design --effort heroic --out new.json", "'--effort'"),
        ("design --device abacus --out new.json", "use cpu"),
        ("design --out nowhere/new.json", "cannot write in the folder nowhere"),
        ("evaluate missing.json", "missing.json"),
        ("simulate path.json --players 0 --out new.csv", "players must be 1 to"),
        ("simulate path.json --out path.json", "also an input"),
        ("infer path.json path.json --out new.csv", "lacks column participant"),
        ("infer path.json path.json --trained --out new.csv", "run playprint train"),
    ],
)
def test_invalid_command_prints_one_line_and_writes_nothing(run_cli, tmp_path, command, cause):
    HANDMADE_PATH.save("path.json")
    (line,) = run_cli(command).splitlines()
    assert line.startswith("error: ")
    assert cause in line
    assert [path.name for path in tmp_path.iterdir()] == ["path.json"]


def test_design_and_evaluate_tell_models_apart_on_a_topology(run_cli, monkeypatch):
    monkeypatch.setattr("playprint.inference.model_identification.EVIDENCE_POINTS", 256)
    create_design(GAMBLE).save("source.json")
    models = "--model expected_value --model mean_variance"
    run_cli(f"design --topology source.json {models} --effort quick --out design.json")
    *_, header, first, second = run_cli("evaluate design.json --players 100").splitlines()
    assert header.split() == [first.split()[0], second.split()[0]] == models.split()[1::2]


def test_cli_import_loads_no_heavy_modules():
    script = "import sys, playprint_app.cli; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, check=True, text=True
    )
    heavy = {"torch", "pandas", "numba", "scipy", "matplotlib", "fastapi", "sqlalchemy"}
    assert not heavy & set(loaded.stdout.split())
