import pandas as pd
import pytest
from typer.testing import CliRunner

from playprint.core.errors import InputError
from playprint.negotiation.simulation import simulate_offers
from playprint_app.cli import app


def run_explain(table, output_directory, *options):
    arguments = [
        "explain",
        str(table),
        "--out",
        str(output_directory),
        "--max-length",
        "5",
        *options,
    ]
    return CliRunner().invoke(app, arguments, catch_exceptions=False).stdout


@pytest.fixture
def offers():
    table = simulate_offers(8)
    return table.assign(own_offer_payoff=table["own_offer_payoff"] + 0.5)


def test_explain_output_is_independent_of_input_format(offers, tmp_path):
    offers.to_csv(tmp_path / "clean.csv", index=False)
    uppercase_table = offers.rename(columns=lambda name: name.upper().replace("_", " "))
    uppercase_table.to_excel(tmp_path / "book.xlsx", index=False, startrow=2)
    european = uppercase_table.to_csv(index=False, sep=";", decimal=",").replace("\n", "\n;;\n", 3)
    (tmp_path / "european.csv").write_text("My study\n\n" + european)
    outputs = []
    for name in ("clean.csv", "book.xlsx", "european.csv"):
        output_directory = tmp_path / "results" / name
        assert "Explained 8 of 8" in run_explain(
            tmp_path / name, output_directory, "--group", "svo"
        )
        outputs.append({path.name: path.read_bytes() for path in output_directory.iterdir()})
    assert outputs[0] == outputs[1] == outputs[2]
    assert b"<svg" in outputs[0]["report.html"]
    assert len(pd.read_csv(output_directory / "programs.csv")) == 8


def test_explain_rejects_unknown_group_before_writing(offers, tmp_path):
    offers.to_csv(tmp_path / "offers.csv")
    with pytest.raises(InputError, match="there is no column age"):
        run_explain(tmp_path / "offers.csv", tmp_path / "out", "--group", "age")
    assert not (tmp_path / "out").exists()


def test_explain_does_not_overwrite_input(offers, tmp_path):
    offers.to_csv(tmp_path / "fitted.csv")
    with pytest.raises(InputError, match="would overwrite"):
        run_explain(tmp_path / "fitted.csv", tmp_path)
    assert "own_offer_payoff" in pd.read_csv(tmp_path / "fitted.csv")
