"""The base class of steps that are one page, whose time can be limited."""

from collections.abc import Sequence
from typing import Annotated, Self

from pydantic import Field, model_validator

from playprint.core.errors import InputError
from playprint.core.schema import create_omittable_field
from playprint_app.studies.steps.base import Cells, Columns, Step
from playprint_app.studies.steps.context import Entry
from playprint_app.studies.steps.timing import PageTimer

MAX_SECONDS = 3600

Seconds = Annotated[int, Field(ge=1, le=MAX_SECONDS)]


class TimedStep(Step):
    """A step with one submission, which must accept partial answers if `context.is_timed_out`."""

    wait_seconds: Seconds | None = create_omittable_field(
        title="Minimum time, in seconds", description="Nobody can continue earlier."
    )
    timeout_seconds: Seconds | None = create_omittable_field(
        title="Maximum time, in seconds", description="The page is then sent as it is."
    )

    @model_validator(mode="after")
    def _validate_limits(self) -> Self:
        if (self.wait_seconds or 0) > (self.timeout_seconds or MAX_SECONDS):
            raise InputError("must be at least the minimum time", ("timeout_seconds",))
        return self

    @property
    def timer(self) -> PageTimer | None:
        is_timed = self.wait_seconds or self.timeout_seconds
        return PageTimer(self.wait_seconds or 0, self.timeout_seconds) if is_timed else None

    def describe_procedure(self) -> list[str]:
        limits = {"at least": self.wait_seconds, "at most": self.timeout_seconds}
        phrases = [f"{bound} {seconds} s" for bound, seconds in limits.items() if seconds]
        return super().describe_procedure() + phrases

    def get_paradata_columns(self) -> Columns:
        columns = super().get_paradata_columns()
        if self.timer:
            columns[f"{self.name}_seconds"] = (
                f"Seconds from first serving step {self.name} to storing it, by the server's clock"
            )
        if self.timeout_seconds:
            columns[f"{self.name}_timed_out"] = f"1 if the time for step {self.name} ran out"
        return columns

    def compute_paradata(self, entries: Sequence[Entry]) -> Cells:
        timing = entries[0].paradata.get("timing", {})
        cells = {f"{self.name}_{key}": value for key, value in timing.items()}
        return super().compute_paradata(entries) | cells
