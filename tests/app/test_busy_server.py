"""Cached sessions, deferred feedback and the tables that are built ahead of play."""

import asyncio
import os
import re
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from threading import Event

import pytest
import torch
from tests.app.board_helpers import MIXED, ROUTE
from tests.app.helpers import COINS, POOL, read_rows
from tests.app.study_helpers import StudyClient, fill_next_form, sqlite_only

from playprint.amortized.training import Training
from playprint.core.caches import TableCache, clear_design_caches
from playprint.designs import Design
from playprint.environment.boards import Move
from playprint.inference import exact, weighted_samples
from playprint.inference.adaptive import next_board
from playprint.inference.batch_selection import select_next_boards
from playprint.inference.exact import posterior
from playprint_app.db.database import get_utc_now
from playprint_app.designs.tables import trained_posteriors
from playprint_app.play import estimator, play_view
from playprint_app.play.batch_executor import BatchExecutor
from playprint_app.play.tables import moves, plays
from playprint_app.runtime.forked_process import ForkedProcess
from playprint_app.studies.participation import feedback, session_cache
from playprint_app.studies.participation.warm_up import WarmUp
from playprint_app.studies.tables import participants


def post_move(client, page_path, sequence):
    form, headers = {"sequence": sequence, "action": "stay"}, {"X-Fragment": "true"}
    return client.post(f"{page_path}/0/move", data=form, headers=headers, follow_redirects=False)


def test_cached_session_is_revalidated_without_being_read(db, owner, anonymous_client, monkeypatch):
    path = StudyClient(owner, ["game"], COINS).enrol(anonymous_client).url.path
    monkeypatch.setattr(session_cache, "REVALIDATION_SECONDS", 0)
    with monkeypatch.context() as patch:
        patch.setattr(session_cache, "load_participant", None)
        assert [post_move(anonymous_client, path, n).status_code for n in (1, 2)] == [200, 200]
    db.execute_write(participants.update().values(status="expired"))  # as another process would
    assert post_move(anonymous_client, path, 3).status_code == 303
    assert len(read_rows(db, moves)) == 2


@sqlite_only
def test_closing_one_study_stops_only_its_players_and_reloads_no_other(
    db, owner, anonymous_client, monkeypatch
):
    closed, other = (StudyClient(owner, ["game"], COINS) for _ in range(2))
    stopped_path, path = (study.enrol(anonymous_client).url.path for study in (closed, other))
    closed.call_api("PATCH", "", json={"state": "closed", "stop_active": True}).raise_for_status()
    assert post_move(anonymous_client, stopped_path, 1).status_code == 303
    monkeypatch.setattr(session_cache, "load_participant", None)
    assert post_move(anonymous_client, path, 1).status_code == 200
    assert len(read_rows(db, moves)) == 1


def test_cached_session_expires_after_its_window(db, owner, anonymous_client, monkeypatch):
    path = StudyClient(owner, ["game"], COINS).enrol(anonymous_client).url.path
    monkeypatch.setattr(session_cache, "REVALIDATION_SECONDS", 0)
    yesterday = get_utc_now() - timedelta(days=1)
    db.execute_write(participants.update().values(closes_at=yesterday, seen_at=yesterday))
    assert post_move(anonymous_client, path, 1).status_code == 303
    assert not read_rows(db, moves)


@sqlite_only
def test_live_feedback_needs_no_exact_posterior_once_trained(
    db, owner, anonymous_client, monkeypatch
):
    study = StudyClient(owner, ["game"], COINS, feedback="live")
    page = study.enrol(anonymous_client)
    assert re.findall(r"value-curve (\w+)", page.text) == ["exact"]
    network, [play] = Training(COINS).result(), read_rows(db, plays)
    torch.nn.init.normal_(network.network.exit.weight, generator=torch.Generator().manual_seed(0))
    weights = {"design_id": play.design_id, "weights": network.to_bytes()}
    db.execute_write(trained_posteriors.insert().values(weights))
    monkeypatch.setattr(exact, "reweight_samples", None)
    html = post_move(anonymous_client, page.url.path, 1).text
    assert re.findall(r"value-curve (\w+)", html) == ["trained"]
    expected = network.summary([Move(1, 1, 1, 1, "stay")]).traits["loss_aversion"].mean
    assert f"<strong>{expected:.2f}</strong>" in html

    # A move that got no feedback is summarised in a batch.
    monkeypatch.setattr(type(network), "summary", None)
    form = {"sequence": 2, "action": "stay"}
    anonymous_client.post(f"{page.url.path}/0/move", data=form, follow_redirects=False)
    assert "What 3 moves say" in post_move(anonymous_client, page.url.path, 3).text


