import numpy as np
import pytest

from playprint.acba import Request
from playprint.acba.dataset import read_dataset
from playprint.core.errors import InputError

HEADER = (
    "negotiation_id,round,own_offer_payoff,other_offer_payoff,own_lamps,other_lamps,group_svo\n"
)
ROWS = """a,2,40,,1,,proself
a,1,45,5,2,1,proself
a,3,38,11,1,0,
a,4,33,12,0,2,proself
a,5,29,,1,,proself
b,1,23,5,2,1,prosocial
"""


def read_rows(rows=ROWS, **settings):
    return read_dataset((HEADER + rows).encode(), Request(**settings))


def test_variables_depend_only_on_earlier_rounds():
    (sequence,) = read_rows().sequences
    assert sequence.target.tolist() == [40, 38, 33, 29]
    assert {name: values.tolist() for name, values in sequence.variables.items()} == {
        "Round": [2, 3, 4, 5],
        "PropPayoff": [45, 40, 38, 33],
        "InitPropPayoff": [45] * 4,
        "OffPayoff": [5, 5, 11, 12],
        "InitOffPayoff": [5] * 4,
        "PropLamps": [2, 1, 1, 0],
        "OffLamps": [1, 1, 0, 2],
        "MeanPropPayoff": [45, 42.5, 41, 39],
        "MinPropPayoff": [45, 40, 38, 33],
        "PrevPropPayoff": [45, 45, 40, 38],
    }


def test_reply_variable_is_nan_before_first_reply():
    (sequence,) = read_rows(ROWS.replace("45,5,2,1", "45,,2,")).sequences
    np.testing.assert_equal(sequence.variables["InitOffPayoff"], [np.nan, np.nan, 11, 11])


def test_read_dataset_excludes_and_counts_short_sequences():
    assert read_rows().too_short == {"b": 0}
    assert read_rows(ROWS + "Total,16,208,38,7,5,\n").too_short == {"b": 0}
    assert read_rows(ROWS + "Grand total,,208,38,7,5,\n").too_short == {"b": 0}
    assert read_rows(min_rounds=5).too_short == {"a": 4, "b": 0}


@pytest.mark.parametrize(
    ("rows", "settings", "message"),
    [
        (
            ROWS + "a,3,1,1,1,1,\n",
            {},
            "line 8, column round: sequence a already has round 3 on line 4",
        ),
        (ROWS + "a,6,1,1,1,1,x\n", {}, "line 8, column group_svo: 'x' differs"),
        (ROWS + "a,6,,1,1,1,\n", {}, "line 8, column own_offer_payoff"),
        (ROWS + ",6,1,1,1,1,\n", {}, "line 8, column negotiation_id"),
        (ROWS + "A,6,1,1,1,1,\n", {}, "'A' differs only in spelling from 'a'"),
        (ROWS, {"groups": ["age"]}, "there is no column age"),
        (ROWS, {"target": "round", "features": ["Round"]}, "not use the target as a feature"),
        ("".join(f"a,{n},1,1,1,1,\n" for n in range(600)), {}, "more than 500 rounds"),
    ],
    ids=range(8),
)
def test_read_dataset_rejects_invalid_table_with_location(rows, settings, message):
    with pytest.raises(InputError, match=message):
        read_rows(rows, **settings)


@pytest.mark.parametrize(
    ("cells", "levels"),
    [
        (["A", "a", "NA", "b", "", "B"], ["A", "b"]),
        ([1, 2, 3, 1, 2, 3], ["1", "2", "3"]),
        ([10, 20, 30, 40, 50, 60], ["35 or less", "above 35"]),
    ],
)
def test_grouping_levels_are_categories_or_median_split(cells, levels):
    rows = "".join(f"n{i},{k},9,9,1,1,{c}\n" for i, c in enumerate(cells) for k in range(1, 6))
    (grouping,) = read_rows(rows, groups=["SVO"]).groupings
    assert grouping.levels == levels


def test_id_column_is_not_used_as_grouping():
    rows = "".join(f"n{i},{k},9,9,1,1,id{i}\n" for i in range(21) for k in range(1, 6))
    assert read_rows(rows).groupings == []
    with pytest.raises(InputError, match="21 categories"):
        read_rows(rows, groups=["svo"])
