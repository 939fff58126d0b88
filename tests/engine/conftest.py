import pytest

from playprint.search import schedule, simulated_players


@pytest.fixture
def short_schedule(monkeypatch):
    """Shortens stages and reduces the point counts, for tests that ignore board quality."""

    def shorten_task(task):
        return task._replace(
            stages=[s._replace(steps=2, groups=min(s.groups, 4)) for s in task.stages]
        )

    def build_schedule(request):
        return [
            phase._replace(tasks=list(map(shorten_task, phase.tasks)), players=phase.players // 8)
            for phase in schedule.build_schedule(request)
        ]

    monkeypatch.setattr("playprint.search.exact.build_schedule", build_schedule)
    monkeypatch.setattr(simulated_players, "POINT_COUNT", 512)
    monkeypatch.setattr(simulated_players, "SELECTION_POINTS", 256)
    monkeypatch.setattr(simulated_players, "MODEL_POINT_COUNT", 128)
