"""The settings of an analysis, shared by the pages, the API and the command line."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from playprint.core.schema import FrozenModel

MAX_VARIABLES = 40
MAX_ROUNDS = 500
MAX_GROUPINGS = 20
SLIDE_CONSTANTS = (0, 1, 2, 3, 5, 6, 7, 11, 23, 34, 45)

Column = Annotated[str, Field(min_length=1, max_length=200)]


class SearchSettings(FrozenModel):
    """The constants, method and budget of the program search."""

    constants: tuple[Annotated[float, Field(ge=-1e12, le=1e12)], ...] | None = Field(
        default=None,
        min_length=1,
        max_length=30,
        description="The only numbers that each person's program may use. Default: fit them",
    )
    method: Literal["both", "enumeration", "genetic"] = Field(
        default="both", description="Enumerate short programs, evolve longer ones, or both"
    )
    max_length: int = Field(default=15, ge=1, le=41, description="The most nodes in a program")
    effort: float = Field(default=1, gt=0, le=100, description="Scales the genetic search")
    seed: int = Field(default=0, ge=0, lt=2**63, description="The same seed gives the same result")


class Request(SearchSettings):
    """The columns to explain, and the settings of the search and the tests."""

    groups: tuple[Column, ...] | None = Field(
        default=None,
        max_length=MAX_GROUPINGS,
        description="Columns to compare by. Default: group, group_*, condition and opponent",
    )
    target: Column | None = Field(default=None, description="The column to predict")
    features: tuple[Column, ...] = Field(
        default=(), max_length=MAX_VARIABLES, description="The columns to predict it from"
    )
    sequence: Column | None = Field(default=None, description="The column of sequence ids")
    person: Column | None = Field(default=None, description="The column of person ids")
    min_rounds: int = Field(
        default=4, ge=3, description="Sequences with fewer rounds to fit are set aside"
    )
    shuffles: int = Field(
        default=20, ge=0, le=1000, description="The most shuffles to try for a chance fit"
    )
    permutations: int = Field(default=4999, ge=99, le=99_999, description="For each group test")
    compare: Literal["concise", "fittest"] = Field(
        default="concise", description="Which solutions the analyses work on"
    )
    simulated: bool = Field(default=False, description="Label the results as a rehearsal")
    no_offer_count: int = Field(
        default=0, ge=0, description="Negotiations that ended before any offer, and so have no row"
    )

    @model_validator(mode="after")
    def _check_target_and_features(self) -> Self:
        if bool(self.target) != bool(self.features):
            raise ValueError("name both the target column and its feature columns, or neither")
        return self

    @property
    def sequence_noun(self) -> str:
        """The word for one sequence in the report and in column names."""
        return "sequence" if self.target else "negotiation"

    @property
    def value_noun(self) -> str:
        """The word for one value of the target."""
        return "value" if self.target else "offer"
