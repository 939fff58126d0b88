"""The settings of a study's analysis, their valid values and their defaults."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from starlette.datastructures import FormData

from playprint.core.errors import InputError
from playprint.core.schema import FrozenModel
from playprint.population.estimates import MIN_CORRELATION_SIZE
from playprint.population.samples import MIN_CONDITION_SIZE
from playprint_app.db.database import Database
from playprint_app.exports.study_export import StudyExport
from playprint_app.preregistration.document import ProtocolDocument
from playprint_app.preregistration.games import (
    StudyGame,
    find_occasions,
    index_games,
    load_games,
)
from playprint_app.studies.monitoring import repository
from playprint_app.studies.monitoring.records import ParticipantRecord, iter_records
from playprint_app.studies.queries import ParticipantKind
from playprint_app.studies.repository import Study, StudyVersion, get_used_versions

# Each score requires a separate fit.
MAX_DEFAULT_SCORES = 5


class ResultsSettings(FrozenModel):
    """The settings that a researcher chooses.

    Attributes:
        game: The game to analyse, as a key of `index_games`.
        second: Another game, for the agreement between designs.
        baseline: The condition that contrasts subtract.
        scores: The summary columns to correlate with the traits.
        only_finishers: Whether to exclude unfinished games.
        left_out: The ids of participants to exclude, besides those marked as excluded.
        rule_applied: Whether the researcher confirms applying the protocol's written rule.
        covariates_from: An earlier analysis of the study.
        kept_covariates: The uploaded covariates of that analysis to use again.
        repeated: Whether to analyse all plays of the game's design as repeated measures.
        adjust: Whether to also adjust for all scores and uploaded covariates together.
    """

    game: str
    second: str | None = None
    baseline: str | None = None
    scores: tuple[str, ...] = ()
    only_finishers: bool = False
    left_out: tuple[int, ...] = ()
    rule_applied: bool = False
    covariates_from: str | None = None
    kept_covariates: tuple[str, ...] = ()
    repeated: bool = False
    adjust: bool = False


@dataclass(frozen=True)
class ResultsOptions:
    """The valid settings. `players` has the ids of those who made a move in each game."""

    games: dict[str, StudyGame]
    players: dict[str, set[int]]
    conditions: list[str]
    scores: list[str]
    exported_columns: list[str]

    @property
    def repeated_measures(self) -> list[tuple[str, ...]]:
        """The occasions of each design that is played more than once."""
        occasions = (tuple(find_occasions(self.games, key)) for key in self.games)
        return list(filter(None, dict.fromkeys(occasions)))


def load_options(db: Database, study: Study, kind: ParticipantKind) -> ResultsOptions:
    """Return the options for analysing the participants of `kind` in `study`."""
    versions = get_used_versions(db, study, kind)
    protocols = [version.protocol for version in versions]
    games = load_games(db, protocols)
    players: dict[str, set[int]] = {key: set() for key in games}
    for steps, name, player_ids in repository.list_player_groups(db, study, kind):
        for key, step in index_games(steps).items():
            if key in players and step.name == name:
                players[key] |= player_ids
    conditions = [name for protocol in protocols for name in protocol.conditions]
    scores = _find_numeric_scores(versions, iter_records(db, study, kind, with_moves=False))
    exported = list(StudyExport(db, study, kind).build_tables()["participants"].columns)
    return ResultsOptions(games, players, list(dict.fromkeys(conditions)), scores, exported)


def _find_numeric_scores(
    versions: Sequence[StudyVersion], participants: Iterator[ParticipantRecord]
) -> list[str]:
    """Return the scores that have a numeric value.

    One answer determines a score's type, so only the first few participants are usually read.
    """
    columns = [(v.id, name) for v in versions for name in v.protocol.score_names]
    unanswered, numeric = set(columns), set[str]()
    while unanswered and (participant := next(participants, None)):
        answered = (name for name, cell in participant.summary_cells.items() if cell is not None)
        unanswered -= {(participant.version.id, name) for name in answered}
        numeric.update(participant.scores)
    return list(dict.fromkeys(name for _, name in columns if name in numeric))


def get_default_settings(
    options: ResultsOptions, protocol: ProtocolDocument | None
) -> ResultsSettings:
    """Return the settings that `protocol` registers, completed from `options`."""
    primary = protocol.primary if protocol and protocol.primary.game in options.games else None
    game = primary.game if primary else _choose_game(options)
    traits = options.games[game].design.model.ranges.keys()
    candidates = (
        key
        for key, other in options.games.items()
        if key != game
        and traits & other.design.model.ranges.keys()
        and len(options.players[key] & options.players[game])
        >= MIN_CORRELATION_SIZE + len(options.conditions)
    )
    scores = sorted(options.scores, key=lambda name: not primary or name != primary.score)
    scores = scores[:MAX_DEFAULT_SCORES]
    if primary and primary.adjusted_for:
        scores = list(filter(None, (primary.score, *primary.adjusted_for)))
    repeated = bool(primary.occasions) if primary else _has_repeated_players(options, game)
    return ResultsSettings(
        game=game,
        second=None if repeated else next(candidates, None),
        repeated=repeated,
        adjust=bool(primary and primary.adjusted_for),
        baseline=primary.baseline if primary else None,
        scores=tuple(scores),
        only_finishers=bool(protocol and protocol.exclusions.unfinished),
    )


def _has_repeated_players(options: ResultsOptions, game: str) -> bool:
    """Return whether enough people played every occasion of a repeated measure with `game`."""
    players = [options.players[key] for key in find_occasions(options.games, game).values()]
    min_count = MIN_CONDITION_SIZE * max(1, len(options.conditions))
    return bool(players) and len(set.intersection(*players)) >= min_count


def _choose_game(options: ResultsOptions) -> str:
    """Return the most played game, preferring those after the manipulation that can be analysed."""

    def rank(key: str) -> tuple[bool, int]:
        count = len(options.players[key])
        return options.games[key].follows_manipulation and count >= MIN_CONDITION_SIZE, count

    return max(options.games, key=rank)


def parse_settings(form: FormData) -> ResultsSettings:
    """Return the settings in `form`. Raises `InputError` for a malformed participant id."""
    tokens = re.findall(r"[^\s,;]+", str(form.get("left_out", "")))
    if invalid := [token for token in tokens if not re.fullmatch(r"#?[0-9]{1,15}", token)]:
        raise InputError(f"Leave out: {invalid[0][:40]} is not a participant's number.")
    return ResultsSettings(
        game=str(form.get("game", "")),
        second=str(form.get("second", "")) or None,
        baseline=str(form.get("baseline", "")) or None,
        scores=tuple(map(str, form.getlist("scores"))),
        only_finishers="only_finishers" in form,
        left_out=tuple(sorted({int(token.lstrip("#")) for token in tokens})),
        rule_applied="rule_applied" in form,
        repeated="repeated" in form,
        adjust="adjust" in form,
        covariates_from=str(form.get("covariates_from", "")) or None,
        kept_covariates=tuple(map(str, form.getlist("kept_covariates"))),
    )
