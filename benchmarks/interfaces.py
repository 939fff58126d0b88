"""Time every feature through every interface, on a typical input and one ten times as large.

Fails if a cost grows faster than its limit allows, or if a page is slow. Times are the CPU time
of the process that does the work, on one thread. Requires Linux.
"""

from collections.abc import Callable, Iterator
from functools import partial

from benchmarks import interfaces_features, interfaces_local, interfaces_web
from benchmarks.harness import Benchmark
from benchmarks.interfaces_cases import TimingCase, compare_scales

PARTS = {
    "starting": interfaces_local.iter_startup_cases,
    "lists": interfaces_web.iter_list_cases,
    "designs": interfaces_web.iter_design_cases,
    "studies": interfaces_web.iter_study_cases,
    "negotiations": interfaces_web.iter_negotiation_cases,
    "files": interfaces_features.iter_file_cases,
    "sessions": interfaces_features.iter_session_cases,
    "validation": interfaces_features.iter_validation_cases,
    "analyses": interfaces_local.iter_analysis_cases,
    "python": interfaces_local.iter_python_cases,
    "commands": interfaces_local.iter_command_cases,
}
ROW_FORMAT = "  {:<34}{:<8}{:<24}{:>8}{:>8}{:>8}{:>7}  {}"


def tabulate_part(part: Callable[[int], Iterator[TimingCase]], bench: Benchmark) -> None:
    """Print a row for each case of `part`, which sets up the data for a scale and yields cases."""
    header = ("", "through", "usual, ten times", "ms", "ms", "first", "growth", "allowed")
    print(ROW_FORMAT.format(*header))
    for small, large in zip(part(1), part(10), strict=True):
        small_seconds, large_seconds, cold_seconds, failures = compare_scales(small, large)
        bench.has_failed |= bool(failures)
        sizes = f"{small.size:,}, {large.size:,} {small.unit}" if small.size else ""
        times = (f"{1000 * value:,.0f}" for value in (small_seconds, large_seconds, cold_seconds))
        growth, verdict = f"{large_seconds / small_seconds:.1f}", [small.cost_limit.name, *failures]
        row = ROW_FORMAT.format(
            small.feature, small.interface, sizes, *times, growth, "  ".join(verdict)
        )
        print(row, flush=True)


if __name__ == "__main__":
    parts = {name: partial(tabulate_part, part) for name, part in PARTS.items()}
    Benchmark(__doc__, parts | {"referee": interfaces_local.compare_with_referee}).run()
