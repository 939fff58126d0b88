"""Registers a study's protocol, and detects later deviations from it."""

from importlib.metadata import version

import sqlalchemy as sa

from playprint.core.errors import InputError
from playprint.players.catalog import TRAITS
from playprint.population import hierarchy, repeated_hierarchy
from playprint_app.db.database import Database, get_utc_now
from playprint_app.preregistration import repository
from playprint_app.preregistration.document import (
    ExclusionRules,
    PrimaryEstimand,
    ProtocolDocument,
    RegisteredDesign,
    RegisteredSession,
    StudySetup,
)
from playprint_app.preregistration.exclusions import validate_answer_rule
from playprint_app.preregistration.games import (
    find_occasions,
    index_games,
    load_games,
)
from playprint_app.preregistration.repository import Registration
from playprint_app.studies.media.service import list_used_files
from playprint_app.studies.queries import lock_study, match_participants
from playprint_app.studies.repository import Study
from playprint_app.studies.steps.session import SessionStep
from playprint_app.studies.tables import participants
from playprint_app.web.formatting import format_count

POPULATION_PRIORS = {
    "A condition's mean": f"N(0, {hierarchy.CENTRE_SD:g}²)",
    "The difference between two means": f"N(0, {hierarchy.CENTRE_DIFFERENCE_SD:g}²)",
    "Log spread": f"N(log {hierarchy.TYPICAL_SPREAD:g}, {hierarchy.LOG_SPREAD_SD:g}²)",
    "A condition's departure from it": f"N(0, {hierarchy.LOG_SPREAD_BY_CONDITION_SD:g}²)",
    "Loadings behind the correlations": f"N(0, {hierarchy.LOADING_SD:g}²)",
    "Slope on a standardised covariate, in spreads": f"N(0, {hierarchy.SLOPE_SD:g}²)",
    "Log-odds of clicking at random or on one key": (
        f"N({hierarchy.CONTAMINANT_LOGIT_MEAN:g}, {hierarchy.CONTAMINANT_LOGIT_SD:g}²)"
    ),
}
REPEATED_MEASURES_PRIORS = {
    "Log-odds of a trait's ICC": (
        f"N({repeated_hierarchy.ICC_LOGIT_MEAN:g}, {repeated_hierarchy.ICC_LOGIT_SD:g}²)"
    ),
    "A group's departure from them": f"N(0, {repeated_hierarchy.ICC_LOGIT_BY_GROUP_SD:g}²)",
    "An occasion's departure from a slope": f"N(0, {repeated_hierarchy.SLOPE_BY_OCCASION_SD:g}²)",
}


def describe_registration(registration: Registration) -> str:
    """Return a sentence about `registration` for a methods paragraph."""
    document = registration.document
    count = document.participants_before
    started = f"after {format_count(count, 'participant')}" if count else "before any participant"
    return (
        f"The protocol was {'last amended' if document.amends else 'fixed'} on "
        f"{document.fixed_at:%Y-%m-%d}, {started} had started (SHA-256 {registration.hash})."
    )


def build_setup(db: Database, study: Study, primary: PrimaryEstimand | None = None) -> StudySetup:
    """Return the current values of `study` that a protocol with the estimand `primary` records."""
    protocol = study.protocol
    return StudySetup(
        playprint_version=version("playprint"),
        study_version=study.version.number,
        study_sha256=repository.get_version_hash(db, study.version.id),
        conditions=protocol.conditions,
        steps=tuple(step.name for step in protocol.steps),
        designs={
            key: RegisteredDesign(
                name=game.label,
                fingerprint=game.design.fingerprint,
                model=game.design.model.model_dump(mode="json", exclude_none=True),
            )
            for key, game in load_games(db, [protocol]).items()
        },
        population_priors=POPULATION_PRIORS
        | (REPEATED_MEASURES_PRIORS if primary and primary.occasions else {}),
        target_participants=study.recruitment.cap,
        later_sessions=tuple(
            RegisteredSession.model_validate(step, from_attributes=True)
            for step in SessionStep.filter_steps(protocol.steps)
        ),
        hide_outcomes=protocol.hide_outcomes,
        neutral_style=protocol.neutral_style,
        procedure=tuple(
            f"{step.qualified_name}: {'; '.join(phrases)}"
            for step in protocol.steps
            if (phrases := step.describe_procedure())
        ),
        media={file.name: file.sha256 for file in list_used_files(db, study)},
    )


