"""A small two-condition study whose simulated players are enrolled as real participants."""

import random

import torch
from tests.app.helpers import run_job
from tests.app.study_helpers import SURVEY, StudyClient

from playprint import Design
from playprint.designs.reference_designs import create_gamble
from playprint.players.configuration import Model
from playprint_app.play.move_service import TimedSubmission
from playprint_app.studies.participation.enrolment import Applicant, enrol_applicant
from playprint_app.studies.participation.step_runner import load_participant, submit_step
from playprint_app.studies.steps.game_bot import BotPolicy, play_to_end

MODEL = Model(
    planning="finite",
    blocked_moves="hidden",
    traits={"loss_aversion": {"uniform": (0.5, 3.5)}, "noise": {"uniform": (1, 5)}},
    targets=("loss_aversion",),
)
GAMBLE_DESIGN = Design(
    name="Bets", model=MODEL, boards=tuple(create_gamble(0, 20, -n) for n in range(5, 25, 2))
)
FIXED_TRAITS = {
    "gain_curvature": 1,
    "loss_curvature": 1,
    "probability_weighting": 1,
    "reference": 0,
}
FIXED_TRAITS |= {"discount": 1, "lapse": 0}
LOSS_AVERSIONS = {"control": 1.2, "stress": 2.6}


def create_two_arm_study(owner, steps=("game", SURVEY), **options):
    return StudyClient(
        owner, list(steps), GAMBLE_DESIGN, conditions=list(LOSS_AVERSIONS), **options
    )


def add_participants(db, lab, count, kind="participant", start=0, noise=1.5):
    """Complete the study `count` times and return the rows. "stress" raises loss aversion."""
    study, rows = lab.load(db), []
    for number in range(start, start + count):
        condition, generator = list(LOSS_AVERSIONS)[number % 2], random.Random(number)
        traits = {
            "loss_aversion": LOSS_AVERSIONS[condition] + generator.gauss(0, 0.2),
            "noise": noise,
        }
        row = enrol_applicant(
            db, study, Applicant(f"{kind} {number}", kind, f"R{number}", None, condition)
        )
        while (participant := load_participant(db, row.token)).step:
            context = participant.create_context()
            if context.play:
                policy = BotPolicy(context.play.design, 0)
                table = policy.game.compute_log_probabilities(
                    FIXED_TRAITS | {k: torch.tensor([v]) for k, v in traits.items()}
                )
                policy.probabilities = table[:, 0].exp().tolist()
                play_to_end(db, context.play, policy, generator)
            form = participant.step.simulate_submission(context, generator)
            submit_step(
                participant,
                participant.row.position,
                TimedSubmission(sequence=context.sequence),
                form,
            )
        rows.append(row)
    return rows


def start_analysis(lab, query="", files=None, **form):
    form = {"game": f"{lab.design_id}:1"} | form
    return lab.owner.post(f"{lab.url}/results{query}", data=form, files=files)


def run_analysis(db, lab, query="", **form):
    """Run an analysis to completion and return its URL."""
    page = start_analysis(lab, query, **form)
    assert page.status_code == 200, page.text
    run_job(db, page.url.path.split("/")[-1])
    return page.url.path


def register_protocol(lab, **form):
    defaults = {"measure": f"{lab.design_id}:1 loss_aversion", "comparison": "stress − control"}
    return lab.owner.post(f"{lab.url}/protocol", data=defaults | form)
