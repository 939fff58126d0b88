import itertools

import pandas as pd
import pytest
from tests.choice_tables import simulate_choices

from playprint import Design, InputError, Lottery, import_choices, infer
from playprint.designs.schema import MAX_PLAYABLE_BOARDS
from playprint.mdp.choice_table import ChoiceTable
from playprint.population import analyse

PLAIN = b"subject,gain,loss,choice\na,20,10,1\na,10,15,0\nb,20,10,0\n"
PLAIN_TRIALS = [
    ("a", 0, (20, -10), "right"),
    ("a", 0, (10, -15), "stay"),
    ("b", 0, (20, -10), "stay"),
]
MIXED = [(gain, loss, 0, 0.5) for gain, loss in itertools.product((10, 20, 30), (5, 10, 15))]
GAINS = [(gain, 0, sure, 0.5) for gain, sure in itertools.product((20, 30, 40), (8, 12))]
LOSSES = [(0, loss, -sure, 0.5) for loss, _, sure, _ in GAINS]
WEIGHTED = [(40, 0, sure, p) for sure, p in itertools.product((5, 15, 25), (0.1, 0.5, 0.9))]


def list_trials(imported):
    rows = imported.moves[["participant", "board", "action"]].itertuples(index=False)
    return [(name, *imported.design.boards[n - 1].payoffs[0], action) for name, n, action in rows]


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (PLAIN, {}),
        (
            b"subjID\tgain\tloss\tcert\tgamble\na\t20\t-10\t0\t1\na\t10\t-15\t0\t0\nb\t20\t-10\t0\t0",
            {},
        ),
        (
            b"Wave 1\nParticipant;Gain;Loss;Probability;Accept\na;20,0;10;50%;TRUE\na;;;;\n"
            b"a;10;15;50%;false\nb;5;5;50%;NoResp\nb;20;10;50%;weakly_reject\nTotal;55;40;;1\n",
            {},
        ),
        (b"subject,gain,loss,respcat\na,20,10,1\na,9,9,-1\na,10,15,0\nb,20,10,0\n", {}),
        (
            b"who,up,down,key\na,20,10,f\na,10,15,j\nb,1,1,-1\nb,20,10,J\n",
            {
                "columns": {"participant": "who", "gain": "up", "loss": "down", "choice": "key"},
                "accept": ["f"],
                "missed": [-1],
            },
        ),
    ],
    ids=range(5),
)
def test_import_reads_usual_and_mapped_headers(content, options):
    assert list_trials(import_choices(content, **options)) == PLAIN_TRIALS


def test_import_reads_two_lotteries():
    header = b"subjID,opt1hprob,opt2hprob,opt1hval,opt1lval,opt2hval,opt2lval,choice\n"
    imported = import_choices(header + b"1,0.8,1,4,0,3,3,2\n1,0.3,0.5,-2,6,10,-8,1\n")
    assert list_trials(imported) == [
        ("1", Lottery(payoffs=(4, 0), probabilities=(0.8, 0.2)), 3, "right"),
        ("1", Lottery(payoffs=(6, -2), probabilities=(0.7, 0.3)), (10, -8), "stay"),
    ]


def test_lotteries_coded_0_and_1_are_read_only_if_the_choices_confirm_the_coding():
    table = simulate_choices(4, 40).rename(columns={"gain": "Hb", "choice": "B"})
    table = table.assign(Ha=0, Lb=-table.pop("loss"))
    assert (import_choices(table).moves.action == "right").tolist() == (table.B == 1).tolist()
    with pytest.raises(InputError, match="less often the more it pays"):
        import_choices(table.assign(B=1 - table.B))
    with pytest.raises(InputError, match="has 0 and 1: say which"):
        import_choices(table.assign(B=table.subject % 2))


def test_import_keeps_repetitions_and_carries_other_columns(tmp_path):
    content = b"subject;gain;loss;choice;RT;Board\n07;20;10;1;1,25;x\n07;20;10;0;;y\n07;9;9;;2;z\n"
    imported = import_choices(content)
    assert "Skipped 1 row without a response." in imported.notes
    imported.save(tmp_path)
    moves = pd.read_csv(tmp_path / "moves.csv", dtype=str, keep_default_na=False)
    assert moves[["participant", "board", "RT", "source_Board"]].to_numpy().tolist() == [
        ["07", "1", "1.25", "x"],
        ["07", "2", "", "y"],
    ]
    design = Design.load(tmp_path / "design.json")
    assert design.model.payoff_scale == 15
    assert infer(design, tmp_path / "moves.csv").moves.tolist() == [2]


@pytest.mark.parametrize(
    ("gambles", "targets", "note"),
    [
        (MIXED, "loss_aversion", "mixed gambles alone cannot separate"),
        ([*MIXED * 9, GAINS[0], *[(9, 0, 0, 0.5)] * 9], "loss_aversion", "mixed gambles alone"),
        (MIXED + GAINS, "loss_aversion gain_curvature", "Loss curvature is tied to gain"),
        (
            MIXED + GAINS + LOSSES,
            "loss_aversion gain_curvature loss_curvature",
            "weighting is fixed",
        ),
        (GAINS + LOSSES, "gain_curvature loss_curvature", "Loss aversion is fixed at 1"),
        (WEIGHTED, "gain_curvature probability_weighting", "payoff scale is 32"),
    ],
    ids=range(6),
)
def test_import_frees_only_separable_traits(gambles, targets, note):
    table = pd.DataFrame(gambles, columns=["gain", "loss", "sure", "probability"])
    imported = import_choices(table.assign(subject=1, choice=1))
    assert imported.design.model.targets == tuple(targets.split())
    assert note in " ".join(imported.notes)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b"loss", b"downside", "no column is recognised as loss: .* has subject, gain, downside"),
        (b"15,0", b"15,2", "line 3, column choice: '2' is not a known response"),
        (b"10,15", b"10,-15", "line 2, column loss: '10' is positive, but other losses"),
        (b"10,15", b",15", "line 3, column gain: the empty cell needs a number"),
        (b"b,", b"A,", "'A' differs only in spelling from 'a'"),
    ],
)
def test_import_rejects_invalid_table_with_cause(old, new, message):
    with pytest.raises(InputError, match=message):
        import_choices(PLAIN.replace(old, new))


def test_import_rejects_reversed_coding_unless_it_is_stated():
    table = simulate_choices(4, 60)
    reversed_table = table.assign(choice=1 - table.choice)
    with pytest.raises(InputError, match="less often the more it pays"):
        import_choices(reversed_table)
    assert list_trials(import_choices(reversed_table, accept=[0])) == list_trials(
        import_choices(table)
    )


def test_different_gambles_for_each_person_are_never_solved_for_everyone(monkeypatch):
    table = simulate_choices(14, 150, share_gambles=False)
    imported = import_choices(table)
    design = Design.from_json(imported.design.to_json())
    assert len(design.boards) > MAX_PLAYABLE_BOARDS

    board_counts, initialize = [], ChoiceTable.__init__

    def count_boards(self, model, boards, *arguments, **options):
        initialize(self, model, boards, *arguments, **options)
        board_counts.append(len(self.numbers))

    monkeypatch.setattr(ChoiceTable, "__init__", count_boards)
    findings = analyse(design, imported.moves, condition="group")
    assert sorted(board_counts)[-2] == 150  # the largest table probes which traits are measured
    means = table.groupby("Group").truth.mean()
    assert findings.everyone.contrasts[0].difference.contains(means["stress"] - means["control"])
    assert findings.everyone.contrasts[0].difference.low > 0
    assert findings.fit.is_binned and not findings.fit.poor