@sqlite_only
def test_slow_feedback_is_deferred_and_coalesced(db, owner, anonymous_client, monkeypatch):
    client, study = anonymous_client, StudyClient(owner, ["game"], COINS, feedback="live")
    first, second = (client.post(study.link, data={"ticket": t}).url.path for t in "ab")
    is_started, is_released, build_views = Event(), Event(), feedback.build_feedback_views
    rendered_counts = []

    def build_when_released(db, batch):
        is_started.set()
        assert is_released.wait(120)
        rendered_counts.extend(len(play.steps) for play, _ in batch)
        return build_views(db, batch)

    monkeypatch.setattr(feedback, "build_feedback_views", build_when_released)
    with ThreadPoolExecutor(1) as pool:
        try:
            blocked = pool.submit(post_move, client, first, 1)
            assert is_started.wait(120)
            pages = [post_move(client, second, sequence).text for sequence in (1, 2)]
            pages.append(blocked.result().text)
        finally:
            is_released.set()
    assert len(read_rows(db, moves)) == 3
    assert all('id="scene"' in page and 'id="insight"' not in page for page in pages)
    earlier, latest, other = (client.get(re.search(r'feedback-url="(.*?)"', p)[1]) for p in pages)
    assert earlier.text == latest.text
    assert "What 1 move says" in other.text
    assert "What 2 moves say" in latest.text
    assert latest.text.strip() in client.get(second).text
    assert "What 3 moves say" in post_move(client, second, 3).text
    assert rendered_counts == [1, 2, 3]


def get_process_id(state, is_valid=True):
    if not is_valid:
        raise LookupError(state)
    return os.getpid()


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not fork")
@pytest.mark.filterwarnings("ignore:.*multi-threaded")
def test_forked_process_raises_errors_and_its_parent_takes_over():
    process = ForkedProcess(lambda: "state")
    process.start()
    child_id = process.call(get_process_id)
    assert child_id != os.getpid()
    with pytest.raises(LookupError, match="state"):
        process.call(get_process_id, is_valid=False)
    assert process.call(get_process_id) == child_id
    os.kill(child_id, signal.SIGKILL)
    os.waitpid(child_id, 0)
    assert [process.call(get_process_id) for _ in range(2)] == [os.getpid()] * 2


def test_batch_selection_equals_single_selection():
    design = Design(model=COINS.model, boards=POOL.boards + COINS.boards, adaptive=POOL.adaptive)
    histories = [[Move(board, 1, 1, 1, "right")] for board in range(1, 7)]
    histories += [[Move(6, 1, 1, 1, "stay"), *moves] for moves in histories[:5]]
    histories.append([Move(board, 1, 1, 1, "stay") for board in (3, 1, 2)])
    expected = [next_board(design, moves) for moves in histories]
    assert select_next_boards(design, histories) == expected
    assert len(set(expected)) > 2


def test_batches_hold_one_group_and_groups_take_turns():
    batches, is_released = [], Event()

    def process(tasks):
        assert is_released.wait(120)
        batches.append(batch := [next(tasks)])
        return batch

    async def submit_all():
        executor = BatchExecutor("test", process)
        futures = [executor.submit(task, group=task[0]) for task in ("x0", "a1", "a2", "b1", "b2")]
        is_released.set()
        return await asyncio.gather(*futures)

    assert asyncio.run(submit_all()) == ["x0", "a1", "a2", "b1", "b2"]
    assert batches == [["x0"], ["a1"], ["b1"], ["a2"], ["b2"]]


@sqlite_only
def test_tables_of_open_study_with_feedback_are_built_ahead(app, db, owner, monkeypatch):
    StudyClient(owner, ["game"], COINS, feedback="live")
    clear_design_caches()
    WarmUp(db, app.state.templates, app.state.feedback_renderer).prepare_studies()
    monkeypatch.setattr(weighted_samples, "_BoardTable", None)
    assert posterior(COINS, [Move(2, 1, 1, 1, "stay")]).summary().traits


@sqlite_only
@pytest.mark.parametrize("design", [ROUTE, MIXED], ids=["route", "mixed"])
def test_positions_of_open_study_are_rendered_ahead(
    app, db, owner, anonymous_client, monkeypatch, design
):
    study = StudyClient(owner, ["game"], design, texts={"board": f"Board of {design.name}"})
    WarmUp(db, app.state.templates, app.state.feedback_renderer).prepare_studies()
    monkeypatch.setattr(play_view, "list_controls", None)
    page = study.enrol(anonymous_client)
    for _ in range(design.total_moves - 1):
        url, form = fill_next_form(page)
        page = anonymous_client.post(url, data=form).raise_for_status()
    assert len(read_rows(db, moves)) == design.total_moves - 1


def test_estimator_yields_only_while_moves_arrive(db, owner, anonymous_client, monkeypatch):
    path = StudyClient(owner, ["game"], COINS).enrol(anonymous_client).url.path
    monkeypatch.setattr(estimator, "RATE_WINDOW_SECONDS", 3600)
    monkeypatch.setattr(estimator, "BUSY_RATE_PER_CPU", 1.5 / 3600 / os.process_cpu_count())
    states = []
    for sequence in (1, 2):
        post_move(anonymous_client, path, sequence)
        states.append(estimator.is_server_busy(db))
    db.execute_write(moves.update().values(created_at=get_utc_now() - timedelta(hours=2)))
    assert [*states, estimator.is_server_busy(db)] == [False, True, False]


@pytest.mark.parametrize(("item_count", "min_hit_rate"), [(44, 0.6), (60, 0.2)])
def test_table_cache_keeps_hits_beyond_its_capacity(item_count, min_hit_rate):
    cache, hit_count, lookup_count = TableCache(40), 0, 50 * item_count
    cache["hot"] = item = memoryview(b"x")
    for key in range(lookup_count):
        assert cache["hot"] is item
        hit_count += cache.get(key % item_count) is not None
        cache[key % item_count] = item
    assert hit_count / lookup_count > min_hit_rate
    assert cache.currsize == 40
