from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from playprint import design
from playprint.core.threads import create_thread_pool


@pytest.fixture
def set_thread_count():
    original = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(original)


def test_search_threads_limit_only_themselves(set_thread_count):
    set_thread_count(2)
    with create_thread_pool() as own, ThreadPoolExecutor(1) as other:
        counts = [executor.submit(torch.get_num_threads).result() for executor in (own, other)]
    assert [*counts, torch.get_num_threads()] == [1, 2, 2]


def test_result_does_not_depend_on_the_thread_count(short_schedule, set_thread_count):
    results = []
    for count in 1, 3:
        set_thread_count(count)
        results.append(design(boards=6, moves=2, adaptive=True, effort="quick"))
    assert results[0] == results[1]
