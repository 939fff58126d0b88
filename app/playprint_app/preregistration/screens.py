"""Renders every screen of a study from the participant templates, without storing anything.

A stub participant answers each step with `simulate_submission`, so a new step kind needs no
change here.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import jinja2
from markupsafe import Markup

from playprint_app.db.database import Database, get_utc_now
from playprint_app.designs.repository import get_design
from playprint_app.play.ending_view import PayableMove, build_ending_view
from playprint_app.play.move_service import MoveSubmission, apply_move
from playprint_app.play.posterior_view import build_posterior_view
from playprint_app.play.state import Play
from playprint_app.studies.participation.repository import ParticipantRow
from playprint_app.studies.participation.step_runner import Participant, get_step_values
from playprint_app.studies.repository import Study
from playprint_app.studies.sessions.invitations import Invitation
from playprint_app.studies.sessions.schedule import build_schedule, list_session_plans
from playprint_app.studies.sessions.terms import apply_session, get_session_minutes
from playprint_app.studies.steps.base import Step
from playprint_app.studies.steps.context import Entry

MAX_SCREENS_PER_STEP = 200
EXIT_CAPTIONS = {
    "no_consent": "On declining consent",
    "failed_check": "On failing a comprehension check",
}
SESSION_CAPTIONS = {
    "On returning early": "session_early",
    "On returning in time": None,
}
_MAIN = re.compile(r"<main[^>]*>(.*)</main>", re.DOTALL)
_SCRIPT = re.compile(r"<script[^>]*></script>")
_STYLESHEET = re.compile(r'<link rel="stylesheet" href="[^"]+">')


@dataclass
class StepScreens:
    """The screens of one step for `conditions`. `entries` are the stub participant's answers."""

    step: Step
    screens: list[Markup]
    entries: list[Entry]
    conditions: list[str] = field(default_factory=list)


class _StubParticipant(Participant):
    @property
    def url(self) -> str:
        return "#"

    @property
    def media_url(self) -> str:
        return f"/studies/{self.row.study_id}/media"

    @cached_property
    def shown_steps(self) -> list[Step]:
        return self.steps

    def get_answers(self, step: Step) -> None:
        """Disable display rules, so that every question is printed."""

    def get_play(self, step: Step) -> Play | None:
        if not step.game:
            return None
        design_id = step.game.design
        return Play(0, design_id, "preview", "", "", 1, None, get_design(self.db, design_id), ())


def _apply_first_move(play: Play) -> Play:
    """Return `play` after one move, which is enough to render feedback."""
    topology = play.design.shapes[play.first_board - 1].topology
    action = next(iter(topology.get_options(topology.start)))
    return (apply_move(play, MoveSubmission(sequence=1, action=action)) or (play,))[0]


