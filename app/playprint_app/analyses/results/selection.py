"""Decides which of a study's participants an analysis includes, and why it omits each other one."""

from collections.abc import Sequence

from playprint_app.analyses.results.settings import ResultsSettings
from playprint_app.preregistration.document import ExclusionRules
from playprint_app.preregistration.exclusions import find_violation
from playprint_app.preregistration.games import index_games
from playprint_app.studies.monitoring.records import GameRecord, ParticipantRecord
from playprint_app.studies.steps.base import GameSpec

# A heading and a clause for each reason. A participant is counted under the first that applies.
OMISSION_REASONS = {
    "withdrawn": ("Withdrew", "who withdrew"),
    "no_consent": ("No consent", "who declined consent"),
    "failed_check": ("Failed the check", "who failed the comprehension check"),
    "not_shown": ("Not shown", "whom a display rule did not show this game"),
    "not_played": ("No move", "who made no move in this game"),
    "excluded": ("Excluded", "whom we excluded"),
    "answer": ("Rule on an answer", "under a registered rule on answers"),
    "duration": ("Rule on duration", "under the registered rule on duration"),
    "timing": ("Rule on timing", "under the registered rule on response timing"),
    "unfinished": ("Unfinished", "who did not finish the game"),
    "no_condition": ("No condition", "who took part before the study had conditions"),
    "flagged": ("Flagged", "whose play random or one-key responding explained much better"),
}


def find_game(record: ParticipantRecord, key: str, is_repeated: bool = False) -> GameRecord | None:
    """Return the play of `record` in the game `key` of `index_games`, if it has a move.

    If `is_repeated`, plays are numbered in the editor's order, so that an occasion is the same step
    for all participants even if steps are shuffled.
    """
    step = _find_spec(record, key, is_repeated)
    game = record.games.get(step.name) if step else None
    return game if game and game.moves else None


def _find_spec(record: ParticipantRecord, key: str, is_repeated: bool) -> GameSpec | None:
    steps = record.version.protocol.get_steps(record.condition) if is_repeated else record.steps
    return index_games(steps).get(key)


def find_omissions(
    records: Sequence[ParticipantRecord],
    keys: Sequence[str],
    settings: ResultsSettings,
    rules: ExclusionRules | None,
) -> dict[int, str]:
    """Return the reason for omitting each participant from the analysis of a game, by their id.

    Args:
        records: All participants of the study.
        keys: The game, or the occasions of a repeated measure, as keys of `index_games`.
        settings: The exclusions that the researcher chose.
        rules: The registered exclusion rules, if any.

    Returns:
        Keys of `OMISSION_REASONS`, except "flagged", which the analysis itself determines.
    """
    reasons = {r.id: reason for r in records if (reason := _find_reason(r, keys, settings, rules))}
    included = [record for record in records if record.id not in reasons]
    if any(record.condition for record in included):
        reasons |= {record.id: "no_condition" for record in included if not record.condition}
    return reasons


def _find_reason(
    record: ParticipantRecord,
    keys: Sequence[str],
    settings: ResultsSettings,
    rules: ExclusionRules | None,
) -> str | None:
    if record.status in OMISSION_REASONS:
        return record.status
    games = [find_game(record, key, len(keys) > 1) for key in keys]
    if not any(games):
        specs = (_find_spec(record, key, len(keys) > 1) for key in keys)
        is_skipped = all(spec and spec.name in record.skipped_steps for spec in specs)
        return "not_shown" if is_skipped else "not_played"
    if record.id in settings.left_out or record.row.exclusion_reason is not None:
        return "excluded"
    if rules and (violation := find_violation(record, rules)):
        return violation
    is_finished = all(game and game.is_finished for game in games)
    return "unfinished" if settings.only_finishers and not is_finished else None
