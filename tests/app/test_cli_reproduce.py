import pytest
from typer.testing import CliRunner

from playprint.paper import reproduction
from playprint_app.cli.reproduce import commands


@pytest.fixture
def started_runs(monkeypatch):
    """Stub the reproduction, which is slow and tested separately, and record its arguments."""
    started = []

    class CompletedTask:
        progress = 1

        def __init__(self, quick, seed):
            started.append((quick, seed))

        def result(self):
            return {"report.html": b"<p>", "table-1.csv": b"game"}

    monkeypatch.setattr(reproduction, "Reproduction", CompletedTask)
    return started


def test_reproduce_writes_files_and_prints_report_path(tmp_path, started_runs):
    output_path = tmp_path / "new" / "paper"
    run = CliRunner().invoke(commands, ["--out", str(output_path), "--quick", "--seed", "3"])
    assert (run.exit_code, started_runs) == (0, [(True, 3)])
    assert {file.name: file.read_bytes() for file in output_path.iterdir()} == {
        "report.html": b"<p>",
        "table-1.csv": b"game",
    }
    assert str(output_path / "report.html") in run.output


@pytest.mark.parametrize("output_path", ["notes.txt", "notes.txt/paper"])
def test_reproduce_rejects_invalid_output_directory_before_starting(
    tmp_path, started_runs, output_path
):
    (tmp_path / "notes.txt").write_text("mine")
    assert CliRunner().invoke(commands, ["--out", str(tmp_path / output_path)]).exit_code != 0
    assert started_runs == []
    assert (tmp_path / "notes.txt").read_text() == "mine"
