"""Load-test studies, and compare them with oTree: `make bench-study ARGS="fixed twenty-designs"`.

The servers listen on loopback and share this machine with the load generator. Players are
simulated from the model, and play whole games of the library's designs. Requires Linux, for the
servers' CPU time and memory, and 3 GB of disk for the million rows.
"""

import csv
import io
import random
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import count

import httpx2
from benchmarks.harness import Benchmark
from benchmarks.study_load import (
    compute_percentile_ms,
    read_cpu_seconds,
    read_megabytes,
    read_total_megabytes,
    run_load,
    simulate_scripts,
)
from benchmarks.study_otree import run_otree
from benchmarks.study_playprint import PlayprintClient, run_playprint
from tests.app.servers import wait_until

from playprint.designs import Design
from playprint.designs.library import load_library_design

CONCURRENCY = 50
WARM_UP_PLAYER_COUNT = 5
SEED_PARTICIPANT_COUNT = 100
MAX_P99_MS = 150
MAX_PLAY_MEGABYTES = 500
MAX_EXPORT_MEGABYTES = 50

# Every simulation has a new seed, so that no result is cached.
seeds = count(100)


def create_variant(design: Design, seed: int) -> Design:
    """Shuffle the boards. The result has another fingerprint, so it shares no cached table."""
    boards = random.Random(seed).sample(design.boards, len(design.boards))
    return Design(name=f"Variant {seed}", model=design.model, boards=boards)


def prepare_study(server: PlayprintClient, design: Design, player_count: int, feedback="never"):
    """Return the id of a new study, and a connector and a script for each of its players."""
    study_id, connectors = server.create_load_study(design, player_count, feedback)
    return study_id, connectors, simulate_scripts(design, player_count, next(seeds))


def create_played_study(
    server: PlayprintClient, design: Design, player_count: int, feedback="never"
):
    study_id, connectors, scripts = prepare_study(server, design, player_count, feedback)
    run_load(connectors, scripts, CONCURRENCY)
    server.wait_for_estimates()
    return study_id


