"""Snapshots a study's data, so that a resumed analysis has the same participants."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from typing import Literal

from pydantic import Field

from playprint.core.errors import InputError
from playprint.core.schema import FrozenModel
from playprint.environment.boards import Move
from playprint.population import Analysis, Sample
from playprint.population.samples import DEFAULT_CONDITION
from playprint_app.analyses.results.covariates import Covariates
from playprint_app.analyses.results.selection import find_game, find_omissions
from playprint_app.analyses.results.settings import ResultsOptions, ResultsSettings
from playprint_app.db.database import Database
from playprint_app.designs.repository import get_design
from playprint_app.preregistration.document import ExclusionRules
from playprint_app.preregistration.games import find_occasions
from playprint_app.studies.monitoring.records import ParticipantRecord
from playprint_app.studies.sessions.repository import count_statuses
from playprint_app.studies.sessions.schedule import Schedule

NO_CONDITION = "(no condition)"


class ResultsScope(FrozenModel):
    """The settings and participant counts of an analysis.

    Attributes:
        label: The title of the analysed game.
        statuses: The number of participants who had started, by condition and status.
        unfinished: The number excluded because they did not finish the game.
        registration: A sentence about the protocol registered at the time, if any.
        rules: The exclusion rules of that protocol.
        steps: The names of the steps in which the game was played.
        second_label: The title of the game that agreement is with.
        precedes_manipulation: Whether another game follows a manipulation and this one does not.
        omitted: The number of participants by condition and key of `OMISSION_REASONS`.
        exclusion_reasons: The distinct reasons that the researcher gave for exclusions.
        unassigned: The ids of the participants who were omitted for having no condition.
        link_condition_count: The number of analysed participants whose link set the condition.
        taken_at: The time of the snapshot.
        later_sessions: The first session's finishers by later session, condition and status.
    """

    format: Literal[1] = 1
    choices: ResultsSettings
    label: str
    statuses: dict[str, dict[str, int]]
    unfinished: int
    registration: str = ""
    rules: ExclusionRules | None = None
    steps: tuple[str, ...] = ()
    second_label: str = ""
    precedes_manipulation: bool = False
    omitted: dict[str, dict[str, int]] = Field(default_factory=dict)
    exclusion_reasons: tuple[str, ...] = ()
    unassigned: tuple[int, ...] = ()
    link_condition_count: int = 0
    taken_at: datetime | None = None
    later_sessions: dict[int, dict[str, dict[str, int]]] = Field(default_factory=dict)


class GameMoves(FrozenModel):
    """The moves in one game, by participant id."""

    design_id: str
    moves: dict[str, list[Move]]


class StudySnapshot(FrozenModel):
    """An analysis's input.

    Attributes:
        plays: The analysed game, or one play for each of `occasions`; then any for agreement.
        occasions: The step names of a repeated measure.
        adjust: Whether to adjust for all `covariates` together.
        has_hidden_outcomes: Whether any analysed participant was not shown lottery draws.
    """

    format: Literal[1] = 1
    plays: list[GameMoves]
    conditions: dict[str, str]
    covariates: Covariates
    baseline: str | None
    occasions: tuple[str, ...] = ()
    adjust: bool = False
    has_hidden_outcomes: bool = False

    def load_samples(self, db: Database) -> list[Sample]:
        """Return the sample to analyse, and any second one for agreement."""
        shared = self.conditions, self.covariates, self.baseline
        samples = [Sample(get_design(db, p.design_id), p.moves, *shared) for p in self.plays]
        first = replace(
            samples[0],
            adjusted_for=tuple(self.covariates) if self.adjust else (),
            has_hidden_outcomes=self.has_hidden_outcomes,
        )
        if self.occasions:
            moves = (play.moves for play in self.plays)
            first = first.with_occasions(dict(zip(self.occasions, moves, strict=False)))
        return [first, *samples[len(self.occasions) or 1 :]]


def take_snapshot(
    db: Database,
    records: Sequence[ParticipantRecord],
    withdrawn: dict[str, int],
    options: ResultsOptions,
    settings: ResultsSettings,
    uploaded: Covariates,
    rules: ExclusionRules | None,
) -> tuple[ResultsScope, StudySnapshot]:
    """Select and validate the data to analyse.

    Args:
        db: The database.
        records: All participants of the study.
        withdrawn: The number of withdrawals by condition.
        options: The valid settings.
        settings: The chosen settings.
        uploaded: The covariates from uploaded tables.
        rules: The registered exclusion rules, if any.

    Raises:
        InputError: If the settings are invalid, or `Analysis` rejects the data.
    """
    _validate_settings(records, options, settings)
    occasions = find_occasions(options.games, settings.game) if settings.repeated else {}
    settings = settings.model_copy(update={"repeated": bool(occasions)})
    if occasions and settings.second:
        raise InputError("Choose either repeated measures or agreement with a second game.")
    keys = list(occasions.values()) or [settings.game]
    omissions = find_omissions(records, keys, settings, rules)
    has_conditions = any(record.condition for record in records)
    fallback = NO_CONDITION if has_conditions else DEFAULT_CONDITION
    participants = [record for record in records if record.status != "withdrawn"]
    conditions = {str(record.id): record.condition or fallback for record in participants}
    statuses: dict[str, Counter[str]] = defaultdict(Counter)
    omitted: dict[str, Counter[str]] = defaultdict(Counter)
    for record in participants:
        statuses[conditions[str(record.id)]][record.status] += 1
        if reason := omissions.get(record.id):
            omitted[conditions[str(record.id)]][reason] += 1
    for condition, count in withdrawn.items():
        for counts in statuses, omitted:
            counts[condition or fallback]["withdrawn"] = count

    plays = [_collect_moves(records, key, options, omissions, bool(occasions)) for key in keys]
    if settings.second:
        second_omissions = find_omissions(records, [settings.second], settings, rules)
        plays.append(_collect_moves(records, settings.second, options, second_omissions))
    snapshot = StudySnapshot(
        plays=plays,
        conditions=conditions,
        covariates=_collect_covariates(participants, settings, uploaded),
        baseline=settings.baseline,
        occasions=tuple(occasions),
        adjust=settings.adjust,
        has_hidden_outcomes=any(
            r.version.protocol.hide_outcomes for r in records if r.id not in omissions
        ),
    )
    if settings.adjust and not snapshot.covariates:
        raise InputError("Choose the scores or covariates to adjust for.")
    Analysis(*snapshot.load_samples(db))  # validates
    game = options.games[keys[0]]
    has_manipulation = any(other.follows_manipulation for other in options.games.values())
    excluded = (record.row for record in records if omissions.get(record.id) == "excluded")
    reasons = (row.exclusion_reason or "[state the reason]" for row in excluded)
    scope = ResultsScope(
        choices=settings,
        label=f"“{game.label}” in steps {' and '.join(occasions)}" if occasions else game.title,
        rules=rules,
        statuses={name: dict(counts) for name, counts in statuses.items()},
        unfinished=Counter(omissions.values())["unfinished"],
        steps=tuple(step for key in keys for step in options.games[key].steps),
        second_label=options.games[settings.second].title if settings.second else "",
        precedes_manipulation=has_manipulation and not options.games[keys[-1]].follows_manipulation,
        omitted={name: dict(counts) for name, counts in omitted.items()},
        exclusion_reasons=tuple(dict.fromkeys(reasons)),
        later_sessions=count_statuses(Schedule(r.row, r.later_sessions) for r in participants),
        unassigned=tuple(id_ for id_, reason in omissions.items() if reason == "no_condition"),
        link_condition_count=sum(
            r.row.has_link_condition for r in records if r.id not in omissions
        ),
    )
    return scope, snapshot


def _validate_settings(
    records: Sequence[ParticipantRecord], options: ResultsOptions, settings: ResultsSettings
) -> None:
    if not {settings.game, settings.second or settings.game} <= options.games.keys():
        raise InputError("Choose among this study's games.")
    if settings.game == settings.second:
        raise InputError("Agreement needs a second game, other than the one analysed.")
    if unknown := set(settings.scores) - set(options.scores):
        raise InputError(f"Nobody has a score named {min(unknown)}.")
    if unknown_ids := set(settings.left_out) - {record.id for record in records}:
        raise InputError(f"Leave out: this study has no participant {min(unknown_ids)}.")


def _collect_moves(
    records: Sequence[ParticipantRecord],
    key: str,
    options: ResultsOptions,
    omissions: dict[int, str],
    is_repeated: bool = False,
) -> GameMoves:
    games = {str(r.id): find_game(r, key, is_repeated) for r in records if r.id not in omissions}
    moves = {name: game.moves for name, game in games.items() if game}
    return GameMoves(design_id=options.games[key].design_id, moves=moves)


def _collect_covariates(
    records: Sequence[ParticipantRecord], settings: ResultsSettings, uploaded: Covariates
) -> Covariates:
    scores = {str(record.id): record.scores for record in records}
    covariates = {
        score: {name: values[score] for name, values in scores.items() if score in values}
        for score in settings.scores
    }
    if duplicates := covariates.keys() & uploaded.keys():
        message = f"{min(duplicates)} is both a score and a column of the table. Rename it."
        raise InputError(message, ("table",), label="")
    return covariates | {
        column: {name: values[name] for name in scores if name in values}
        for column, values in uploaded.items()
    }
