"""Guided boards that demonstrate the rules of the upcoming designs."""

import random
from collections.abc import Hashable, Sequence
from dataclasses import replace
from threading import Lock
from typing import Any, Literal

from cachetools import LRUCache, cached

from playprint.designs import Design
from playprint.designs.presets import PRESETS
from playprint.environment.boards import Move
from playprint_app.i18n.texts import Texts
from playprint_app.play.controls import list_controls
from playprint_app.play.play_view import PlayView, build_play_view
from playprint_app.play.rules import get_applicable_rules
from playprint_app.play.state import MoveRecord, Play
from playprint_app.studies.fields import Line
from playprint_app.studies.steps.base import Step
from playprint_app.studies.steps.context import AnswerError, Form, StepContext, StepResult
from playprint_app.studies.steps.tutorials import Prompt, build_tutorials


class PracticeTexts(Texts, frozen=True):
    """The instruction for each move of a tutorial. `$action` is the label of its button."""

    guide_right: str = "The frame shows where you are. Press $action."
    guide_stay: str = "Now press $action, and see that the cell pays again."
    guide_slip: str = "This cell is slippery. Press $action."
    guide_again: str = "Press $action once more."
    guide_coin: str = "Next to you is a coin. Press $action to flip it."
    guide_loss: str = "Some cells lose points. Press $action."
    guide_up: str = "You can go up, but never down or left. Press $action."
    guide_free: str = "Make the last move yourself."
    guide_gamble: str = "Try it: pick either card."
    practice_finished: str = "That was practice. Those points do not count."
    guide_lottery: str = "The next cell pays one of its numbers, by chance. Press $action."
    guide_direction: str = "Now press $action."
    guide_route: str = "The marker is you. Pick one of the outlined cells."
    guide_odds: str = "Each of the next cells pays one of its numbers, with the chance shown."
    guide_ahead: str = "Look ahead: where you go decides what you can reach next."
    guide_graph: str = "The marker is you. Each button shows where it leads. Press one."
    guide_transitions: str = "With several percentages, chance decides where you land. Move again."
    practice_hidden: str = "The result is hidden, as it will be in the game."


class PracticeStep(Step):
    """Stores its moves as entries, so they reach neither the move log nor the exports."""

    label = "Practice"
    purpose = "Short guided boards that show each rule of the games ahead."
    template = "studies/steps/game.html"
    wording = (("Practice and check", PracticeTexts),)
    is_default = True
    is_task = False
    min_seconds = 45

    kind: Literal["practice"] = "practice"
    heading: Line = "Practice"

    def get_template_values(self, context: StepContext) -> dict[str, Any]:
        return {"play_view": _build_view(context), "posterior_view": None, "closing_note": ""}

    def validate_submission(self, context: StepContext, form: Form) -> StepResult:
        options = _build_view(context).position.options
        if not options:
            return StepResult({})
        if form.get("action") not in options:
            raise AnswerError({"action": context.texts.your_move})
        return StepResult({"action": form["action"]}, "stay")

    def simulate_submission(self, context: StepContext, rng: random.Random) -> Form:
        return {"action": next(iter(_build_view(context).position.options), "")}


def _get_designs_key(designs: Sequence[Design]) -> Hashable:
    return tuple(design.fingerprint for design in designs)


@cached(LRUCache(32), _get_designs_key, lock=Lock())
def _build_practice(designs: Sequence[Design]) -> tuple[Design, list[Prompt]]:
    """Return the tutorials for `designs` as one design, with the prompt of each move."""
    tutorials = build_tutorials(designs)
    model = designs[0].model if designs else PRESETS["human"].model
    if "route" in get_applicable_rules(*designs):
        model = model.model_copy(update={"blocked_moves": "hidden"})
    # Validation would refuse a dead end that the prompted path never enters.
    design = Design.model_construct(model=model, boards=tuple(t.board for t in tutorials))
    return design, [prompt for tutorial in tutorials for prompt in tutorial.prompts]


def _replay_entries(context: StepContext, design: Design, prompts: Sequence[Prompt]) -> Play:
    play = Play(0, "", "preview", "", "", 1, None, design, ())
    payoff_rng, transition_rng = context.create_rng("coins"), context.create_rng("transitions")
    for entry, prompt in zip(context.entries, prompts, strict=False):
        assert play.position is not None
        move = Move(*play.position, entry.data["action"])
        board = design.boards[move.board - 1]
        # A grid's move slips exactly if it is prompted to.
        draw = transition_rng.random() if "state" in board.location_columns else 1 - prompt.slips
        outcome = board.apply_move(move, design.model.blocked_moves, draw, payoff_rng.random())
        number = move.board + play.is_board_end(move)
        step = MoveRecord(*move, *outcome, number if number <= len(design.boards) else None)
        play = replace(play, steps=(*play.steps, step))
    return play


def _build_view(context: StepContext) -> PlayView:
    design, prompts = _build_practice(context.upcoming_designs)
    play = _replay_entries(context, design, prompts)
    finished = context.texts.format_message("practice_finished")
    hidden = context.texts.format_message("practice_hidden")
    texts = context.texts.model_copy(update={"finished": finished, "outcome_hidden": hidden})
    view = build_play_view(play, context.url, texts, context.presentation)
    if view.is_over:
        return view
    prompt = prompts[len(play.steps)]
    controls = list_controls(view.position.drawing, view.position.node, texts)
    options = tuple(action for action in view.position.options if prompt.action in (action, None))
    label = next((control.label for control in controls if control.action == prompt.action), "")
    outcome_text = view.last_move.message if view.last_move else ""
    return replace(
        view,
        position=view.position._replace(options=options),
        message=f"{outcome_text} {texts.format_message(prompt.text_key, action=label)}".strip(),
    )
