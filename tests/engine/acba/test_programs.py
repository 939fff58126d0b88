import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tests.strategies import damaged_bytes

from playprint.acba import Program, parse, reading, simplify
from playprint.acba.inversion import apply_ordered, invert_operator
from playprint.acba.operators import CONDITIONAL
from playprint.core.errors import InputError

VARIABLES = {"x": [0, 1, -1, 2.5, -3, 0], "y": [0, 0, 2, -2, 7, -1]}
LEAVES = st.sampled_from([0.0, 1.0, 2.0, -1.0, 0.5, "x", "y"]).map(Program)
PROGRAMS = st.recursive(
    LEAVES,
    lambda p: (
        st.builds(Program, st.sampled_from([*"+-*/^", "max", "min"]), st.tuples(p, p))
        | st.builds(Program, st.just("?"), st.tuples(p, p, p, p))
    ),
    max_leaves=10,
)


@pytest.mark.parametrize(
    ("text", "outputs"),
    [
        ("(x?10:20:30)", [10, 20, 30, 20, 30, 10]),
        ("min(5,(1/x))", [5, 1, -1, 0.4, -1 / 3, 5]),
        ("max(0,(x/y))", [np.nan, np.inf, 0, 0, 0, 0]),
        ("1 + 2 * x ^ 2 - -y", [1, 3, 5, 11.5, 26, 0]),
    ],
)
def test_evaluate_follows_floating_point_rules(text, outputs):
    np.testing.assert_allclose(parse(text).evaluate(VARIABLES), outputs)


@given(PROGRAMS)
def test_parse_round_trips_program_text(program):
    assert parse(str(program)) == program


@pytest.mark.parametrize(
    "text", ["", "max(1)", "(1+2", "1 2", "x?1:2", "x$", "1e999", "(" * 99 + "1", "-" * 999]
)
def test_parse_rejects_malformed_text(text):
    with pytest.raises(InputError):
        parse(text)


@given(
    PROGRAMS.flatmap(lambda p: damaged_bytes(str(p).encode(), [*"()?:,-^.e²٣", "", "1e999", "max"]))
)
def test_parse_returns_program_or_raises_input_error(content):
    try:
        program = parse(content.decode(errors="replace"))
    except InputError as error:
        assert len(str(error).splitlines()) == 1
    else:
        assert parse(str(program)) == program


@given(PROGRAMS)
def test_simplify_preserves_output(program):
    simplified = simplify(program)
    assert simplified.length <= program.length
    np.testing.assert_array_equal(simplified.evaluate(VARIABLES), program.evaluate(VARIABLES))


@pytest.mark.parametrize(
    ("text", "constants", "simplified"),
    [
        ("((1+23)-(x*1))", None, "(24-x)"),
        ("((23+1)-(x+(y-y)))", {0, 1, 23}, "((1+23)-x)"),
        ("(2?x:max(y,y):x)", None, "y"),
        ("(0*(1/x))", None, "(0*(1/x))"),
        ("min(1,(1/(0*x)))", None, "min(1,(1/(0*x)))"),
    ],
)
def test_simplify_matches_known_results(text, constants, simplified):
    assert str(simplify(parse(text), constants)) == simplified


def test_invert_operator_contains_every_operand():
    values = [-np.inf, -7, -2, -1, -0.5, 0, 0.25, 1, 2, 3, 11.5, np.inf, np.nan]
    for op, i, first, j in np.ndindex(CONDITIONAL, len(values), 2, len(values)):
        known, operand = float(values[i]), float(values[j])
        result = apply_ordered(op, known, bool(first), operand)
        for radius in (1e-3, 4) if np.isfinite(result) else ():
            a, b, c, d = invert_operator(op, known, bool(first), result - radius, result + radius)
            is_unbounded = (a, b) == (-np.inf, np.inf)
            assert is_unbounded or a <= operand <= b or c <= operand <= d, (
                op,
                known,
                first,
                operand,
            )


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("max(23,(34-OffPayoff))", "Asks for 34 minus the last reply, but at least 23."),
        ("(24-PropPaintings)", "Asks for 24 minus their paintings in their last offer."),
        ("(6*6)", "Always asks for 36."),
    ],
)
def test_reading_matches_known_sentences(text, words):
    assert reading(parse(text)) == words
