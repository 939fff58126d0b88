"""The offers table, which `playprint explain` reads."""

from collections.abc import Sequence

from playprint_app.negotiation.svo_step import SvoStep
from playprint_app.studies.steps.base import Cells, Columns, EntryTable, ParticipantSummary, Step


class OffersTable(EntryTable):
    """Adds a negotiation id and the participant's SVO groups to each offer."""

    name = "offers"
    description = (
        "One row per offer, with the computer's reply. The playprint explain command reads it."
    )

    def extend_columns(self, columns: Columns, steps: Sequence[Step]) -> Columns:
        group_columns = [f"group_{step.name}" for step in SvoStep.filter_steps(steps)]
        return {
            "negotiation_id": "One participant's negotiation: their number and the step's name",
            **columns,
            **dict.fromkeys(group_columns, "prosocial or proself, by the SVO Slider"),
        }

    def get_extra_cells(self, participant: ParticipantSummary, step: Step) -> Cells:
        summary = participant.summary_cells
        names = [key.removesuffix("_group") for key in summary if key.endswith("_group")]
        groups = {f"group_{name}": summary[f"{name}_group"] for name in names}
        return {"negotiation_id": f"p{participant.id}-{step.name}", **groups}