def create_large_study(server: PlayprintClient, min_row_count: int) -> str:
    """Create a study with at least `min_row_count` moves, and return its id."""
    study_id = create_played_study(server, load_library_design("lanes"), SEED_PARTICIPANT_COUNT)
    server.multiply_participants(study_id, -(-min_row_count // server.count_stored_moves(study_id)))
    return study_id


def compare_move_rates(bench, key: str, feedback: str, min_ratio: float | None) -> None:
    """Let `CONCURRENCY` players at a time play the same scripts on each server, without pause."""
    design = load_library_design(key)
    with run_playprint() as server:
        columns = server.get_move_columns(
            create_played_study(server, design, WARM_UP_PLAYER_COUNT, feedback)
        )
        _, connectors, scripts = prepare_study(server, design, bench.options.players, feedback)
        rate = measure_move_rate(bench, "Playprint", server, connectors, scripts)
    with run_otree(columns, design, feedback == "live") as otree:
        warm_up = simulate_scripts(design, WARM_UP_PLAYER_COUNT, next(seeds))
        run_load(otree.create_connectors(len(warm_up)), warm_up, CONCURRENCY)
        connectors = otree.create_connectors(len(scripts))
        otree_rate = measure_move_rate(bench, "oTree", otree, connectors, scripts)
    bench.check("times oTree's rate", rate / otree_rate, low=min_ratio)


def measure_move_rate(bench, name: str, server, connectors, scripts) -> float:
    cpu, stored_count = sum(map(read_cpu_seconds, server.pids)), server.count_stored_moves()
    run = run_load(connectors, scripts, CONCURRENCY)
    bench.check(f"{name}: moves a second", run.rate)
    if isinstance(server, PlayprintClient):
        bench.check(f"{name}: seconds until all estimates are stored", server.wait_for_estimates())
    # oTree commits a move after its response.
    wait_until(lambda: server.count_stored_moves() - stored_count == sum(map(len, scripts)), 10)
    cpu = sum(map(read_cpu_seconds, server.pids)) - cpu
    bench.check(f"{name}: ms of CPU a move, in all processes", 1000 * cpu / len(run.latencies))
    return run.rate


def measure_latency(
    bench,
    key: str,
    design_count: int = 1,
    feedback: str = "never",
    has_job: bool = False,
    polled_pages: tuple[str, ...] = (),
) -> None:
    """Let all players start within one second on a new server, and make a move every second."""
    design = load_library_design(key)
    designs = [design, *(create_variant(design, seed) for seed in range(1, design_count))]
    with run_playprint() as server:
        idle_megabytes, connectors, scripts = read_total_megabytes(server.pids), [], []
        for variant in designs:
            study = prepare_study(
                server, variant, bench.options.participants // design_count, feedback
            )
            connectors += study[1]
            scripts += study[2]
        if has_job:
            job = f"/jobs/{server.call_api('POST', '/jobs', {'effort': 'thorough'})['id']}"
            wait_until(lambda: server.call_api("GET", job)["progress"] > 0)
        cpu = read_cpu_seconds(server.pid)
        with server.poll_pages([f"/studies/{study[0]}/{page}" for page in polled_pages]):
            run = run_load(connectors, scripts, len(connectors), interval=1)
        cpu = read_cpu_seconds(server.pid) - cpu
        bench.check("median ms", compute_percentile_ms(run.latencies, 50))
        bench.check("p99 ms", compute_percentile_ms(run.latencies, 99), high=MAX_P99_MS)
        if feedback == "live":
            bench.check("fraction of feedback deferred", run.deferred_count / len(run.latencies))
            bench.check("median ms to feedback", compute_percentile_ms(run.feedback_latencies, 50))
            p99 = compute_percentile_ms(run.feedback_latencies, 99)
            bench.check("p99 ms to feedback", p99, high=MAX_P99_MS)
        bench.check("ms of the web process's CPU a move", 1000 * cpu / len(run.latencies))
        bench.check("moves lost", sum(map(len, scripts)) - server.count_stored_moves(), 0, 0)
        assert not has_job or server.call_api("GET", job)["status"] == "running"
        bench.check("moves whose estimates are still pending", server.count_pending_moves())
        growth = read_total_megabytes(server.pids, at_peak=True) - idle_megabytes
        bench.check(
            "peak MB above idle, in all processes",
            growth,
            high=None if has_job else MAX_PLAY_MEGABYTES,
        )


def compare_export_rates(bench) -> None:
    with run_playprint() as server:
        columns = server.get_move_columns(
            create_played_study(server, load_library_design("lanes"), 1)
        )
        path = f"/api/v1/studies/{create_large_study(server, bench.options.rows)}/tables/moves.csv"
        header, *table = csv.reader(io.StringIO(server.http.get(path).content.decode("utf-8-sig")))
        with run_otree(columns) as otree:
            otree.replace_moves(header, iter(table))
            rates = []
            for name, client, url in (
                ("Playprint", server, path),
                ("oTree", otree, "/api/export_app_custom?app=game"),
            ):
                started = time.perf_counter()
                assert download_csv(client.http, url, client.pids[0])[0] == len(table)
                rates.append(len(table) / (time.perf_counter() - started))
                bench.check(f"{name}: rows of {len(header)} columns a second", rates[-1])
    bench.check("times oTree's rate", rates[0] / rates[1], low=2)


def measure_large_export(bench) -> None:
    with run_playprint() as server, ThreadPoolExecutor(1) as pool:
        study_id = create_large_study(server, 10 * bench.options.rows)
        _, connectors, scripts = prepare_study(server, load_library_design("lanes"), CONCURRENCY)
        path = f"/api/v1/studies/{study_id}/tables/moves.csv"
        export = pool.submit(download_csv, server.http, path, server.pid)
        run = run_load(connectors, scripts, CONCURRENCY, interval=1, until=export.done)
        row_count, growth = export.result()
        bench.check("rows missing", server.count_stored_moves(study_id) - row_count, 0, 0)
    bench.check(f"seconds for {row_count:,} rows", run.seconds)
    bench.check("MB more memory", growth, high=MAX_EXPORT_MEGABYTES)
    bench.check("p99 ms of moves meanwhile", compute_percentile_ms(run.latencies, 99), high=100)


def download_csv(http: httpx2.Client, url: str, pid: int) -> tuple[int, float]:
    """Stream a CSV file, and return its row count and the server's peak memory growth in MB."""
    lines, before = 0, read_megabytes(pid)
    peak = before
    with http.stream("GET", url) as response:
        for chunk in response.raise_for_status().iter_bytes(2**20):
            lines += chunk.count(b"\n")
            peak = max(peak, read_megabytes(pid))
    return lines - 1, peak - before


PARTS = {
    "fixed": partial(compare_move_rates, key="lanes", feedback="never", min_ratio=8),
    "adaptive": partial(compare_move_rates, key="adaptive-gambles", feedback="never", min_ratio=2),
    "feedback": partial(compare_move_rates, key="lanes", feedback="live", min_ratio=None),
    "five-designs": partial(measure_latency, key="lanes", design_count=5),
    "twenty-designs": partial(measure_latency, key="lanes", design_count=20),
    "adaptive-lanes": partial(measure_latency, key="adaptive-lanes"),
    "adaptive-gambles": partial(measure_latency, key="adaptive-gambles"),
    "live-feedback": partial(measure_latency, key="lanes", feedback="live"),
    "monitored": partial(measure_latency, key="lanes", polled_pages=("monitor", "projector")),
    "design-job": partial(measure_latency, key="lanes", has_job=True),
    "export": compare_export_rates,
    "million": measure_large_export,
}

if __name__ == "__main__":
    Benchmark(__doc__, PARTS, players=100, participants=300, rows=100_000).run()
