"""The analysis that reproduces the experiments of Yang et al. (2019)."""

import sqlalchemy as sa

from playprint.paper.reproduction import Reproduction
from playprint_app.analyses.kinds import AnalysisOutput, analysis_kind, start_analysis

_SUMMARY = (
    "The report has Tables 1 to 4 of Yang et al. (2019), each with the published result, "
    "its method here and the exact method here, and says which trends reproduce.",
    "All players are simulated. The designs that were found can be downloaded and imported.",
)

REPRODUCTION = analysis_kind(
    "reproduction",
    "The paper, reproduced",
    create_task=lambda db, params: Reproduction(params["quick"], params["seed"]),
    pack_result=lambda files: AnalysisOutput(files, _SUMMARY),
)


def start_reproduction(connection: sa.Connection, owner_id: int, quick: bool, seed: int) -> str:
    """Queue a `quick` or full reproduction with `seed`, and return the job id."""
    title = f"{'Quick' if quick else 'Full'} run, seed {seed}"
    return start_analysis(connection, REPRODUCTION, owner_id, title, {"quick": quick, "seed": seed})
