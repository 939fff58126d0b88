"""The scores and comparisons that a study's protocol can refer to."""

from fastapi import Request

from playprint_app.db.database import Database
from playprint_app.preregistration.games import load_games
from playprint_app.preregistration.protocol_form import Comparisons, list_comparisons
from playprint_app.preregistration.screens import StudyScreens
from playprint_app.studies.repository import Study
from playprint_app.web.pages import get_templates


def load_comparisons(request: Request, db: Database, study: Study) -> Comparisons:
    """Return the comparisons that a protocol of `study` can register."""
    games, scores = load_games(db, [study.protocol]), list_numeric_scores(request, db, study)
    return list_comparisons(study.protocol, games, scores)


def list_numeric_scores(request: Request, db: Database, study: Study) -> list[str]:
    """Return the scores of `study` for which a simulated answer is no text."""
    examples: dict[str, object] = {}
    for section in StudyScreens(db, study, get_templates(request)).sections:
        if section.entries:
            examples |= section.step.compute_summary(section.entries)
    return [n for n in study.protocol.score_names if not isinstance(examples.get(n), str)]
