import random
from collections import Counter

from tests.app.helpers import read_rows
from tests.app.study_helpers import PID, PROLIFIC, StudyClient, run_participant, sqlite_only

from playprint_app.studies.messages import StudyTexts
from playprint_app.studies.payment.service import estimate_costs
from playprint_app.studies.payment.terms import Payment, PaymentTerms, compute_endowment_cents
from playprint_app.studies.tables import participants


def test_bonus_is_endowment_plus_drawn_move(owner, anonymous_client):
    study = StudyClient(owner, ["game"], payment={"per_point": 0.1})
    assert "starts at £0.90" in study.enrol(anonymous_client).text  # the worst cell loses 9 points
    page = run_participant(study, anonymous_client)
    participant = study.download_table("participants")[1]
    drawn = study.download_table("moves")[int(participant["bonus_move"]) - 1]
    assert float(participant["bonus"]) == round(0.9 + 0.1 * float(drawn["payoff"]), 2)
    is_told_how_to_collect = f"participant number: {participant['participant']}." in page.text
    assert is_told_how_to_collect == (float(participant["bonus"]) > 0)
    assert f"Your bonus is £{float(participant['bonus']):.2f}" in page.text


@sqlite_only
def test_total_bonus_sums_moves_and_endowment_covers_worst_path(db, owner, anonymous_client):
    study = StudyClient(owner, ["game"], payment={"bonus": "total", "per_point": 0.1})
    run_participant(study, anonymous_client)
    total = sum(float(move["payoff"]) for move in study.download_table("moves"))
    worst = (-4 - 9) + (-5 - 5)
    assert read_rows(db, participants)[0].bonus_cents == 10 * (total - worst)


def test_bonus_move_is_drawn_uniformly():
    terms = PaymentTerms(Payment(), 0, StudyTexts())
    drawn = Counter(terms.draw_bonus([5, 6, 7, 8], random.Random(n))["payoff"] for n in range(4000))
    assert sorted(drawn) == [5, 6, 7, 8]
    assert all(900 < count < 1100 for count in drawn.values())


def test_rounding_never_makes_bonus_negative():
    for per_point in (0.001, 0.005, 0.07, 1 / 3):
        for worst in (-0.01, -4.99, -5, -1e6):
            payment = Payment(per_point=per_point)
            terms = PaymentTerms(payment, compute_endowment_cents(payment, worst), StudyTexts())
            assert terms.compute_bonus_cents(worst) in (0, 1)


@sqlite_only
def test_payment_form_shows_cost_and_rejects_insufficient_endowment(db, owner):
    study = StudyClient(
        owner, ["game"], recruitment={"cap": 100}, payment={"fee": 2, "per_point": 0.1}
    )
    cost = estimate_costs(db, study.load(db))
    assert (cost.fee, cost.lowest_bonus, cost.highest_bonus) == (200, 0, 90 + 120)
    assert 90 < cost.expected_bonus < 150
    assert "£410.00" in owner.get(f"{study.url}/pay").text
    rejected = owner.post(f"{study.url}/pay", data={"per_point": 0.1, "endowment": 0.89})
    assert "the worst loss is £0.90" in rejected.text


def test_bonus_files_are_disjoint_and_paid_file_is_not_downloadable(owner, anonymous_client):
    payment = {"per_point": 0, "endowment": 30}
    study = StudyClient(owner, ["game"], recruitment=PROLIFIC, payment=payment)
    run_participant(study, anonymous_client, PROLIFIC_PID=PID)
    owner.post(f"{study.url}/bonuses")
    assert owner.get(f"{study.url}/bonuses/1.csv").content == f"{PID},30.00\n".encode()
    assert "No bonus is due" in owner.post(f"{study.url}/bonuses").text
    run_participant(study, anonymous_client, PROLIFIC_PID="a" * 24)
    assert study.export_bonus_lines() == [f"{'a' * 24},30.00"]
    owner.post(f"{study.url}/bonuses/1", data={"is_paid": "true"})
    assert "pay everyone twice" in owner.get(f"{study.url}/bonuses/1.csv").text
    assert [bool(file["paid_at"]) for file in study.call_api("GET", "/bonuses").json()] == [
        True,
        False,
    ]


def test_purge_requires_closed_and_paid_study(db, owner, anonymous_client):
    study = StudyClient(owner, ["game"], recruitment=PROLIFIC, payment={"endowment": 1})
    run_participant(study, anonymous_client, PROLIFIC_PID=PID, SESSION_ID="visit")
    data, identity = study.download_table("participants"), read_rows(db, participants)[0].identity
    assert (
        "Close the study first"
        in owner.post(f"{study.url}/purge", data={"confirmation": "erase"}).text
    )
    study.call_api("PATCH", json={"state": "closed"})
    for path, form in (("bonuses", {}), ("bonuses/1", {"is_paid": "true"})):
        assert (
            "not marked as paid"
            in owner.post(f"{study.url}/purge", data={"confirmation": "erase"}).text
        )
        owner.post(f"{study.url}/{path}", data=form)
    owner.post(f"{study.url}/purge", data={"confirmation": "erase"})
    assert not any(
        identifier in str(read_rows(db, participants)) for identifier in (PID, "visit", identity)
    )
    assert study.download_table("participants") == data
