"""Repeated measures, planted effects and registered exclusion rules in a study."""

import csv
import io
from types import SimpleNamespace

import pytest
from tests.app.form_helpers import press_button
from tests.app.helpers import run_job
from tests.app.results_helpers import GAMBLE_DESIGN, register_protocol, run_analysis
from tests.app.study_helpers import StudyClient, sqlite_only
from tests.choice_tables import simulate_choices

from playprint import Design
from playprint.players.configuration import Model
from playprint.players.priors import get_prior
from playprint.population import Findings
from playprint.population.scores import shift_scores
from playprint_app.preregistration.document import ExclusionRules
from playprint_app.preregistration.exclusions import find_violation
from playprint_app.preregistration.repository import list_registrations
from playprint_app.studies.answer_rules import AnswerRule
from playprint_app.studies.monitoring.records import iter_records
from playprint_app.studies.participation.planted_effects import PlantedEffect
from playprint_app.studies.steps.questionnaire import QuestionnaireStep

pytestmark = pytest.mark.usefixtures("short_chains", "blank_figures")

QUESTIONS = [
    {"type": "choice", "name": "attention", "text": "Pick blue", "options": ["Blue", "Red"]},
    {"type": "number", "name": "age", "text": "Age?", "low": 18, "high": 90, "required": False},
    {
        "type": "scale",
        "name": "mood",
        "text": "Rate",
        "options": ["No", "Maybe", "Yes"],
        "statements": ["Calm", "Answer yes"],
    },
]
STEPS = [
    {"kind": "game", "name": "pre"},
    {"kind": "questionnaire", "name": "survey", "questions": QUESTIONS},
    {"kind": "game", "name": "post"},
]
# With one free trait and little noise, nobody is flagged and each fit is short.
PRECISE_DESIGN = Design(
    model=Model(
        planning="finite",
        blocked_moves="hidden",
        traits={"loss_aversion": {"uniform": (0.9, 3.5)}, "noise": 0.5},
        targets=("loss_aversion",),
    ),
    boards=GAMBLE_DESIGN.boards,
)
ATTENTION_RULE = {
    "answers.question": ["attention", ""],
    "answers.operator": ["is not", "is not"],
    "answers.value": ["blue", ""],
}


@sqlite_only
def test_rehearsal_finds_planted_change_and_applies_registered_rules(db, owner):
    lab = StudyClient(owner, STEPS, PRECISE_DESIGN)
    assert "Change post − pre" in owner.get(f"{lab.url}/protocol").text
    form = ATTENTION_RULE | {"adjusted_for": "age", "min_minutes": "2"}
    page = register_protocol(lab, comparison="Change post − pre", **form)
    assert "attention is not “blue”" in page.text
    register_protocol(lab, comparison="Change post − pre", **form)
    assert len(list_registrations(db, lab.load(db))) == 1

    effect = {"count": 36, "trait": "loss_aversion", "difference": 0.6, "step": "post"}
    run_job(db, owner.post(f"{lab.url}/bots", data=effect).url.path.split("/")[-1])
    assert (
        'name="repeated" value="true" checked'
        in owner.get(f"{lab.url}/results?simulated=true").text
    )
    url = run_analysis(db, lab, "?simulated=true", repeated="true", scores="age", adjust="true")

    findings = Findings.model_validate_json(owner.get(f"{url}/files/findings.json").content)
    records = iter_records(db, lab.load(db), "bot")
    attentive_count = sum(record.summary_cells["attention"] == "Blue" for record in records)
    assert findings.everyone.people == attentive_count < 36
    contrast = findings.everyone.adjusted.contrasts[0]
    assert (contrast.condition, contrast.baseline) == ("post", "pre")
    assert 0 < contrast.difference.low < 0.6 < contrast.difference.high
    page = owner.get(url).text
    assert "Change in mean loss aversion at ±1 point, post − pre, adjusted for age" in page
    assert f'<span class="figure">{contrast.difference.estimate:.2f}</span>' in page
    assert "Retest reliability" in page
    (row,) = csv.DictReader(io.StringIO(owner.get(f"{url}/files/attendance.csv").text))
    assert (int(row["analysed"]), int(row["omitted_answer"])) == (
        attentive_count,
        36 - attentive_count,
    )

    page = register_protocol(lab, comparison="Retest reliability of pre and post")
    assert "exclusion rules than the protocol" in owner.get(url).text


