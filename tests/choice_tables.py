"""Choice tables of simulated people with linear utility, computed without the engine."""

import numpy as np
import pandas as pd

LOSS_AVERSIONS = {"control": 1.2, "stress": 2.4}


def simulate_choices(participant_count, trial_count, share_gambles=True, seed=0):
    """Return mixed gambles for two groups, with each person's true loss aversion in `truth`."""
    rng = np.random.default_rng(seed)
    shape = (trial_count,) if share_gambles else (participant_count, trial_count)
    gain, loss = (rng.uniform(low, high, shape).round(2) for low, high in ((10, 40), (5, 20)))
    groups = np.resize(list(LOSS_AVERSIONS), (participant_count, 1))
    truth = np.vectorize(LOSS_AVERSIONS.get)(groups) * rng.lognormal(0, 0.2, groups.shape)
    noise = rng.lognormal(1, 0.3, groups.shape)
    choice = gain - truth * loss > noise * rng.logistic(size=(participant_count, trial_count))
    subject = np.arange(1, participant_count + 1)[:, None]
    columns = {"subject": subject, "gain": gain, "loss": loss, "choice": choice.astype(int)}
    columns |= {"Group": groups, "truth": truth.round(3)}
    return pd.DataFrame({k: np.broadcast_to(v, choice.shape).ravel() for k, v in columns.items()})
