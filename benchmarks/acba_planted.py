"""Search problems with known solutions: random programs evaluated on random negotiations."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from playprint.acba.constant_fitting import round_digits
from playprint.acba.dataset import build_offer_variables
from playprint.acba.operators import SYMBOLS
from playprint.acba.programs import Program
from playprint.acba.request import SLIDE_CONSTANTS
from playprint.acba.simplification import simplify
from playprint.negotiation.game import NegotiationGame, NegotiationState, build_offer_rows

WITHOUT_CONDITIONAL = SYMBOLS[:-1]


@dataclass(frozen=True)
class PlantedProblem:
    program: Program
    variables: dict[str, np.ndarray]
    target: np.ndarray


def plant_program(
    length: int, row_count: int, symbols: tuple[str, ...], rng: np.random.Generator
) -> PlantedProblem:
    """Sample a program with no redundant subtree, whose outputs vary and lie in [-1000, 1000]."""
    variables = sample_variables(row_count, rng)
    terminals = [*map(float, SLIDE_CONSTANTS), *variables]
    while True:
        program = _sample_program(
            length, lambda: terminals[rng.integers(len(terminals))], symbols, rng
        )
        target = program.evaluate(variables)
        is_simplified = simplify(program, SLIDE_CONSTANTS).length == length
        if np.abs(target).max() <= 1000 and is_simplified and _is_irreducible(program, variables):
            return PlantedProblem(program, variables, target)


def plant_real_constants(length: int, row_count: int, rng: np.random.Generator) -> PlantedProblem:
    """Sample a program with one or two three-digit constants, log-uniform from 0.1 to 2,000.

    Its outputs vary and lie in [-10,000, 10,000], and it has no redundant subtree.
    """
    variables = sample_variables(row_count, rng)

    def sample_terminal() -> str | float:
        constant = round_digits(float(np.exp(rng.uniform(np.log(0.1), np.log(2000)))), 3)
        return constant if rng.random() < 0.5 else str(rng.choice(list(variables)))

    while True:
        program = _sample_program(length, sample_terminal, WITHOUT_CONDITIONAL, rng)
        constant_count = sum(isinstance(node.symbol, float) for node in program.iter_nodes())
        target = program.evaluate(variables)
        if (
            1 <= constant_count <= 2
            and np.abs(target).max() <= 10_000
            and simplify(program).length == length
            and _is_irreducible(program, variables)
        ):
            return PlantedProblem(program, variables, target)


def sample_variables(row_count: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Return the variables of a negotiation with random offers and replies."""
    game = NegotiationGame()
    splits = game.list_splits()
    offers, replies = (
        tuple(splits[index] for index in rng.integers(len(splits), size=row_count + 1))
        for _ in "ab"
    )
    table = build_offer_rows(game, NegotiationState(offers, replies))
    return build_offer_variables({c: np.array([row[c] for row in table], float) for c in table[0]})


def _is_irreducible(program: Program, variables: dict[str, np.ndarray]) -> bool:
    """Return whether the outputs take three values, and change if any subtree is pruned."""
    target = program.evaluate(variables)
    return len(np.unique(target.round(2))) >= 3 and not any(
        np.allclose(pruned.evaluate(variables), target) for pruned in _iter_pruned_programs(program)
    )


def _iter_pruned_programs(program: Program) -> Iterator[Program]:
    """Yield every program that has one function node replaced by one of its operands."""
    for index, child in enumerate(program.children):
        yield child
        before, after = program.children[:index], program.children[index + 1 :]
        yield from (
            Program(program.symbol, (*before, p, *after)) for p in _iter_pruned_programs(child)
        )


def _sample_program(
    length: int,
    sample_terminal: Callable[[], str | float],
    symbols: tuple[str, ...],
    rng: np.random.Generator,
) -> Program:
    if length == 1:
        return Program(sample_terminal())
    symbol = str(rng.choice([s for s in symbols if s != "?" or length >= 5]))
    operand_count = 4 if symbol == "?" else 2
    fractions = rng.dirichlet(np.ones(operand_count))
    lengths = 1 + 2 * rng.multinomial((length - 1 - operand_count) // 2, fractions)
    return Program(
        symbol, tuple(_sample_program(n, sample_terminal, symbols, rng) for n in lengths)
    )
