"""The library as a notebook uses it: the manual's examples, data frames, figures and ArviZ."""

import ast
import inspect
import json
from importlib.metadata import version

import numpy as np
import pandas as pd
import pytest
from matplotlib import cycler, pyplot, rcParams
from tests.test_docs import ROOT, read_code_blocks

import playprint
from playprint import DesignRequest, InputError
from playprint.evaluation.report import report
from playprint.population import (
    analysis,
    convergence,
    draw_traits,
    estimates,
    fitting,
    read_sample,
    tables,
)

STUDY = playprint.simulate_example_study()
SAMPLE = read_sample(STUDY.design, STUDY.moves, STUDY.people)


@pytest.fixture(scope="module")
def findings():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(estimates, "STORED_DRAW_COUNT", 10)
        return playprint.finish(analysis.Analysis(SAMPLE))


@pytest.fixture
def reuse_findings(findings, monkeypatch, tmp_path):
    """Return `findings` where an example analyses the same sample again."""

    def finish(task, on_progress):
        assert task.sample == SAMPLE
        return findings

    monkeypatch.setattr(analysis, "finish", finish)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def limit_sampling(monkeypatch):
    """Stop a fit after its shortest run, for tests that do not need it to converge."""
    monkeypatch.setattr(fitting, "MAX_POINT_COUNT", 256)
    monkeypatch.setattr(convergence, "MAX_ITERATIONS", convergence.MIN_ITERATIONS)


def run_page(page):
    exec("\n".join(read_code_blocks(page, "python")), namespace := {})
    return namespace


@pytest.mark.usefixtures("reuse_findings")
def test_notebook_runs_and_every_cell_has_a_short_rich_value():
    namespace = {}
    for cell in json.loads((ROOT / "examples/tour.ipynb").read_text())["cells"]:
        if cell["cell_type"] == "code":
            *statements, last = ast.parse("".join(cell["source"])).body
            exec(ast.unparse(ast.Module(statements, [])), namespace)
            value = eval(ast.unparse(last), namespace)
            assert len(repr(value)) < 2500
            assert value._repr_html_() or value._repr_png_().startswith(b"\x89PNG")


@pytest.mark.usefixtures("reuse_findings")
def test_python_page_runs_and_arviz_agrees_with_findings(findings):
    pytest.importorskip("arviz")
    namespace = run_page("python.md")
    contrast, posterior = namespace["contrasts"].iloc[0], namespace["tree"].posterior
    assert 0 < contrast.difference_low < 0.6 < contrast.difference_high
    draws = posterior["difference"].sel(contrast="stress - control", trait="loss_aversion")
    assert float(draws.median()) == pytest.approx(contrast.difference, rel=1e-3)
    r_hat = namespace["az"].rhat(posterior["median"].to_dataset())["median"].max()
    assert r_hat < 1.15 and posterior.sizes["chain"] == 16
    means = posterior["traits"].sel(trait="loss_aversion").mean(["chain", "draw"])
    assert np.corrcoef(means, STUDY.people.true_loss_aversion)[0, 1] > 0.8


@pytest.mark.usefixtures("limit_sampling")
def test_move_log_likelihoods_are_those_of_the_drawn_traits():
    pytest.importorskip("arviz")
    moves = STUDY.moves[STUDY.moves.participant.isin(STUDY.people.participant[:6])]
    sample = read_sample(STUDY.design, moves)
    tree = playprint.population.build_inference_data(sample, "move")
    traits = tree.posterior["traits"].isel(chain=3, draw=5).to_pandas()
    expected = playprint.compute_move_values(STUDY.design, moves, traits)
    logs = tree.log_likelihood["choices"].isel(chain=3, draw=5)
    assert list(logs["board"]) == list(moves.board)
    is_equal = np.isclose(logs, expected.log_likelihood, atol=1e-3)
    assert is_equal.mean() >= 5 / 6  # a participant may be drawn as a contaminant


