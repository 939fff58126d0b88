import html
import json

import pytest
from starlette.datastructures import FormData
from tests.app.helpers import (
    COINS,
    PATH,
    TINY_SEARCH,
    import_design,
    read_rows,
    run_job,
    upload_design_file,
)
from tests.app.study_helpers import sqlite_only
from tests.engine.boards import GRAPH, LANES, create_design

from playprint import convert_design
from playprint.core.errors import InputError
from playprint.designs import Design
from playprint.designs.requests import DesignRequest
from playprint.environment.boards import Board
from playprint.evaluation.scores import evaluate
from playprint.inference import model_identification
from playprint_app.designs import preparation_jobs
from playprint_app.designs.drawing import draw_board
from playprint_app.designs.forms import parse_design_request
from playprint_app.designs.tables import designs
from playprint_app.jobs.tables import jobs


def test_empty_form_gives_default_request():
    assert parse_design_request(FormData({"name": " ", "rows": "", "learn": ""})) == DesignRequest()


def test_form_infers_learn_and_objective():
    assert parse_design_request(FormData({"max_slips": "1"})).learn == "both"
    assert parse_design_request(FormData({"max_slips": "0"})).learn == "payoffs"
    assert parse_design_request(FormData({"method": "variational"})).objective == "information"


def test_form_sets_layout_player_model_and_candidates():
    fields = {"layout": "lanes", "moves": "3", "loss_curvature.shape": "gain_curvature"}
    models = [("models", "limited_depth"), ("models", "mean_variance")]
    request = parse_design_request(FormData([*fields.items(), *models]))
    assert (request.layout, request.cols, request.objective) == ("lanes", 4, "models")
    assert [m.player_model for m in request.candidate_models] == ["limited_depth", "mean_variance"]
    assert request.model.ties == {"loss_curvature": "gain_curvature"}
    assert parse_design_request(FormData({"preset": "gambles", "layout": "maze"})).boards == 40
    assert parse_design_request(FormData({"preset": "paper", "layout": "lanes"})).layout == "grid"


@sqlite_only
def test_form_searches_on_the_topology_of_a_visible_design(db, owner, outsider):
    source = create_design(GRAPH)
    form = {"layout": "grid", "topology": import_design(owner, source).split("/")[-1]}
    assert f'<option value="{form["topology"]}"' in owner.get("/designs/new").text
    assert outsider.post("/designs/new", data=form).status_code == 404
    owner.post("/designs/new", data=form)
    (job,) = (job for job in read_rows(db, jobs) if job.kind == "search")
    request = DesignRequest(**job.params)
    assert (request.topology, request.model) == (source.boards, source.model)


@sqlite_only
def test_scores_of_latent_model_show_confusion_matrix(db, owner, monkeypatch):
    monkeypatch.setattr(preparation_jobs, "DEFAULT_PLAYER_COUNT", 20)
    monkeypatch.setattr(model_identification, "EVIDENCE_POINTS", 64)
    source = create_design(LANES)
    latent = convert_design(source, "cumulative_payoff")
    url = import_design(owner, latent.model_copy(update={"alternative_models": (source.model,)}))
    run_job(db, next(job.id for job in read_rows(db, jobs) if job.kind == "scoring"))
    page = owner.get(url).text
    assert "Named as prospect theory" in page
    assert "Hand-made grid, 5 moves" in page


def test_form_sets_traits_targets_and_types():
    form = FormData(
        [
            *{"adaptive": "true", "boards": "4", "stop_at": "0.3", "prior": "types"}.items(),
            *{"reference.shape": "uniform", "reference.low": "-2", "reference.high": "2"}.items(),
            *{"noise.shape": "fixed", "noise.low": "0.5", "lapse.low": "0.9"}.items(),
            *{"types.0.name": "Bold", "types.0.loss_aversion": "0.8"}.items(),
            *{"types.3.name": "Shy", "types.3.loss_aversion": "3", "types.3.sd": "0.5"}.items(),
            ("targets", "reference"),
            ("targets", "loss_aversion"),
        ]
    )
    request = parse_design_request(form)
    model = request.model
    assert (request.adaptive, request.boards, request.stop_at) == (True, 4, 0.3)
    assert model.targets == ("reference", "loss_aversion")
    assert [model.get_bounds(t) for t in ("reference", "noise", "lapse")] == [
        (-2, 2),
        (0.5, 0.5),
        (0.02, 0.02),
    ]
    assert [(t.name, t.traits["loss_aversion"].sd) for t in model.types] == [
        ("Bold", 0.1),
        ("Shy", 0.5),
    ]