def register_protocol(
    db: Database, study: Study, primary: PrimaryEstimand, exclusions: ExclusionRules
) -> None:
    """Register or amend the protocol of `study`, unless the newest one has the same values.

    Raises:
        InputError: If the study cannot estimate `primary` or apply `exclusions`.
    """
    _validate_primary(db, study, primary)
    for rule in exclusions.answers:
        validate_answer_rule(study.protocol, rule)
    setup = build_setup(db, study, primary)
    with db.write() as connection:
        lock_study(connection, study.id)
        last = next(iter(repository.list_registrations(db, study)), None)
        old = last.document if last else None
        if old and (old.setup, old.primary, old.exclusions) == (setup, primary, exclusions):
            return
        count = sa.select(sa.func.count()).where(match_participants(study.id))
        document = ProtocolDocument(
            study=study.name,
            fixed_at=get_utc_now().replace(microsecond=0),
            participants_before=connection.execute(count).scalar_one(),
            amends=last.hash if last else None,
            setup=setup,
            exclusions=exclusions,
            primary=primary,
        )
        repository.insert_registration(connection, study.id, document)


def _validate_primary(db: Database, study: Study, primary: PrimaryEstimand) -> None:
    protocol = study.protocol
    study_games = load_games(db, [protocol])
    game = study_games.get(primary.game)
    if game is None:
        raise InputError("Choose one of this study's games.")
    if primary.trait not in game.design.model.ranges:
        raise InputError(f"{TRAITS[primary.trait].label} is not measured by {game.label}.")
    for score in filter(None, (primary.score, *primary.adjusted_for)):
        if score not in protocol.score_names:
            raise InputError(f"This study has no score named {score}.")
    if primary.adjusted_for and (not primary.is_tested or primary.score in primary.adjusted_for):
        raise InputError("Only a contrast, or a correlation with another score, can be adjusted.")
    if not set(primary.occasions) <= find_occasions(study_games, primary.game).keys():
        raise InputError(f"{game.label} is not played in {' and '.join(primary.occasions)}.")
    if primary.condition and primary.condition == primary.baseline:
        raise InputError("A contrast needs two different conditions.")
    for name in filter(None, (primary.condition, primary.baseline)):
        games = index_games(protocol.get_steps(name)) if name in protocol.conditions else {}
        if primary.game not in games:
            raise InputError(f"No condition named {name} plays {game.label}.")


def find_deviations(db: Database, study: Study, document: ProtocolDocument) -> list[str]:
    """Return a sentence for each difference between `document` and `study` as it was run."""
    registered, current = document.setup, build_setup(db, study, document.primary)
    deviations = []
    if _get_fingerprints(registered) != _get_fingerprints(current):
        deviations.append("The study's designs have changed.")
    elif registered.study_sha256 != current.study_sha256:
        deviations.append("The study's steps, conditions, wording or pay have changed.")
    counts = repository.count_by_version_hash(db, study)
    if others := counts.total() - counts[registered.study_sha256]:
        subject = format_count(others, "participant")
        deviations.append(f"{subject} got another version of the study.")
    # Participants who were marked as tests at the time, and no longer are.
    started_before = match_participants(study.id) & (participants.c.started_at < document.fixed_at)
    earlier_count = db.fetch_scalar(sa.select(sa.func.count()).where(started_before))
    if earlier_count > document.participants_before:
        subject = format_count(earlier_count, "participant")
        deviations.append(f"{subject} had started before it, not {document.participants_before}.")
    for label, old, new in (
        ("The number of places", registered.target_participants, current.target_participants),
        ("Playprint's version", registered.playprint_version, current.playprint_version),
    ):
        if old != new:
            deviations.append(f"{label} was {old} and is {new}.")
    if registered.population_priors != current.population_priors:
        deviations.append("The population model's priors have changed.")
    return deviations


def _get_fingerprints(setup: StudySetup) -> list[str]:
    return sorted(design.fingerprint for design in setup.designs.values())
