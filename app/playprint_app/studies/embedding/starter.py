"""The settings of a study that is only a game inside another site's survey."""

from playprint_app.studies.protocol import Protocol
from playprint_app.studies.recruitment import Recruitment
from playprint_app.web.forms import validate_values

STEP_KINDS = ("instructions", "practice", "game")


def reduce_protocol(protocol: Protocol) -> Protocol:
    """Returns a default `protocol` without consent, check, debrief and pay, which a survey has.

    It omits `minutes`, so that saving it estimates them for the remaining steps.
    """
    return type(protocol)(
        title=protocol.title,
        external_consent=True,
        steps=tuple(step for step in protocol.steps if step.kind in STEP_KINDS),
        payment=protocol.payment.model_copy(update={"fee": 0, "bonus": "none"}),
    )


def create_recruitment(survey_url: str, share_scores: bool) -> Recruitment:
    """Returns settings under which the site of `survey_url` frames the study and gives the ids.

    Raises:
        InputError: If `survey_url` has no origin.
    """
    values = {"way": "other", "embed_origins": [survey_url], "share_scores": share_scores}
    return validate_values(Recruitment, values)
