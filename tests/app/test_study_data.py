import codecs
import io
import json
import re
import zipfile
from datetime import UTC, datetime, timedelta

import pytest
import sqlalchemy as sa
from tests.app.helpers import COINS, PATH, POOL, import_design, read_csv, read_rows
from tests.app.study_helpers import (
    PID,
    PROLIFIC,
    SURVEY,
    StudyClient,
    fill_next_form,
    run_participant,
    sqlite_only,
    submit_forms,
)

from playprint.amortized.training import Training
from playprint.designs import Design
from playprint.environment.boards import Board, Move
from playprint.inference.exact import posterior
from playprint.tables.traits import infer
from playprint_app.designs.tables import trained_posteriors
from playprint_app.exports.export_table import ExportTable
from playprint_app.play.move_service import compute_random_draws
from playprint_app.play.tables import moves
from playprint_app.studies.erasure import withdraw_participant
from playprint_app.studies.monitoring.records import iter_records
from playprint_app.studies.tables import participants


def download_dataset(study, **query):
    content = study.owner.get(f"{study.url}/dataset.zip", params=query).content
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


@pytest.mark.parametrize("design", [COINS, POOL])
@sqlite_only
def test_infer_on_export_matches_exported_traits(owner, anonymous_client, design):
    study = StudyClient(owner, [{"kind": "game", "shuffle_boards": True}], design)
    run_participant(study, anonymous_client)
    submit_forms(anonymous_client, study.enrol(anonymous_client), action="stay")
    submit_forms(anonymous_client, study.enrol(anonymous_client), " 2 of")
    files = download_dataset(study)
    exported = Design.from_json(files["materials/design-game.json"])
    inferred = infer(exported, files["data/study-Pilot_table-moves_data.csv"]).to_dict("records")
    participant_rows = study.download_table("participants")
    assert len(participant_rows) == 3
    for participant, traits in zip(participant_rows, inferred, strict=True):
        assert {name: type(value)(participant[name]) for name, value in traits.items()} == traits


def test_moves_table_has_outcome_timing_and_estimates(owner, anonymous_client):
    study = StudyClient(owner, ["game"], PATH, conditions=["Früh 1"])
    submit_forms(
        anonymous_client, study.enrol(anonymous_client), response_ms=812, lost_focus="true"
    )
    first, second, _ = table = study.download_table("moves")
    assert ",".join(list(first.values())[:13]).replace("-3.0", "-3") == (
        "1,1,1,1,1,right,1,1,2,-3,0,812,1"
    )
    assert first["condition"] == "Früh 1"
    first_moves = [Move(1, 1, 1, 1, "right"), Move(1, 2, 1, 2, "right")]
    values = posterior(PATH, first_moves).summary().to_numeric_columns()
    assert {name: float(second[name]) for name in values} == values
    for row, json_row in zip(table, study.call_api("GET", "/tables/moves").json(), strict=True):
        assert {name: type(cell)(row[name]) for name, cell in json_row.items()} == json_row


@sqlite_only
def test_trained_estimates_are_exported_beside_exact_estimates(db, owner, anonymous_client):
    study = StudyClient(owner, ["game"], PATH)
    run_participant(study, anonymous_client)
    assert study.download_table("participants")[0]["trained_gain_curvature_mean"] == ""
    trained = Training(PATH).result()
    with db.write() as connection:
        weights = {"design_id": study.design_id, "weights": trained.to_bytes()}
        connection.execute(trained_posteriors.insert(), weights)
    (record,), (participant,) = (
        iter_records(db, study.load(db)),
        study.download_table("participants"),
    )
    values = trained.summary(record.games["game"].moves).to_numeric_columns("trained_")
    assert {name: float(participant[name]) for name in values} == values
    replay = owner.get(f"/plays/{record.games['game'].play_id}?moves=2").text
    parts = "2 moves say", "value-curve exact", "value-curve trained", "column 3."
    assert [part for part in parts if part not in replay] == []


def test_each_game_has_separate_moves_table_and_columns(db, owner, anonymous_client):
    path = {"kind": "game", "name": "path", "design": import_design(owner, PATH).split("/")[-1]}
    study = StudyClient(owner, ["game", path, SURVEY])
    run_participant(study, anonymous_client)
    assert [len(study.download_table(f"moves-{name}")) for name in ("game", "path")] == [4, 3]
    (participant,), (record,) = (
        study.download_table("participants"),
        iter_records(db, study.load(db)),
    )
    assert (participant["game_moves"], participant["path_moves"]) == ("4", "3")
    assert "path_loss_aversion_mean" not in participant
    assert {name: len(game.moves) for name, game in record.games.items()} == {"game": 4, "path": 3}
    assert (record.status, record.scores) == ("completed", {"worry": 6, "age": 30})


