import pytest

from playprint.acba.request import Request
from playprint.core.errors import InputError
from playprint.negotiation.game import NegotiationGame
from playprint_app.studies.protocol import GeneralSettings
from playprint_app.studies.recruitment import Recruitment
from playprint_app.web.forms import parse_form, validate_values

ITEM = {"name": "lamps", "count": 1, "value": 1, "opponent_value": 1}


@pytest.mark.parametrize(
    ("model", "values", "expected"),
    [
        (GeneralSettings, {"minutes": "7.5"}, "Minutes that it takes: enter a whole number"),
        (GeneralSettings, {"minutes": "0"}, "Minutes that it takes: enter 1 or more"),
        (GeneralSettings, {"title": ""}, "Title that participants see: fill this in"),
        (GeneralSettings, {"title": 3}, "Title that participants see: this value cannot be used"),
        (
            GeneralSettings,
            {"language": "Deutsch"},
            "Language code: use a code such as en, de or pt-BR",
        ),
        (GeneralSettings, {"conditions": ["a", "1"]}, "Conditions, line 2: start with a letter"),
        (Recruitment, {"cap": "2000000"}, "Places: enter 1,000,000 or less"),
        (Recruitment, {"parameters": ["a b"]}, "Parameters in the link, line 1: use up to 40"),
        (
            NegotiationGame,
            {"items": [ITEM, ITEM | {"name": "?"}]},
            "Item 2, Name: use one line with at least one letter",
        ),
    ],
)
def test_validate_values_labels_error(model, values, expected):
    with pytest.raises(InputError, match=f"^{expected}") as raised:
        validate_values(model, values)
    assert raised.value.path[0] in values


def test_parse_form_reads_only_labelled_non_blank_fields():
    form = {"constants": " 1, 2,", "groups": ",", "seed": " ", "shuffles": "3"}
    labels = {"constants": "Constants", "groups": "Groups", "seed": "Seed"}
    assert parse_form(Request, form, labels) == Request(constants=(1, 2))


def test_invalid_query_parameter_is_labelled(owner):
    response = owner.get("/", params={"page": "two"})
    assert response.status_code == 422
    assert "Page: enter a whole number" in response.text
