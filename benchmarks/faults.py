"""Kill processes, restart the database and fill the disk under load, and count lost data.

Requires Linux and the PostgreSQL binaries. The disk parts mount a tmpfs, which requires root.
"""

import os
import random
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import groupby, product

os.environ["OMP_NUM_THREADS"] = "1"  # limits each worker to one core

import sqlalchemy as sa
from benchmarks.faults_cluster import run_cluster, serve_with_full_cache
from benchmarks.faults_players import PlayerPool, select_stored_moves
from benchmarks.harness import Benchmark
from tests.app.servers import wait_until
from tests.app.study_helpers import StudyClient

from playprint.designs import Adaptive, Design
from playprint.designs.presets import PRESETS
from playprint.designs.requests import DesignRequest
from playprint.environment.boards import Board, Move
from playprint_app.designs.repository import get_design
from playprint_app.jobs.heartbeat import count_live_workers
from playprint_app.play.estimates import compute_estimates
from playprint_app.play.estimator import complete_pending_moves
from playprint_app.play.tables import moves, plays

KILL_COUNT = 50
MOVES_BETWEEN_KILLS = 40
SEARCH_COUNT = 8
PLAYS_PER_STUDY = 20
UNAVAILABLE, DISK_FULL = "database is unavailable", "disk is full"


def sample_adaptive_pool(seed, boards, rounds):
    rng = random.Random(seed)

    def sample_cell():
        coin = (rng.randint(1, 20), -rng.randint(1, 20))
        return coin if rng.random() < 0.3 else rng.randint(-9, 9)

    grids = ([[sample_cell() for _ in range(4)] for _ in range(3)] for _ in range(boards))
    return Design(
        model=PRESETS["human"].model,
        boards=[Board(moves=5, payoffs=grid) for grid in grids],
        adaptive=Adaptive(rounds=rounds),
    )


def create_study(site, design):
    return StudyClient(site.owner, ["game"], design, recruitment={"cap": 10**6})


def create_small_study(site):
    return create_study(site, sample_adaptive_pool(0, boards=8, rounds=3))


def count_wrong_estimates(db):
    """Compare the stored estimates of every move with those computed in this process."""
    rows = db.fetch_rows(
        sa.select(moves, plays.c.design_id).join(plays).order_by(*moves.primary_key)
    )
    count = 0
    for _, play_rows in groupby(rows, lambda row: row.play_id):
        played = []
        for row in play_rows:
            played.append(Move(row.board, row.move, row.row, row.col, row.action))
            expected = compute_estimates(get_design(db, row.design_id), played)
            count += expected != (row.summary, row.estimates)
    return count


def check_nothing_lost(bench, site, players, min_move_count):
    lost, duplicated = players.count_lost_and_duplicated(site.db)
    outcomes = site.wait_for_outcomes()
    bench.check("moves acknowledged", len(players.acknowledged), low=min_move_count)
    bench.check("moves lost", lost, high=0)
    bench.check("moves doubled", duplicated, high=0)
    bench.check(
        "replies neither good nor 503", sum(s != 503 for s, _ in players.error_responses), high=0
    )
    wait_until(lambda: not site.db.fetch_rows(sa.select(moves).filter_by(summary=None)))
    bench.check("moves with wrong estimates", count_wrong_estimates(site.db), high=0)
    bench.check("jobs", len(outcomes), low=1)
    bench.check("jobs not done exactly once", len(outcomes) - outcomes.count(("done", 1)), high=0)


def measure_kills(bench, dialect):
    """Kill and restart random processes, then kill one worker with running jobs permanently."""
    count = bench.options.seeds or KILL_COUNT
    with run_cluster(dialect, web_count=2) as site:
        players = PlayerPool(create_small_study(site), site.web_nodes)
        workers = [site.add_worker(), site.add_worker()]
        with players.play_in_background():
            for _ in range(count):
                site.start_searches(4 - site.count_unfinished())
                players.wait_for_moves(MOVES_BETWEEN_KILLS)
                time.sleep(random.random())
                node = random.choice([*site.web_nodes, *workers])
                node.kill()
                node.start()
        workers[0].kill()
        bench.check("kills", count)
        bench.check("requests cut off by a kill", len(players.interrupted_requests))
        check_nothing_lost(bench, site, players, count * MOVES_BETWEEN_KILLS)


def simulate_outage(bench, site, start_outage, end_outage, cause):
    """Run an outage under load, and return the status code of `/ready` during it."""
    players = PlayerPool(create_small_study(site), site.web_nodes)
    site.add_worker()
    site.start_searches(2)
    with players.play_in_background():
        players.wait_for_moves(MOVES_BETWEEN_KILLS)
        wait_until(lambda: count_live_workers(site.db))
        start_outage()
        try:
            wait_until(lambda: players.error_responses, 90)
            time.sleep(4)
            readiness = site.owner.get("/ready").status_code
        finally:
            end_outage()
        players.wait_for_moves(MOVES_BETWEEN_KILLS)
    site.start_searches(1)
    unexplained_count = sum(cause not in text for _, text in players.error_responses)
    bench.check("readiness after it", site.owner.get("/ready").status_code, high=200)
    bench.check(
        f"of {len(players.error_responses)} refusals, those without '{cause}'",
        unexplained_count,
        high=0,
    )
    check_nothing_lost(bench, site, players, 2 * MOVES_BETWEEN_KILLS)
    return readiness


