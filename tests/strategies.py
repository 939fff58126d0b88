"""Strategies that corrupt valid input, which reaches deeper into a parser than random input."""

from copy import deepcopy

from hypothesis import strategies as st

JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.floats()
    | st.integers()
    | st.text(max_size=3)
    | st.sampled_from([0, 1, 2, 1e-320, 1e308, 2**31, 2**63, 10**400, "", "\0", "\ud800"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=6,
)


def _iter_entries(node):
    if isinstance(node, dict | list):
        for key in node if isinstance(node, dict) else range(len(node)):
            yield node, key
            yield from _iter_entries(node[key])


@st.composite
def damaged_json(draw, document):
    """Return `document` with one value, at any depth, replaced or removed."""
    document = deepcopy(document)
    entries = list(_iter_entries(document))
    node, key = entries[draw(st.integers(0, len(entries) - 1))]
    if draw(st.integers(0, 5)):
        node[key] = draw(JSON)
    else:
        del node[key]
    return document


@st.composite
def damaged_bytes(draw, content, fragments):
    """Return `content` with a few spans replaced by one of `fragments` or by arbitrary bytes."""
    for _ in range(draw(st.integers(1, 4))):
        start = draw(st.integers(0, len(content)))
        fragment = draw(st.sampled_from(fragments).map(str.encode) | st.binary(max_size=2))
        content = content[:start] + fragment + content[start + draw(st.integers(0, 8)) :]
    return content
