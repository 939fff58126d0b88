"""Evaluates and checks the display rules of a participant's steps."""

from collections.abc import Iterator, Mapping, Sequence

from playprint_app.studies.answer_rules import Answer, AnswerDomain
from playprint_app.studies.protocol import Protocol
from playprint_app.studies.steps.base import ATTENTION_COLUMN, Cells, Step
from playprint_app.studies.steps.consent import ConsentStep
from playprint_app.studies.steps.context import Entry

type EntriesByStep = Mapping[str, Sequence[Entry]]


def summarize_steps(steps: Sequence[Step], entries: EntriesByStep) -> Cells:
    """Returns the summary and paradata cells of those `steps` that have `entries`."""
    cells: Cells = {}
    for step in (step for step in steps if entries[step.name]):
        paradata = step.compute_paradata(entries[step.name])
        if ATTENTION_COLUMN in paradata:  # the only column that steps share
            counts = cells.get(ATTENTION_COLUMN), paradata[ATTENTION_COLUMN]
            paradata[ATTENTION_COLUMN] = sum(count for count in counts if isinstance(count, int))
        cells |= step.compute_summary(entries[step.name]) | paradata
    return cells


def collect_answers(steps: Sequence[Step], entries: EntriesByStep) -> dict[str, Answer]:
    """Returns what a rule can test in the `entries` of `steps`, by name."""
    # A step that was skipped in a preview has an empty entry, which it cannot summarize.
    steps = [step for step in steps if any(entry.data for entry in entries[step.name])]
    answers = {name: Answer(cell, cell) for name, cell in summarize_steps(steps, entries).items()}
    for step in reversed(steps):
        answers |= step.get_item_answers(entries[step.name])
    return answers


def list_answer_domains(steps: Sequence[Step]) -> dict[str, AnswerDomain]:
    """Returns the domain of each answer of `steps` that a rule can name."""
    return {name: domain for step in steps for name, domain in step.get_answer_domains().items()}


def find_skipped_steps(
    steps: Sequence[Step], position: int, entries: EntriesByStep, answers: Mapping[str, Answer]
) -> set[str]:
    """Finds the steps that were skipped, and those that the answers so far rule out.

    Args:
        steps: The steps of a participant's session, in their order.
        position: The index of the current step, which is never skipped.
        entries: The participant's entries.
        answers: The answers before the current step.

    Returns:
        Step names.
    """
    skipped = {s.name for s in steps[:position] if s.is_conditional and not entries[s.name]}
    if any(step.is_conditional for step in steps[position + 1 :]):
        pending = set(steps[position].get_answer_domains())
        for step in steps[position + 1 :]:
            if step.is_hidden(answers, pending):
                skipped.add(step.name)
            else:
                pending.update(step.get_answer_domains())
    return skipped


def find_rule_problems(protocol: Protocol) -> list[str]:
    """Returns a message for each display rule of `protocol` that cannot be evaluated."""
    problems = [
        f"Step {step.name}: everyone must be asked for consent, so it can have no display rule."
        for step in ConsentStep.filter_steps(protocol.steps)
        if step.display_rules
    ]
    for condition in protocol.arms:
        problems += _find_problems(protocol, condition)
    return list(dict.fromkeys(problems))


def _find_problems(protocol: Protocol, condition: str) -> Iterator[str]:
    steps = protocol.get_steps(condition)
    for step, preceding_steps in _iter_preceding_steps(protocol.split_sessions(condition)):
        for rule, page_domains in step.iter_display_rules():
            domains = list_answer_domains(preceding_steps) | page_domains
            if rule.question in domains:
                problem = rule.find_problem(domains[rule.question])
            elif rule.question in list_answer_domains(steps):
                problem = f"A display rule tests {rule.question}, which may not be answered yet."
            elif rule.question in list_answer_domains(protocol.steps):
                problem = f"A display rule tests {rule.question}, which {condition} is not asked."
            else:
                problem = f"A display rule tests {rule.question}, but no question has that name."
            if problem:
                yield f"Step {step.name}: {problem}"


def _iter_preceding_steps(sessions: list[list[Step]]) -> Iterator[tuple[Step, list[Step]]]:
    """Yields each step with the steps that precede it in every shuffled order."""
    earlier_steps: list[Step] = []
    for steps in sessions:
        slots = [index for index, step in enumerate(steps) if step.shuffled]
        for index, step in enumerate(steps):
            earliest = slots[0] if step.shuffled else index
            preceding = [s for s in steps[:earliest] if not s.shuffled or slots[-1] < earliest]
            yield step, earlier_steps + preceding
        earlier_steps += steps
