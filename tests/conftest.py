"""Shared test setup: one torch thread, no skips in CI, and a temporary PostgreSQL server."""

import gc
import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from tests.postgres import PG_CTL, Postgres

from playprint.designs.library import load_library_results
from playprint.players import catalog

os.environ.setdefault("OMP_NUM_THREADS", "1")
for name in [name for name in os.environ if name.startswith("PLAYPRINT_")]:
    del os.environ[name]  # tests must never use a developer's database

gc.set_threshold(20_000)  # a full collection traverses all of PyTorch's objects

base_settings = settings(deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow])
settings.register_profile("quick", base_settings, max_examples=200, derandomize=True)
settings.register_profile("deep", base_settings, max_examples=10_000, derandomize=False)
settings.load_profile("quick")


def forbid_skip_in_ci(report):
    if os.environ.get("CI") and report.skipped and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"CI allows no skips. {report.longrepr[-1]}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return forbid_skip_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return forbid_skip_in_ci((yield))


def pytest_collection_modifyitems(items):
    """End with the app's short modules, so that the workers finish at about the same time."""
    items.sort(key=lambda item: item.nodeid.startswith("tests/app/"))


@pytest.fixture(autouse=True, scope="module")
def isolate_player_models():
    """Unregister a module's own player models, so that no result depends on the modules' order."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(catalog, "_registered", dict(catalog._registered))
        yield


@pytest.fixture(scope="module")
def short_chains():
    """Halve the minimum length of population fits. They still run until their diagnostics pass."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("playprint.population.convergence.MIN_ITERATIONS", 16)
        yield


@pytest.fixture
def blank_figures(monkeypatch):
    """Skip the rendering of figure files, for a test that reads none."""
    monkeypatch.setattr("playprint.plots.panels.to_bytes", lambda figure, format: b"blank")


@pytest.fixture
def stored_comparison(monkeypatch):
    """Give reports the library's comparison with gambles, for a test that does not read it."""
    monkeypatch.setattr(
        "playprint.evaluation.report.Reporting._create_comparison_task",
        lambda _: load_library_results("lanes")["comparison"],
    )


@pytest.fixture(scope="session")
def postgres():
    if PG_CTL is None:
        pytest.skip("PostgreSQL is not installed (no pg_ctl found)")
    with tempfile.TemporaryDirectory(prefix="playprint-pg-") as directory:
        server = Postgres(Path(directory), fsync=False)
        yield server
        server.kill()