@pytest.mark.usefixtures("reuse_findings")
def test_next_study_page_runs():
    namespace = run_page("next-study.md")
    pilot, design, answer = map(namespace.get, ("pilot", "design", "answer"))
    prior, truth = design.model.ranges["loss_aversion"], STUDY.people.true_loss_aversion
    assert prior.log_normal.median == pytest.approx(truth.median(), rel=0.1)
    assert prior.log_normal.log_sd == pytest.approx(np.log(truth).std(), rel=0.3)
    # The planner's SD is within conditions, and the prior covers both.
    within = truth.groupby(STUDY.people.condition).std().mean()
    assert pilot.population["loss_aversion"].sd == pytest.approx(within, rel=0.3)
    assert answer.low < answer.participants < answer.high
    assert answer.high > 1.2**2 * answer.low
    assert playprint.plan(namespace["resized"], answer.question).participants <= 110


def test_tables_are_data_frames(findings):
    frames = findings.to_frames()
    assert {name: list(frame) for name, frame in frames.items()} == {
        name: table.columns for name, table in tables(findings).items()
    }
    assert "score_draws" not in frames["distributions"]
    assert draw_traits(SAMPLE, findings, 3).groupby("under").size().tolist() == [120, 120]
    result = report(STUDY.design, 100)
    recovery = result.to_frames()["recovery"].set_index("trait")
    assert recovery.correlation.to_dict() == result.recovery.correlation
    assert playprint.draw_figure([result, result], "precision").axes
    scores = playprint.evaluate(STUDY.design, 20)
    assert scores.to_frame().set_index("score").se["information"] == scores.information.se
    posterior = playprint.posterior(STUDY.design, SAMPLE.moves["sim1"])
    expected = posterior.summary().to_frame()["mean"].tolist()
    assert posterior.draw_traits().mean().tolist() == pytest.approx(expected, rel=0.02)
    for value in (findings, result, scores, posterior, SAMPLE, STUDY, playprint.ADAPTIVE_GAMBLES):
        assert len(repr(value)) < 1500


def test_html_repr_escapes_names():
    design = STUDY.design.model_copy(update={"name": "<script>"})
    assert "&lt;script&gt;" in design._repr_html_()


def test_style_applies_to_one_figure_only(findings):
    style, size = {"axes.prop_cycle": cycler(color="rg"), "font.size": 20}, rcParams["font.size"]
    styled, plain = (playprint.draw_figure(findings, style=s) for s in (style, ()))
    assert [f.axes[0].lines[0].get_color() for f in (styled, plain)] == ["#ff0000", "#2459c4"]
    assert [f.legends[0].get_texts()[0].get_fontsize() for f in (styled, plain)] == [20, 9]
    assert rcParams["font.size"] == size
    pyplot.close(pyplot.figure(plain))
    with pytest.raises(InputError, match="use distributions, contrasts"):
        playprint.draw_figure(findings, "agreement")


def test_design_names_every_request_field_as_a_keyword():
    names = inspect.signature(playprint.design).parameters.keys() - {"device", "on_progress"}
    assert names == DesignRequest.model_fields.keys()
    assert playprint.__version__ == version("playprint")


@pytest.mark.usefixtures("limit_sampling")
def test_repeated_measures_have_one_log_likelihood_for_each_participant():
    pytest.importorskip("arviz")
    design, traits = STUDY.design, {"loss_aversion": [1, 1.4, 1.8, 2.2, 2.6], "noise": 0.25}
    by_time = {
        time: playprint.simulate(design, 5, seed, traits=traits)
        for seed, time in enumerate(["pre", "post"])
    }
    moves = pd.concat([table.assign(time=time) for time, table in by_time.items()])
    tree = playprint.population.build_inference_data(read_sample(design, moves, time="time"))
    assert tree.log_likelihood["choices"].sizes["participant"] == 5
    assert tree.posterior["traits"].sizes["play"] == 10
    assert tree.posterior["icc"].dims == ("chain", "draw", "group", "trait")
