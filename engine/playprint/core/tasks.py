"""Long computations as explicit state, so that the caller owns the loop."""

from collections.abc import Callable
from typing import Protocol, runtime_checkable

ProgressCallback = Callable[[float], object]


@runtime_checkable
class ResumableTask[Result](Protocol):
    """A computation that advances in short steps and can resume in another process."""

    @property
    def progress(self) -> float:
        """The completed fraction of the running time; exactly 1 when finished."""

    def advance(self) -> None:
        """Run one step, usually in well under a second."""

    def checkpoint(self) -> bytes:
        """Serialise all state, random generators included, as safetensors or JSON."""

    def restore(self, checkpoint: bytes) -> None:
        """Load the checkpoint of a task that was created with the same arguments."""

    def result(self) -> Result:
        """Return the result of the finished task."""


def ignore_progress(fraction: float) -> None:
    """The default `ProgressCallback`."""


def finish[Result](
    work: ResumableTask[Result], on_progress: ProgressCallback = ignore_progress
) -> Result:
    """Run a task to completion.

    Args:
        work: The task, which may be new or restored.
        on_progress: Called with the completed fraction after each step.

    Returns:
        The task's result.
    """
    while work.progress < 1:
        work.advance()
        on_progress(work.progress)
    return work.result()