@pytest.mark.parametrize(
    ("form_values", "field", "expected_error"),
    [
        ({"cols": "many"}, "cols", "Columns: enter a whole number"),
        ({"rows": "100", "cols": "100"}, "rows", "2 to 1024 cells"),
        ({"lowest_payoff": "nan"}, "lowest_payoff", "Lowest payoff: enter a number"),
        (
            {"highest_payoff": "-30"},
            "highest_payoff",
            "Highest payoff: must be at least 2 above the lowest payoff",
        ),
        ({"stop_at": "0.2"}, "stop_at", "only adaptive"),
        ({"noise.shape": "uniform", "noise.low": "2", "noise.high": "1"}, "noise", "is empty"),
        ({"noise.shape": "uniform", "noise.low": "2"}, "noise", "both ends"),
        ({"lapse.shape": "fixed", "lapse.low": "7"}, "lapse", "Lapse: must lie between"),
        ({"targets": "reference"}, "reference", "has no prior"),
        ({"types.1.name": "Bold"}, "types", "row 2 needs"),
        (
            {"types.0.name": "Bold", "types.0.loss_aversion": "1"},
            "types",
            "Player types: give at least 2",
        ),
    ],
)
def test_invalid_form_error_has_field_path(form_values, field, expected_error):
    with pytest.raises(InputError, match=expected_error) as raised:
        parse_design_request(FormData(form_values))
    assert raised.value.path[0] == field


@sqlite_only
def test_invalid_form_keeps_input_and_starts_no_job(db, owner):
    response = owner.post("/designs/new", data={"name": "Mine", "preset": "paper", "moves": "0"})
    assert response.status_code == 422
    assert 'value="Mine"' in response.text
    assert 'value="paper" checked' in response.text
    assert 'value="0" aria-invalid="true"' in response.text
    assert read_rows(db, jobs) == []


@pytest.mark.usefixtures("short_schedule")
@sqlite_only
def test_search_job_saves_design_and_queues_scoring_and_training(db, owner):
    job_url = owner.post("/designs/new", data=TINY_SEARCH | {"name": "Tiny"}).url.path
    assert "Waiting for a worker" in owner.get(job_url).text
    run_job(db, job_url.split("/")[-1])
    assert "Best board so far" in owner.get(job_url).text
    design_url = owner.get(job_url, headers={"HX-Request": "true"}).headers["HX-Redirect"]
    design = Design.from_json(owner.get(f"{design_url}/design.json").content)
    assert (design.name, design.boards[0].cols, design.boards[0].moves) == ("Tiny", 3, 4)
    assert {job.kind for job in read_rows(db, jobs) if job.status == "queued"} == {
        "gamble_comparison",
        "scoring",
        "training",
    }


def test_imported_design_downloads_unchanged(owner):
    url = import_design(owner, COINS)
    assert Design.from_json(owner.get(f"{url}/design.json").content) == COINS
    assert "Board 2 of 2" in owner.get(url, params={"board": 2}).text
    assert owner.get(url, params={"board": 3}).status_code == 404


@sqlite_only
def test_import_rejects_invalid_file_with_cause(db, owner):
    non_rectangular = json.loads(COINS.to_json())
    non_rectangular["boards"][1]["payoffs"][1].pop()
    for content, cause in (
        (json.dumps(non_rectangular), "boards[2]"),
        (b"\xff\xfe\xfd", "not JSON"),
    ):
        response = upload_design_file(owner, content)
        assert response.status_code == 422
        assert cause in html.unescape(response.text)
    assert read_rows(db, designs) == read_rows(db, jobs) == []


def test_design_page_shows_scores_after_scoring(db, owner, monkeypatch):
    monkeypatch.setattr(preparation_jobs, "DEFAULT_PLAYER_COUNT", 50)
    url = import_design(owner, PATH)
    assert "Not scored yet" in owner.get(url).text
    run_job(db, next(job.id for job in read_rows(db, jobs) if job.kind == "scoring"))
    page = owner.get(url).text
    assert f"{evaluate(PATH, players=50).information.value:.3f}" in page
    assert "Hand-made" in page
    assert "Explains" in owner.get("/").text


def test_cancelled_preparation_can_be_restarted(db, owner):
    url = import_design(owner, PATH)
    owner.post(
        f"/jobs/{next(job.id for job in read_rows(db, jobs) if job.kind == 'training')}/cancel"
    )
    assert "Try again" in owner.get(url).text
    assert "Try again" not in owner.post(f"{url}/prepare").text
    assert sorted(j.kind for j in read_rows(db, jobs) if j.status == "queued") == [
        "gamble_comparison",
        "scoring",
        "training",
    ]


def test_board_drawing_shows_exact_values():
    board = Board(moves=2, payoffs=((1e6, (-0.125, 3)), (0, -4.87)), slip=((0.355, 0.5), (0.07, 0)))
    cells = draw_board(board, 1e6).nodes
    assert [([p.text for p in cell.outcomes], cell.slip, cell.y) for cell in cells] == [
        (["0"], "7%", 100),
        (["−4.87"], None, 100),
        (["+1000000"], "35.5%", 0),
        (["+3", "−0.125"], None, 0),
    ]
