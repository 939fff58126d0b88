"""Programs as expression trees, and their text form.

>>> program = parse("max(23,(34-OffPayoff))")
>>> program.length, program.evaluate({"OffPayoff": [5, 16]}).tolist()
(5, [29.0, 23.0])
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import ArrayLike

from playprint.acba.kernels import Floats
from playprint.acba.operators import SYMBOLS, TERMINAL, evaluate_code
from playprint.core.errors import InputError

MAX_TOKENS = 400
NATS_PER_NODE = 1.5
"""Of 0.8 to 2.2, the cost at which simulated participants' programs best predicted their peers."""

_ARITY = {symbol: 4 if symbol == "?" else 2 for symbol in SYMBOLS}
_TOKEN = re.compile(r"(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?|\w+|\S")


@dataclass(frozen=True, repr=False)
class Program:
    """An immutable expression tree. `str` gives the text that `parse` reads."""

    symbol: str | float
    """An operator's symbol, a variable's name or a constant."""
    children: tuple[Program, ...] = ()

    @cached_property
    def length(self) -> int:
        """The number of nodes."""
        return 1 + sum(child.length for child in self.children)

    @cached_property
    def text(self) -> str:
        """The fully bracketed text form."""
        operands = [child.text for child in self.children]
        if not isinstance(self.symbol, str):
            number = repr(float(self.symbol)).removesuffix(".0")
            return f"({number})" if number.startswith("-") else number
        if not operands:
            return self.symbol
        if self.symbol in ("max", "min"):
            return f"{self.symbol}({','.join(operands)})"
        if self.symbol == "?":
            return f"({operands[0]}?{':'.join(operands[1:])})"
        return f"({self.symbol.join(operands)})"

    @property
    def variables(self) -> set[str]:
        """The names of the variables that the program reads."""
        leaves = (node.symbol for node in self.iter_nodes() if not node.children)
        return {symbol for symbol in leaves if isinstance(symbol, str)}

    @property
    def subtree_texts(self) -> set[str]:
        """The text of every subtree, including the terminals and the program itself."""
        return {node.text for node in self.iter_nodes()}

    @property
    def terminal_texts(self) -> set[str]:
        """The text of every variable and constant."""
        return {node.text for node in self.iter_nodes() if not node.children}

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return f"parse({self.text!r})"

    def iter_nodes(self) -> Iterator[Program]:
        """Yield this program and all its subtrees, in prefix order."""
        yield self
        for child in self.children:
            yield from child.iter_nodes()

    def evaluate(self, variables: Mapping[str, ArrayLike]) -> Floats:
        """Evaluate the program in floating point.

        Args:
            variables: The values of each variable, each of shape (rounds,).

        Returns:
            The outputs, of shape (rounds,). They can be infinite or NaN.

        Raises:
            InputError: If `variables` lacks one that the program reads.
        """
        if missing := self.variables - variables.keys():
            raise InputError(f"{self} needs the variable {min(missing)}")
        terminals = list({node.symbol for node in self.iter_nodes() if not node.children})
        row_count = max((np.size(values) for values in variables.values()), default=1)
        cells = np.empty((len(terminals) + self.length, row_count))
        for index, symbol in enumerate(terminals):
            cells[index] = variables[symbol] if isinstance(symbol, str) else symbol
        alphabet, stack = [*SYMBOLS, *terminals], np.empty(self.length, np.int32)
        code = np.array([alphabet.index(node.symbol) for node in self.iter_nodes()], np.int32)
        return np.array(cells[evaluate_code(code, self.length, cells, len(terminals), stack)])


def decode_program(code: Iterable[int], terminals: Sequence[str | float]) -> Program:
    """Build the program that starts the prefix `code`, whose tokens refer to `terminals`."""
    tokens = iter(code)
    token = next(tokens)
    if token >= TERMINAL:
        return Program(terminals[token - TERMINAL])
    symbol = SYMBOLS[token]
    return Program(symbol, tuple(decode_program(tokens, terminals) for _ in range(_ARITY[symbol])))


def compute_rmse(outputs: Floats, target: Floats) -> float:
    """Return the RMSE of `outputs` against `target`, or inf if it is not finite."""
    with np.errstate(over="ignore", invalid="ignore"):
        error = float(np.sqrt(np.mean((outputs - target) ** 2)))
    return error if np.isfinite(error) else np.inf


@lru_cache(maxsize=2**14)
def parse(text: str) -> Program:
    """Parse the text form of a program.

    Args:
        text: The program. Brackets are optional where the usual precedence applies.

    Returns:
        The expression tree.

    Raises:
        InputError: If `text` is malformed or exceeds `MAX_TOKENS`.
    """
    tokens = ["", *_TOKEN.findall(text.replace("−", "-"))[::-1]]
    if len(tokens) > MAX_TOKENS or text.count("(") > MAX_TOKENS // 4:
        raise InputError("the program is too long to read")

    def build_error(expected: str) -> InputError:
        actual = repr(tokens[-1]) if tokens[-1] else "the end"
        reason = f"expected {expected}, found {actual}"
        return InputError(f"cannot read the program {text[:80]!r}: {reason}")

    def parse_after(token: str) -> Program:
        expect_token(token)
        return parse_expression()

    def expect_token(token: str) -> None:
        if tokens[-1] != token:
            raise build_error(repr(token) if token else "the end")
        tokens.pop()

    def parse_expression() -> Program:
        condition = parse_binary(("+", "-"))
        if tokens[-1] != "?":
            return condition
        return Program("?", (condition, *map(parse_after, "?::")))

    def parse_binary(symbols: tuple[str, str]) -> Program:
        parse_operand = parse_power if "*" in symbols else lambda: parse_binary(("*", "/"))
        left = parse_operand()
        while tokens[-1] in symbols:
            left = Program(tokens.pop(), (left, parse_operand()))
        return left

    def parse_power() -> Program:
        if tokens[-1] == "-":
            tokens.pop()
            negated = parse_power()
            if isinstance(negated.symbol, str):
                return Program("-", (Program(0.0), negated))
            return Program(-negated.symbol)
        base = parse_atom()
        return Program(tokens.pop(), (base, parse_power())) if tokens[-1] == "^" else base

    def parse_atom() -> Program:
        if tokens[-1] in ("max", "min"):
            inner = Program(tokens.pop(), (parse_after("("), parse_after(",")))
        elif tokens[-1] == "(":
            inner = parse_after("(")
        elif re.match(r"\.?\d", tokens[-1]):
            if not np.isfinite(float(tokens[-1])):
                raise build_error("a smaller number")
            return Program(float(tokens.pop()))
        elif re.match(r"\w", tokens[-1]):
            return Program(tokens.pop())
        else:
            raise build_error("a number, a variable or a bracket")
        expect_token(")")
        return inner

    program = parse_expression()
    expect_token("")
    return program
