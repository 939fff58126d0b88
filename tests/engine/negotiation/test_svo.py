import pytest

from playprint.core.errors import InputError
from playprint.negotiation.svo import ITEMS, score_choices


@pytest.mark.parametrize(
    ("motive", "angle", "category", "group"),
    [
        (lambda payoff, other: other, 61.39, "altruistic", "prosocial"),
        (lambda payoff, other: -abs(payoff - other), 37.48, "prosocial", "prosocial"),
        (lambda payoff, other: (payoff, other), 7.82, "individualistic", "proself"),
        (lambda payoff, other: payoff - other, -16.26, "competitive", "proself"),
    ],
)
def test_score_choices_matches_known_angles(motive, angle, category, group):
    orientation = score_choices([item.index(max(item, key=lambda a: motive(*a))) for item in ITEMS])
    assert orientation.angle == pytest.approx(angle, abs=0.01)
    assert (orientation.category, orientation.group) == (category, group)


@pytest.mark.parametrize("choices", [[0] * 5, [0, 0, 0, 0, 0, 9], [-1] * 6])
def test_score_choices_rejects_invalid_choices(choices):
    with pytest.raises(InputError):
        score_choices(choices)
