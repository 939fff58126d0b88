"""The manual's examples run as written, and its links resolve."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from tests.engine.conftest import short_schedule  # noqa: F401

from playprint import GAMBLES, Design, simulate
from playprint_app.cli import main

ROOT = Path(__file__).parents[1]


def read_code_blocks(page, language):
    return re.findall(f"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


def require_program(program):
    return shutil.which(program) or pytest.skip(f"{program} is not on PATH")


def run_r(page):
    """Run the R code blocks of `page`, and return their output."""
    script = "\n".join(read_code_blocks(page, "r"))
    return subprocess.check_output([require_program("Rscript"), "-"], input=script, text=True)


def run_commands(page, monkeypatch):
    """Run the `playprint` commands in the first shell block of `page`."""
    for command in read_code_blocks(page, "sh")[0].splitlines():
        monkeypatch.setattr(sys, "argv", command.split())
        with pytest.raises(SystemExit) as exit_info:
            main()
        assert not exit_info.value.code


def test_heuristics_python_example_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(read_code_blocks("heuristics.md", "python")[0], {})
    assert "prospect_theory" in pd.read_csv("results/rules.csv")["model"].tolist()


@pytest.mark.usefixtures("short_schedule")
def test_designing_shell_example_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_commands("designing.md", monkeypatch)
    assert len(pd.read_csv("traits.csv")) == 50


@pytest.mark.parametrize("page", ["designing.md", "acba.md", "reports.md"])
def test_python_examples_are_those_that_the_release_tests_run(page):
    """A page whose examples change needs a test of its own that runs them."""
    released = json.loads((ROOT / "tests/released/manual.json").read_text())["examples"]
    assert read_code_blocks(page, "python") == released[page]


def test_own_model_example_recovers_its_trait():
    namespace = {}
    exec(read_code_blocks("own-model.md", "python")[0], namespace)
    truth = namespace["moves"].groupby("participant")["true_disappointment"].first().to_numpy()
    traits = namespace["traits"]
    assert (abs(traits["disappointment_mean"] - truth) < 4 * traits["disappointment_sd"]).all()
    assert traits["disappointment_sd"].min() < 0.2  # the prior has 0.29


def test_comparing_examples_give_the_same_losses(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    design = Design(model=GAMBLES.model, boards=GAMBLES.boards[::20])
    design.save("design.json")
    simulate(design, 5).to_csv("moves.csv", index=False)
    run_commands("comparing.md", monkeypatch)
    exec(read_code_blocks("comparing.md", "python")[0], names := {})
    written = pd.read_csv("models.csv", index_col="model").held_out_loss
    expected = names["comparison"].to_frame().set_index("model").held_out_loss
    assert written.to_dict() == pytest.approx(
        expected[["prospect_theory", "expected_value"]].to_dict(), abs=1e-4
    )


def test_format_2_example_loads():
    assert Design.from_json(read_code_blocks("files.md", "json")[1]).format == 2


def test_format_1_design_fingerprint_is_stable():
    assert Design.from_json(read_code_blocks("files.md", "json")[0]).fingerprint.startswith(
        "bafdbb4be197495f"
    )


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *ROOT.glob("docs/*.md")], ids=lambda p: p.name
)
def test_links_resolve_to_existing_pages_and_headings(page):
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]
