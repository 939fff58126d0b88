"""Shapes: programs whose leaves stand for any variable (`v`) or a fitted constant (`c`)."""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np

from playprint.acba.kernels import Ints
from playprint.acba.operators import CONDITIONAL, FAMILY, SYMBOLS
from playprint.acba.programs import Program, parse

MAX_SHAPE_LENGTH = 7
FIRST_CONSTANT, FIRST_NODE, REGISTER_COUNT = 3, 6, 9
"""The register layout: three variables, three constants, then the result of each operator."""

_VARIABLE, _CONSTANT = Program("v"), Program("c")
_CLAMPS = ("max", "min")
_LEAST_SQUARES_SHAPES = (
    "v^c", "c^v", "c*v+c", "c/v+c", "c*v+c*v", "c*v+c+v", "c*v+c-v", "v+c*(v-v)",
    *(f"c*(v{symbol}v)+c" for symbol in "+-*/"),
    *(f"{clamp}({core},c)" for clamp in _CLAMPS for core in ("v+c", "c-v", "c*v", "c*v+c")),
)  # fmt: skip


class Shape(NamedTuple):
    """A shape, and its register code. Placeholders of each kind are numbered in prefix order."""

    template: Program
    nodes: Ints
    """Shape (operators, 3): each operator and its two operand registers, the root last."""
    masks: Ints
    """For each register, a bit for each constant that it depends on."""
    variable_count: int
    constant_count: int
    clamped_constant: int
    """A constant that max or min can hide while the other constants stay active, or -1."""

    def instantiate(self, names: Sequence[str], constants: Sequence[float]) -> Program:
        """Return the program with the variables `names` and the values `constants`."""
        leaves: dict[str | float, Iterator[str | float]] = {"v": iter(names), "c": iter(constants)}

        def build_node(node: Program) -> Program:
            if not node.children:
                return Program(next(leaves[node.symbol]))
            return Program(node.symbol, tuple(map(build_node, node.children)))

        return build_node(self.template)


@cache
def list_exact_shapes(length: int, is_polynomial: bool) -> list[Shape]:
    """Return every shape of `length` nodes with one or two constants, up to regrouping.

    If `is_polynomial`, the longest shapes have no `/`, and `^` only between two variables.
    """

    def is_excluded(node: Program) -> bool:
        return node.symbol == "/" or (node.symbol == "^" and set(node.children) != {_VARIABLE})

    is_restricted = is_polynomial and length == MAX_SHAPE_LENGTH
    return [
        _compile_shape(template)
        for template in _list_templates(length)
        if 1 <= _count_leaves(template, _CONSTANT) <= 2
        and not (is_restricted and any(map(is_excluded, template.iter_nodes())))
    ]


@cache
def list_least_squares_shapes(length: int) -> list[Shape]:
    """Return the shapes of `length` nodes that a few Gauss-Newton steps fit to noisy targets."""
    short = list_exact_shapes(length, False) if length < MAX_SHAPE_LENGTH else []
    listed = [
        template for template in map(parse, _LEAST_SQUARES_SHAPES) if template.length == length
    ]
    return [
        *(shape for shape in short if shape.constant_count == 1 and "^" not in shape.template.text),
        *map(_compile_shape, listed),
    ]


@cache
def _list_templates(length: int) -> list[Program]:
    if length == 1:
        return [_VARIABLE, _CONSTANT]
    templates: dict[str, Program] = {}
    for symbol, size in product(SYMBOLS[:CONDITIONAL], range(1, length - 1, 2)):
        for children in product(_list_templates(size), _list_templates(length - 1 - size)):
            template = Program(symbol, children)
            if _list_operand_keys(template).count("c") < 2:  # two would fold into one
                templates.setdefault(_compute_key(template), template)
    return list(templates.values())


def _get_family(node: Program) -> int | None:
    return FAMILY[SYMBOLS.index(node.symbol)] if node.children else None


def _compute_key(node: Program) -> str:
    """Return a key that is equal for templates that differ only by order or grouping."""
    if not node.children:
        return node.text
    keys = _list_operand_keys(node)
    return f"{_get_family(node)}({','.join(keys if node.symbol == '^' else sorted(keys))})"


def _list_operand_keys(node: Program, is_inverted: bool = False) -> list[str]:
    """Flatten a chain of one family, such as a-(b+c). A constant absorbs its own inversion."""
    keys = []
    for index, child in enumerate(node.children):
        inverted = is_inverted != (index == 1 and node.symbol in ("-", "/"))
        if node.symbol != "^" and _get_family(child) == _get_family(node):
            keys += _list_operand_keys(child, inverted)
        else:
            keys.append("~" * (inverted and child != _CONSTANT) + _compute_key(child))
    return keys


def _count_leaves(template: Program, leaf: Program) -> int:
    return sum(node == leaf for node in template.iter_nodes())


def _compile_shape(template: Program) -> Shape:
    nodes: list[tuple[int, int, int]] = []
    masks = np.zeros(REGISTER_COUNT, np.int32)
    masks[FIRST_CONSTANT:FIRST_NODE] = 1, 2, 4
    registers = {
        _VARIABLE: iter(range(FIRST_CONSTANT)),
        _CONSTANT: iter(range(FIRST_CONSTANT, FIRST_NODE)),
    }
    clamped = [-1]

    def compile_node(node: Program) -> int:
        if not node.children:
            return next(registers[node])
        left, right = map(compile_node, node.children)
        if node.symbol in _CLAMPS:
            sides = int(masks[left]), int(masks[right])
            clamped.extend(mask.bit_length() - 1 for mask in sides if mask.bit_count() == 1)
        masks[FIRST_NODE + len(nodes)] = masks[left] | masks[right]
        nodes.append((SYMBOLS.index(node.symbol), left, right))
        return FIRST_NODE + len(nodes) - 1

    compile_node(template)
    counts = _count_leaves(template, _VARIABLE), _count_leaves(template, _CONSTANT)
    return Shape(template, np.array(nodes, np.int32), masks, *counts, clamped[-1])


CONSTANT_SHAPE = _compile_shape(_CONSTANT)