def test_dataset_zip_is_psych_ds_and_seeds_reproduce_outcomes(owner, anonymous_client):
    study = StudyClient(owner, ["consent", "game", SURVEY], recruitment=PROLIFIC)
    run_participant(study, anonymous_client, PROLIFIC_PID=PID, SESSION_ID="visit-1")
    files = download_dataset(study)
    description = json.loads(files["dataset_description.json"])
    assert (description["@type"], description["@context"]) == ("Dataset", "https://schema.org")
    assert description["name"] and description["description"]
    tables = {name: read_csv(data) for name, data in files.items() if name.startswith("data/")}
    assert all(re.fullmatch(r"data/([a-z]+-[A-Za-z0-9]+_)+data\.csv", name) for name in tables)
    assert not any(content.startswith(codecs.BOM_UTF8) for content in files.values())
    described = {v["name"] for v in description["variableMeasured"] if v["description"]}
    assert described == {column for table in tables.values() for column in table[0]}
    assert described == {row["column"] for row in read_csv(files["documentation/codebook.csv"])}
    assert json.loads(files["materials/study-version-1.json"])["steps"][0]["kind"] == "consent"

    seed = tables["data/study-Pilot_table-seeds_data.csv"][1]["seed"]
    assert (
        float(study.download_table("moves")[1]["payoff"])
        == (12, -9)[compute_random_draws(seed, 2)[1] >= 0.5]
    )
    for identifier in (PID.encode(), b"visit-1"):
        assert not any(identifier in content for content in files.values())
        assert any(
            identifier in content for content in download_dataset(study, ids="true").values()
        )


def test_dataset_zip_is_one_snapshot(db, owner, anonymous_client, monkeypatch):
    study = StudyClient(owner, ["game"], PATH)
    run_participant(study, anonymous_client)
    (first,), stream_csv = read_rows(db, participants), ExportTable.stream_csv

    def withdraw_before_moves(table, **options):
        if table.name == "moves":
            withdraw_participant(db, first.id, ())
        return stream_csv(table, **options)

    monkeypatch.setattr(ExportTable, "stream_csv", withdraw_before_moves)
    files = download_dataset(study)
    (participant,) = read_csv(files["data/study-Pilot_table-participants_data.csv"])
    assert (participant["status"], participant["moves"]) == ("completed", "3")
    assert len(read_csv(files["data/study-Pilot_table-moves_data.csv"])) == 3
    assert read_csv(download_dataset(study)["data/study-Pilot_table-moves_data.csv"]) == []


def test_move_times_are_iso_8601_under_any_date_style(db, owner, anonymous_client):
    study = StudyClient(owner, ["game"], PATH)
    run_participant(study, anonymous_client)
    db.execute_write(moves.update().values(created_at=datetime(2027, 1, 6, 6, 42, 58, 999999, UTC)))
    if not db.is_sqlite:
        db.execute_write(sa.text(f"ALTER DATABASE {db.engine.url.database} SET DateStyle=SQL,DMY"))
        db.engine.dispose()
    assert {row["time"] for row in study.download_table("moves")} == {"2027-01-06T06:42:58Z"}


@sqlite_only
def test_exports_escape_spreadsheet_formulas(owner, anonymous_client):
    study = StudyClient(
        owner, [SURVEY, "game"], recruitment={"way": "other"}, payment={"endowment": 1}
    )
    submit_forms(
        anonymous_client, study.enrol(anonymous_client, id="=1+1"), **{"answer.remark": "@SUM(A1)"}
    )
    assert study.download_table("answers")[-1]["answer"] == "'@SUM(A1)"
    assert study.download_table("participants", ids="true")[0]["recruiter_id"] == "'=1+1"
    assert study.export_bonus_lines()[0].startswith("'=1+1,")
    assert (
        "start with a letter" in owner.post(f"{study.url}/settings", data={"conditions": "=a"}).text
    )


def test_monitor_shows_funnel_duration_and_hourly_pay(db, owner, anonymous_client):
    payment = {"fee": 2, "per_point": 0, "endowment": 1}
    study = StudyClient(owner, ["consent", "game", "debrief"], payment=payment)
    run_participant(study, anonymous_client)
    submit_forms(anonymous_client, study.enrol(anonymous_client), agrees="no")
    submit_forms(anonymous_client, study.enrol(anonymous_client), "Board 2")
    earlier = read_rows(db, participants)[0].ended_at - timedelta(minutes=15)
    with db.write() as connection:
        connection.execute(participants.update().values(started_at=earlier))
    values = study.call_api("GET", "/monitor").json()
    assert values["reached"] == {"consent": 3, "game": 2, "debrief": 1}
    assert values["dropped"] == {"consent": 1}
    assert (values["median_seconds"], values["hourly_cents"]) == (900, 1200)
    page = owner.get(f"{study.url}/monitor", headers={"HX-Request": "true"}).text
    estimate = f"{float(study.download_table('participants')[2]['loss_aversion_mean']):.2f}"
    assert all(part in page for part in ("15 min", "£12.00", "at game, 2 moves", estimate))


def test_careless_play_is_flagged_and_projector_is_anonymous(owner, anonymous_client):
    long_design = PATH.model_copy(update={"boards": (Board(moves=12, payoffs=((-3, 5),)),)})
    study = StudyClient(owner, ["game"], long_design, recruitment=PROLIFIC)
    page = study.enrol(anonymous_client, PROLIFIC_PID=PID)
    assert fill_next_form(page)
    submit_forms(anonymous_client, page, action="stay", response_ms=90, lost_focus="true")
    assert {"one_key", "hasty", "distracted"} <= set(
        study.download_table("participants")[0]["flags"].split()
    )
    assert "Hasty" in owner.get(f"{study.url}/monitor").text
    projector = owner.get(f"{study.url}/projector?reveal=true").text
    assert "1 player" in projector and "<circle" not in projector
    assert PID not in projector and "Participant" not in projector