def measure_database_restart(bench):
    with run_cluster("postgresql") as site:
        readiness = simulate_outage(
            bench, site, site.postgres.kill, site.postgres.start, UNAVAILABLE
        )
        bench.check("readiness during the fault", readiness, low=503, high=503)


def measure_full_sqlite_disk(bench):
    with run_cluster("sqlite", small_disk=True) as site:
        readiness = simulate_outage(bench, site, site.fill_disk, site.release_disk, DISK_FULL)
        bench.check("readiness during the fault", readiness, low=503, high=503)


def measure_full_postgresql_disk(bench):
    """Readiness is not checked: a web process stays ready while it can read the database."""
    with run_cluster("postgresql", small_disk=True) as site:
        simulate_outage(bench, site, site.fill_disk, site.release_disk, DISK_FULL)


def measure_alternating_servers(bench):
    with run_cluster("postgresql", web_count=2) as site:
        study = create_study(site, sample_adaptive_pool(1, boards=24, rounds=4))
        columns = [c.name for c in moves.c if c.name not in ("play_id", "created_at")]
        records = []
        for web_nodes in (site.web_nodes[:1], site.web_nodes):
            players = PlayerPool(study, web_nodes)
            tokens = [players.enrol_participant() for _ in range(4)]
            with site.db.write() as connection:
                connection.execute(plays.update().values(seed="the same coins for all"))
            for seed, token in enumerate(tokens):
                players.play(token, seed)
            complete_pending_moves(site.db, set())
            stored = site.db.fetch_rows(select_stored_moves(*columns))
            records.append([row[1:] for row in stored if row.token in tokens])
        bench.check("moves compared", len(records[0]), low=80)
        differing = sum(first != second for first, second in zip(*records, strict=True))
        bench.check("moves whose board, outcome or estimates differ", differing, high=0)


def measure_worker_scaling(bench):
    with run_cluster("postgresql") as site:
        seconds = []
        for count, core in zip((1, 2), sorted(os.sched_getaffinity(0)), strict=False):
            # One core simulates one machine. Without pinning, a single worker would use both.
            os.sched_setaffinity(site.add_worker().process.pid, {core})
            wait_until(lambda count=count: count_live_workers(site.db) == count)
            site.start_searches(2 * count)  # warm-up: the first job includes import time
            site.wait_for_outcomes()
            start = time.monotonic()
            site.start_searches(SEARCH_COUNT, "standard")
            failed = sum(outcome != ("done", 1) for outcome in site.wait_for_outcomes())
            seconds.append(time.monotonic() - start)
            bench.check(f"seconds for {SEARCH_COUNT} searches, {count} at work", seconds[-1])
        bench.check("jobs not done exactly once", failed, high=0)
        bench.check("speed-up", seconds[0] / seconds[1], low=1.7)


def measure_memory(bench):
    """Measure peak memory while default-size pools are played and monitored."""
    default_request = DesignRequest(layout="grid", adaptive=True)
    pools = [
        sample_adaptive_pool(seed, default_request.pool_size, default_request.boards)
        for seed in range(5)
    ]
    spawned_cluster = run_cluster("sqlite", method="spawn", serve=serve_with_full_cache)
    with spawned_cluster as site, ThreadPoolExecutor(10) as threads:
        study_clients = [create_study(site, pool) for pool in pools]
        player_pools = [PlayerPool(study, site.web_nodes) for study in study_clients]
        results = threads.map(
            lambda players: players.play(players.enrol_participant()),
            player_pools * PLAYS_PER_STUDY,
        )
        for study, page in product(study_clients, ("", "/monitor", "/tables/participants.csv")):
            site.owner.get(study.url + page).raise_for_status()
        list(results)
        bench.check(
            f"moves in five studies with pools of {default_request.pool_size}",
            sum(len(players.acknowledged) for players in player_pools),
        )
        bench.check("the web process's peak MB", site.web_nodes[0].read_peak_megabytes(), high=1000)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # run cleanup on SIGTERM too
    parts = {
        "kill-sqlite": partial(measure_kills, dialect="sqlite"),
        "kill-postgresql": partial(measure_kills, dialect="postgresql"),
        "disk-sqlite": measure_full_sqlite_disk,
        "disk-postgresql": measure_full_postgresql_disk,
        "restart": measure_database_restart,
        "alternate": measure_alternating_servers,
        "workers": measure_worker_scaling,
        "memory": measure_memory,
    }
    Benchmark(__doc__, parts).run()
