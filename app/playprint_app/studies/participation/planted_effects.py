"""An effect of known size in simulated participants, which a rehearsal's analysis should find."""

from scipy.optimize import brentq

from playprint.core.errors import InputError
from playprint.core.schema import FrozenModel
from playprint.designs import Design
from playprint.players.catalog import TRAITS, Trait
from playprint.players.priors import get_prior
from playprint.population.scores import shift_scores
from playprint_app.db.database import Database
from playprint_app.designs.repository import get_design
from playprint_app.studies.protocol import Protocol
from playprint_app.studies.steps.base import get_games

PRIOR_POINT_COUNT = 4096
MAX_SCORE_SHIFT = 4


class PlantedEffect(FrozenModel):
    """A change in a trait's mean, in its own units.

    It applies to the plays in `condition` and in the game step `step`. One of these may be None,
    which matches all.
    """

    trait: Trait
    difference: float
    condition: str | None = None
    step: str | None = None

    def applies_to(self, condition: str | None, step_name: str) -> bool:
        """Returns whether a participant in `condition` has the effect in the step `step_name`."""
        return self.condition in (None, condition) and self.step in (None, step_name)

    def compute_score_shifts(self, design: Design) -> dict[Trait, float]:
        """Returns the shift in scores that changes the mean of `design`'s prior by `difference`.

        Raises:
            InputError: If the trait's range cannot hold that mean.
        """
        prior = get_prior(design)
        if self.trait not in prior.names:
            return {}
        points, index = prior.draw_points(PRIOR_POINT_COUNT), prior.names.index(self.trait)

        def compute_mean(shift: float) -> float:
            shifted = shift_scores(points, prior.names, {self.trait: shift})
            return float(prior.compute_values(shifted)[:, index].mean())

        low, mean, high = map(compute_mean, (-MAX_SCORE_SHIFT, 0, MAX_SCORE_SHIFT))
        if not low < mean + self.difference < high:
            raise InputError(
                f"In {design.name}, the difference must be between {low - mean:.2g} and "
                f"{high - mean:.2g} to stay within the trait's range."
            )
        bounds = -MAX_SCORE_SHIFT, MAX_SCORE_SHIFT
        shift = brentq(lambda x: compute_mean(x) - mean - self.difference, *bounds, xtol=1e-4)
        return {self.trait: float(shift)}


def validate_effect(db: Database, protocol: Protocol, effect: PlantedEffect) -> None:
    """Raises `InputError` unless `effect` can change a play of `protocol`."""
    if effect.condition is None and effect.step is None:
        raise InputError("Choose the condition or the step that has the effect.")
    design_ids = {
        game.design
        for arm in protocol.arms
        for game in get_games(protocol.get_steps(arm))
        if effect.applies_to(arm, game.name)
    }
    shifts = [effect.compute_score_shifts(get_design(db, key)) for key in sorted(design_ids)]
    if not any(shifts):
        label = TRAITS[effect.trait].label.lower()
        raise InputError(f"No game in that condition and step measures {label}.")