class StudyScreens:
    """The rendered screens of `study`.

    Attributes:
        sections: The screens of the steps, in protocol order.
        other_screens: The screens before and after the steps, by caption.
        first_terms: The payment terms of the first session, in the first condition.
        stylesheets: The screens' `<link>` elements for stylesheets, as an ordered set.
    """

    def __init__(self, db: Database, study: Study, templates: jinja2.Environment) -> None:
        self.db, self.study, self.templates = db, study, templates
        self.stylesheets: dict[Markup, None] = {}
        self.first_terms = self._create_stub(study.protocol.arms[0], 0).version.terms
        self.sections = self._render_sections()
        self.other_screens = self._render_other_screens()

    def _render_sections(self) -> list[StepScreens]:
        """Render all steps. Conditions with identical screens share a section."""
        protocol = self.study.protocol
        sections: dict[tuple[int, tuple[Markup, ...]], StepScreens] = {}
        for condition in protocol.arms:
            for position, step in enumerate(protocol.get_steps(condition)):
                entries: list[Entry] = []
                screens = list(self._render_step(condition, position, step, entries))
                key = protocol.steps.index(step), tuple(screens)
                section = sections.setdefault(key, StepScreens(step, screens, entries))
                section.conditions.append(condition)
        return [sections[key] for key in sorted(sections, key=lambda key: key[0])]

    def _render_step(
        self, condition: str, position: int, step: Step, entries: list[Entry]
    ) -> Iterator[Markup]:
        """Yield the screens of `step`, and append each simulated answer to `entries`."""
        participant = self._create_stub(condition, position)
        vars(participant)["entries"] = defaultdict(list, {step.name: entries})
        while len(entries) < MAX_SCREENS_PER_STEP:
            context = participant.create_context()
            values = get_step_values(step, context)
            page = self._render("step", participant=participant, **values)
            yield page if entries else Markup(str(page).replace("<details", "<details open"))
            if context.play:  # the pack lists a game's boards instead
                return
            form = step.simulate_submission(context, context.create_rng(f"{len(entries)}"))
            accepted = step.validate_submission(context, form)
            entries.append(Entry(context.sequence, accepted.data, None, None, get_utc_now()))
            if accepted.transition != "stay":
                return

    def _render_other_screens(self) -> dict[str, Markup]:
        protocol, terms = self.study.protocol, self.first_terms
        participant = self._create_stub(protocol.arms[0], 0)
        games = {step.game.design: step for step in protocol.steps if step.game}.values()
        plays = list(map(_apply_first_move, filter(None, map(participant.get_play, games))))
        moves = [PayableMove(play.steps[0].payoff, play, 0) for play in plays]
        payoff, lines = moves[0].payoff if moves else 0, []
        if terms.payment.bonus != "none":
            bonus_cents = terms.compute_bonus_cents(payoff)
            lines = terms.format_result({"number": 1, "payoff": payoff}, bonus_cents)
        number = 1 if moves and terms.payment.bonus == "one_move" else None
        ending = build_ending_view(moves, number, protocol.texts, protocol.presentation)

        views = []
        if protocol.feedback != "never":
            views = [build_posterior_view(self.db, play, protocol.texts) for play in plays]

        def render_notice(name: str, **values: Any) -> Markup:
            return self._render(
                "notice", notice=name, **{"participant": participant, "exit": None} | values
            )

        return {
            "On opening the link": self._render(
                "welcome", participant=None, ticket="", storage_key=None, is_returning=False
            ),
            "On finishing, with example results": render_notice(
                "completed", lines=lines, ending=ending, posterior_views=views
            ),
            **{
                caption: render_notice(status)
                for status, caption in EXIT_CAPTIONS.items()
                if any(status in step.exit_statuses for step in protocol.steps)
            },
            **self._render_session_screens(),
            "On asking to withdraw": self._render("withdraw", participant=participant),
            "After withdrawing": render_notice("withdrawn", participant=None),
            "After a long absence": render_notice("expired"),
            "When the study is full": render_notice("full", participant=None),
        }

    def _render_session_screens(self) -> dict[str, Markup]:
        """Render the return link's page for someone who has just finished the first session."""
        protocol = self.study.protocol
        condition = max(protocol.arms, key=lambda arm: len(protocol.split_sessions(arm)))
        participant = self._create_stub(condition, 0)
        first = participant.row._replace(
            kind="participant", status="completed", ended_at=get_utc_now()
        )
        plans = list_session_plans(protocol, first.condition)
        schedule = build_schedule(plans, [first], is_stopped=False)
        if (session := schedule.later.get(2)) is None:
            return {}
        recruiter = self.study.recruitment.recruiter
        marketplace = recruiter.marketplace[0] if recruiter and recruiter.marketplace else ""
        link = "…/next" if session.uses_earlier_answers or not marketplace else ""
        invitation = Invitation(session, len(schedule.later) + 1, link, marketplace)
        values = {"participant": participant, "invitation": invitation}
        return {
            caption: self._render(
                "session",
                notice=notice,
                minutes=get_session_minutes(self.db, protocol, condition, 2),
                **values,
            )
            for caption, notice in SESSION_CAPTIONS.items()
        }

    def _create_stub(self, condition: str, position: int) -> Participant:
        """`position` counts the steps of all sessions."""
        session, sessions = 1, self.study.protocol.split_sessions(condition)
        while position >= len(sessions[session - 1]):
            position, session = position - len(sessions[session - 1]), session + 1
        order = [step.name for step in sessions[session - 1]]
        version = apply_session(self.db, self.study.version, condition, session)
        row = ParticipantRow(
            0, self.study.id, self.study.version.id, "bot", "", "active", session=session
        )
        row = row._replace(seed="pack", condition=condition, step_order=order, position=position)
        return _StubParticipant(self.db, row, version, "open", self.study.recruitment)

    def _render(self, name: str, **values: Any) -> Markup:
        """Return the content of a page's `<main>`. It is safe markup: templates autoescape."""
        protocol = self.study.protocol
        values |= {"protocol": protocol, "texts": protocol.texts}
        page = self.templates.get_template(f"studies/participation/{name}.html").render(values)
        self.stylesheets |= dict.fromkeys(map(Markup, _STYLESHEET.findall(page)))
        return Markup(_STYLESHEET.sub("", _SCRIPT.sub("", _MAIN.findall(page)[0])))
