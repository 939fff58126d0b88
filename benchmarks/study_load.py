"""The load generator: simulated players, each an asyncio task with an aiohttp connection."""

import asyncio
import gc
import random
import re
import time
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import aiohttp
import numpy as np
import torch
import uvloop

from playprint.designs import Design
from playprint.environment.boards import Move
from playprint.inference.adaptive import next_board
from playprint.inference.batch_selection import select_next_boards
from playprint.mdp.choice_table import get_choice_table
from playprint.players.priors import get_prior

HOST = "127.0.0.1"
RUN_TIMEOUT_SECONDS = 120


class MoveResponse(NamedTuple):
    """The number of moves that the feedback covers, and the request for any deferred rest."""

    feedback_count: int
    fetch_feedback: Callable[[], Awaitable[int]] | None = None
    delay_seconds: float = 0


MoveSender = Callable[[int, Move], Awaitable[MoveResponse]]
Connector = Callable[[aiohttp.ClientSession], AbstractAsyncContextManager[MoveSender]]


@dataclass
class LoadResult:
    latencies: list[float] = field(default_factory=list)
    # Until each move's feedback, or that of a later move, has arrived.
    feedback_latencies: list[float] = field(default_factory=list)
    deferred_count: int = 0
    seconds: float = 0

    @property
    def rate(self) -> float:
        return len(self.latencies) / self.seconds


def compute_percentile_ms(latencies: Sequence[float], percentile: float) -> float:
    return 1000 * float(np.percentile(latencies, percentile))


def simulate_scripts(design: Design, player_count: int, seed: int) -> list[list[Move]]:
    """Simulate players from the prior, on the boards that a server selects for them."""
    generator, prior = torch.Generator().manual_seed(seed), get_prior(design)
    table, scripts = get_choice_table(design), [[] for _ in range(player_count)]
    traits = prior.compute_traits(prior.sample_positions(player_count, generator))
    rows = table.simulate_plays(traits, generator).rows.split(table.move_counts.tolist(), 1)
    boards = [next_board(design, [])] * player_count
    while all(boards):
        for index, (script, board) in enumerate(zip(scripts, boards, strict=True)):
            script += table.get_moves(rows[board - 1][index].tolist())
        boards = select_next_boards(design, scripts)
    return scripts


def run_load(
    connectors: Sequence[Connector],
    scripts: Sequence[Sequence[Move]],
    concurrency: int,
    interval: float = 0,
    until: Callable[[], bool] = lambda: False,
) -> LoadResult:
    """Send each script's moves through its connector, and return the latencies.

    With a nonzero `interval`, latency is measured from the move's scheduled time, which avoids
    coordinated omission during a stall. Otherwise a player moves as soon as they have the feedback
    on their last move, which they fetch without delay.
    """
    result, generator = LoadResult(), random.Random(0)

    async def run_player(send: MoveSender, script: Sequence[Move]) -> None:
        first, due_times = time.perf_counter() + generator.random() * interval, deque()
        fetching = None

        def record_feedback(move_count: int) -> None:
            while due_times and due_times[0][0] <= move_count:
                result.feedback_latencies.append(time.perf_counter() - due_times.popleft()[1])

        async def load_feedback(fetch: Callable[[], Awaitable[int]], delay: float) -> None:
            await asyncio.sleep(delay)
            record_feedback(await fetch())

        for sequence, move in enumerate(script, 1):
            due = first + (sequence - 1) * interval if interval else time.perf_counter()
            if interval:
                await asyncio.sleep(due - time.perf_counter())
            if until():
                break
            due_times.append((sequence, due))
            feedback_count, fetch, delay = await send(sequence, move)
            result.latencies.append(time.perf_counter() - due)
            result.deferred_count += fetch is not None
            record_feedback(feedback_count)
            if fetching:
                fetching.cancel()
            if fetch and not interval:
                record_feedback(await fetch())
            is_deferred = fetch and interval
            fetching = asyncio.create_task(load_feedback(fetch, delay)) if is_deferred else None
        if fetching:
            await fetching

    async def run_players() -> None:
        semaphore = asyncio.Semaphore(concurrency)
        session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(),
            skip_auto_headers=("Accept", "Accept-Encoding", "User-Agent"),
        )

        async def connect_player(connect: Connector, script: Sequence[Move]) -> None:
            async with semaphore, connect(session) as send:
                await run_player(send, script)

        async with session, asyncio.timeout(RUN_TIMEOUT_SECONDS):
            await asyncio.gather(*map(connect_player, connectors, scripts, strict=True))

    gc.freeze()  # a collection of PyTorch's objects here would count as the server's latency
    started = time.perf_counter()
    uvloop.run(run_players())
    result.seconds = time.perf_counter() - started
    return result


def read_cpu_seconds(pid: int) -> float:
    """Read the Linux CPU clock of process `pid`. /proc has a resolution of only 10 ms."""
    return time.clock_gettime(~pid << 3 | 2)


def read_megabytes(pid: int, name: str = "VmRSS", file: str = "status") -> float:
    """Read the field `name` of a /proc `file` of process `pid`; by default its resident memory."""
    return int(re.search(rf"{name}:\s+(\d+)", Path(f"/proc/{pid}/{file}").read_text())[1]) * 1024e-6


def read_total_megabytes(pids: Sequence[int], at_peak: bool = False) -> float:
    """Sum the proportional set sizes of `pids`, in which a page that they share counts once."""
    total = sum(read_megabytes(pid, "Pss", "smaps_rollup") for pid in pids)
    return total + at_peak * sum(read_megabytes(pid, "VmHWM") - read_megabytes(pid) for pid in pids)