@sqlite_only
def test_invalid_rules_and_effects_are_rejected_with_the_form_kept(owner):
    lab = StudyClient(owner, STEPS, GAMBLE_DESIGN, conditions=["control", "stress"])
    for changes, message in [
        ({"answers.value": ["green", ""]}, "The answers to attention are: Blue; Red."),
        ({"answers.operator": ["is below", "is"]}, "needs a number"),
        ({"answers.value": ["", ""]}, "needs the answer"),
        ({"min_minutes": "9", "max_minutes": "3"}, "above the shortest"),
        ({"adjusted_for": "height"}, "no score named height"),
    ]:
        page = register_protocol(lab, **ATTENTION_RULE | changes)
        assert (page.status_code, message in page.text) == (422, True), message
        assert 'value="attention" selected' in page.text
    page = register_protocol(lab, comparison="Change post − pre, stress − control")
    assert "Difference in the change of mean loss aversion at ±1 point, post − pre" in page.text

    effect = {"count": 5, "trait": "loss_aversion", "difference": 0.5, "step": "post"}
    for changes, message in [
        ({"difference": 9}, "between -1.5 and 1.5"),
        ({"step": ""}, "Choose the condition or the step"),
        ({"trait": "discount"}, "No game in that condition and step"),
    ]:
        page = owner.post(f"{lab.url}/bots", data=effect | changes)
        assert (page.status_code, message in page.text) == (422, True), message


@sqlite_only
def test_uploaded_choice_table_is_compared_within_people(db, owner):
    table = simulate_choices(12, 40)
    table = table.assign(subject=(table.subject + 1) // 2, visit=table.Group)
    content = table.drop(columns=["truth", "Group"]).to_csv(index=False).encode()
    page = owner.post("/analyses/choices", files={"file": ("pilot.csv", content)})
    url = press_button(owner, page, "Analyse", time="visit").url.path
    run_job(db, job_id := url.split("/")[-1])
    assert "1, stress" in owner.get(url).text
    content = owner.get(f"/jobs/{job_id}/files/contrasts.csv").text
    contrast = next(csv.DictReader(io.StringIO(content)))
    assert (contrast["kind"], contrast["condition"]) == ("paired", "stress")
    assert float(contrast["difference_low"]) > 0


def test_planted_effect_changes_the_mean_by_its_difference():
    prior = get_prior(GAMBLE_DESIGN)
    effect = PlantedEffect(trait="loss_aversion", difference=-0.4, condition="stress")
    points = prior.draw_points(2048, seed=5)
    shifted = shift_scores(points, prior.names, effect.compute_score_shifts(GAMBLE_DESIGN))
    changes = (prior.compute_values(shifted) - prior.compute_values(points)).mean(0)
    assert changes.tolist() == pytest.approx([-0.4, 0], abs=0.005)
    assert effect.applies_to("stress", "post")
    assert not effect.applies_to("control", "post")


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        ({"answers": [("mood_2", "is not", "yes")]}, "answer"),
        ({"answers": [("mood_1", "is not", "yes"), ("mood", "is above", "5")]}, None),
        ({"answers": [("mood", "is below", "5.5")]}, "answer"),
        ({"answers": [("age", "is below", "30"), ("attention", "is", "Red")]}, None),
        ({"answers": [("age", "is not", "30")]}, "answer"),
        ({"answers": [("later", "is not", "30")]}, None),
        ({"min_minutes": 3}, "duration"),
        ({"max_minutes": 1}, "duration"),
        ({"min_minutes": 1, "max_minutes": 3, "timing_flags": ["distracted"]}, None),
        ({"timing_flags": ["hasty"]}, "timing"),
    ],
)
def test_exclusion_rules_match_answers_duration_and_flags(rules, expected):
    step = QuestionnaireStep(name="survey", questions=QUESTIONS)
    data = {"attention": 1, "age": None, "mood_1": 3, "mood_2": 2}
    entries = [SimpleNamespace(data=data, paradata={})]
    record = SimpleNamespace(
        steps=[step],
        entries={"survey": entries},
        summary_cells=step.compute_summary(entries),
        status="completed",
        row=SimpleNamespace(kind="participant"),
        seconds=120,
        games={"pre": SimpleNamespace(flags=["hasty"])},
    )
    answers = [AnswerRule(question=q, operator=o, value=v) for q, o, v in rules.get("answers", ())]
    assert find_violation(record, ExclusionRules(**rules | {"answers": answers})) == expected


@sqlite_only
def test_planner_needs_fewer_participants_for_a_paired_design(owner):
    lab = StudyClient(owner, STEPS, GAMBLE_DESIGN)
    assert "planner?comparison=paired&amp;change=post" in owner.get(f"{lab.url}/protocol").text
    query = {"trait": "loss_aversion", "difference": 0.3, "icc": 0.8}
    query |= {"loss_aversion.mean": 2, "loss_aversion.sd": 0.6}
    sizes = {}
    for comparison in "paired", "interaction", "between":
        url = f"/designs/{lab.design_id}/planner"
        page = owner.get(url, params=query | {"comparison": comparison}).text
        sizes[comparison] = int(page.split('<p class="figure">')[1].split("<")[0])
    assert sizes["paired"] < sizes["between"] / 3
    assert 3 * sizes["paired"] < sizes["interaction"] < 5 * sizes["paired"]
