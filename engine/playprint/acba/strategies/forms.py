"""The form of a strategy: a weighted sum of terms, optionally bounded from below or above."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import combinations, permutations

from playprint.acba.programs import Program
from playprint.acba.simplification import absorb_signs

MAX_TERMS = 3
INTERCEPT = Program(1.0)
CLAMP_SIGNS = {"": 0, "max": 1, "min": -1}


@dataclass(frozen=True)
class StrategyForm:
    """`clamp(bound, offset_sign * offset + sum of constant * term)`, without the constants."""

    terms: tuple[Program, ...] = ()
    offset: Program | None = None
    offset_sign: int = 1
    clamp: str = ""
    """A key of `CLAMP_SIGNS`."""
    bound: Program | None = None
    """The other operand of `clamp`; None for a constant, which follows those of `terms`."""

    @property
    def constant_count(self) -> int:
        """The number of constants that each sequence has."""
        return len(self.terms) + bool(self.clamp and not self.bound)

    @cached_property
    def length(self) -> int:
        """The number of nodes in the program."""
        return self.instantiate([1.0] * self.constant_count).length

    @cached_property
    def variables(self) -> frozenset[str]:
        """The names of the variables that the program reads."""
        return frozenset(self.instantiate([1.0] * self.constant_count).variables)

    def instantiate(self, constants: Sequence[float | str]) -> Program:
        """Return the program with `constants`, which can also be names."""
        parts = [self.offset] if self.offset and self.offset_sign > 0 else []
        for term, constant in zip(self.terms, map(Program, constants), strict=False):
            if term.symbol == "/" and term.children[0] == INTERCEPT:
                parts.append(Program("/", (constant, term.children[1])))
            else:
                parts.append(constant if term == INTERCEPT else Program("*", (constant, term)))
        program = reduce(lambda left, right: Program("+", (left, right)), parts)
        if self.offset and self.offset_sign < 0:
            program = Program("-", (program, self.offset))
        if self.clamp:
            program = Program(self.clamp, (self.bound or Program(constants[-1]), program))
        return absorb_signs(program)


def list_basic_forms(variables: Sequence[Program]) -> list[StrategyForm]:
    """Return the constant, and the linear forms of one variable with and without a bound."""
    forms = [StrategyForm((INTERCEPT,))]
    for variable in variables:
        with_intercept = [
            StrategyForm((INTERCEPT,), variable),
            StrategyForm((INTERCEPT,), variable, -1),
            StrategyForm((INTERCEPT, variable)),
        ]
        forms += [StrategyForm((), variable), StrategyForm((variable,)), *with_intercept]
        forms += [replace(form, clamp=name) for form in with_intercept for name in ("max", "min")]
    return forms


def list_compound_terms(variables: Sequence[Program]) -> list[Program]:
    """Return the differences, products and quotients of two of `variables`, and the reciprocals."""
    quotients = [*permutations(variables, 2), *((INTERCEPT, variable) for variable in variables)]
    return [
        *(Program(symbol, pair) for symbol in "-*" for pair in combinations(variables, 2)),
        *(Program("/", pair) for pair in quotients),
    ]


def list_reductions(form: StrategyForm) -> list[StrategyForm]:
    """Return `form` without each of its terms in turn. The result can have no term."""
    return [replace(form, terms=tuple(t for t in form.terms if t != term)) for term in form.terms]


def list_equivalents(form: StrategyForm) -> list[StrategyForm]:
    """Return the other forms of the same programs: a + c * (a - b) is also b + d * (a - b)."""
    differences = [t for t in form.terms if t.symbol == "-" and form.offset in t.children]
    return [
        replace(form, offset=child)
        for term in differences
        for child in term.children
        if child != form.offset and form.offset_sign > 0
    ]


def list_neighbours(
    form: StrategyForm, variables: Sequence[Program], compounds: Sequence[Program]
) -> list[StrategyForm]:
    """Return the forms that differ from `form` in one part, and weighted means of its variables."""
    terms = [INTERCEPT, *variables, *compounds]

    def iter_changes() -> Iterator[StrategyForm]:
        for base in (form, *list_reductions(form), replace(form, offset=None, offset_sign=1)):
            yield base
            yield from (replace(base, terms=(*base.terms, term)) for term in terms)
        for variable in variables:
            others = tuple(set(form.terms) - {variable})
            for sign, clamp in ((1, "max"), (-1, "min")):
                yield replace(form, terms=others, offset=variable, offset_sign=sign)
                yield replace(form, clamp=clamp, bound=variable)
        yield from (replace(form, clamp=clamp, bound=None) for clamp in CLAMP_SIGNS)
        # A weighted mean of two variables needs one constant, but differs in three parts.
        for first, second in combinations(variables, 2):
            if {first.symbol, second.symbol} & form.variables:
                yield StrategyForm((Program("-", (second, first)),), first)

    return [
        replace(change, terms=tuple(sorted(change.terms, key=lambda t: (t.length, t.text))))
        for change in iter_changes()
        if len(set(change.terms)) == len(change.terms) <= MAX_TERMS
        and change.offset not in change.terms
        and (change.terms or (change.offset and change.offset_sign > 0))
    ]
