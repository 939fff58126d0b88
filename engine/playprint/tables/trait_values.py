"""Validates the trait values that a caller gives for each player."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from playprint.core.errors import InputError
from playprint.players.catalog import Trait
from playprint.players.configuration import Model
from playprint.spreadsheets.cells import format_cell, to_id_key

type TraitValues = Mapping[str, ArrayLike] | pd.DataFrame

ID_COLUMN = "participant"


class GivenTraits(NamedTuple):
    """Trait values for some players.

    Attributes:
        values: For each given trait, a scalar that all players share or a vector over players.
        participants: The players' ids, if they were given.
        player_count: The length of the vectors, or None if there are only scalars.
    """

    values: dict[Trait, NDArray[np.float64]]
    participants: list[str] | None
    player_count: int | None

    def to_tensors(self, player_count: int) -> dict[Trait, Tensor]:
        """Return each trait as a tensor of shape [`player_count`]."""
        return {t: torch.tensor(v).float().expand(player_count) for t, v in self.values.items()}

    def select_participants(self, names: Sequence[str]) -> GivenTraits:
        """Return the values of the participants `names`, in that order.

        Raises:
            InputError: If vectors have no ids, or one of `names` has no values.
        """
        if self.player_count is None:
            return self
        if self.participants is None:
            raise InputError(f"values that differ need a column {ID_COLUMN}", ("traits",))
        exact = {name: index for index, name in enumerate(self.participants)}
        by_key = {to_id_key(name): index for name, index in exact.items()}
        indices = [exact.get(name, by_key.get(to_id_key(name), -1)) for name in names]
        if -1 in indices:
            raise InputError(f"participant {names[indices.index(-1)]} has no row", ("traits",))
        values = {trait: v[indices] if v.ndim else v for trait, v in self.values.items()}
        return GivenTraits(values, list(names), len(names))


def read_trait_values(model: Model, source: TraitValues) -> GivenTraits:
    """Validate `source` against `model`.

    Args:
        model: The design's model. Values may lie outside its priors, and override fixed traits.
        source: Numbers or vectors by trait, with optional ids under `participant`. A traits table
            from `infer` gives its posterior means.

    Raises:
        InputError: If a name is not a parameter, a value is invalid or the lengths differ.
    """
    columns = {str(name): np.asarray(column) for name, column in source.items()}
    if isinstance(source, pd.DataFrame) and source.index.name == ID_COLUMN:
        columns[ID_COLUMN] = source.index.to_numpy()
    ids = columns.pop(ID_COLUMN, None)
    if all(f"{trait}_mean" in columns for trait in model.ranges):
        columns = {trait: columns[f"{trait}_mean"] for trait in model.ranges}
    values = {name: _validate_values(model, name, column) for name, column in columns.items()}
    participants = None if ids is None else [format_cell(cell) for cell in ids.reshape(-1).tolist()]
    lengths = {name: len(column) for name, column in values.items() if column.ndim}
    if participants is not None:
        lengths[ID_COLUMN] = len(participants)
        if "" in participants or len(set(participants)) < len(participants):
            raise InputError("ids must be distinct and not blank", ("traits", ID_COLUMN))
    if len(set(lengths.values())) > 1:
        raise InputError(f"the lengths differ: {lengths}", ("traits",))
    return GivenTraits(values, participants, next(iter(lengths.values()), None))


def _validate_values(model: Model, trait: str, column: NDArray[np.generic]) -> NDArray[np.float64]:
    path, parameters = ("traits", trait), model.player.parameters
    if trait not in parameters:
        message = f"is not a parameter of {model.player_model}; use {', '.join(parameters)}"
        raise InputError(message, path)
    if trait in model.ties:
        raise InputError(f"is tied to {model.ties[trait]}; give that trait instead", path)
    try:
        values = column.astype(np.float64)
    except TypeError, ValueError:
        raise InputError("must be a number, or one number for each player", path) from None
    if values.ndim > 1 or not values.size:
        raise InputError(f"must be a number or a vector, not of shape {values.shape}", path)
    for name in (trait, *(tied for tied, source in model.ties.items() if source == trait)):
        low, high = parameters[name].minimum, parameters[name].maximum
        if (invalid := values[~((values >= low) & (values <= high))]).size:
            raise InputError(f"must lie between {low:g} and {high:g}, not {invalid[0]:g}", path)
    for extreme in values.min(), values.max():
        traits = model.traits | {trait: float(extreme)}
        model.player.validate_configuration(model.model_copy(update={"traits": traits}))
    return values
