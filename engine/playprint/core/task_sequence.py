"""Composition of named subtasks into one resumable task."""

import json
from base64 import b64decode, b64encode
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from playprint.core.tasks import ResumableTask


class Subtask(NamedTuple):
    """One part of a `TaskSequence`.

    Attributes:
        cost: Its running time relative to the other subtasks.
        run: Returns a JSON-serialisable result, or a `ResumableTask` that produces one. It must
            seed its own random generators.
    """

    cost: float
    run: Callable[[], object]


class TaskSequence:
    """Runs subtasks in order. A subclass adds `result`, which it assembles from `results`.

    Args:
        subtasks: The subtasks by name. Checkpoints reserve the names "work" and "results".
    """

    def __init__(self, subtasks: dict[str, Subtask]) -> None:
        self.subtasks = subtasks
        self.results: dict[str, Any] = {}
        self._active: ResumableTask[object] | None = None

    @property
    def progress(self) -> float:
        costs = [task.cost for name, task in self.subtasks.items() if name not in self.results]
        remaining = sum(costs) - (costs[0] * self._active.progress if self._active else 0)
        return 1 - remaining / sum(task.cost for task in self.subtasks.values())

    def advance(self) -> None:
        name = next(name for name in self.subtasks if name not in self.results)
        if self._active:
            self._active.advance()
            if self._active.progress >= 1:
                self.results[name], self._active = to_jsonable_python(self._active.result()), None
        elif isinstance(value := self.subtasks[name].run(), ResumableTask):
            self._active = value
        else:
            self.results[name] = to_jsonable_python(value)

    def checkpoint(self) -> bytes:
        active = {"work": b64encode(self._active.checkpoint()).decode()} if self._active else {}
        return json.dumps(self.results | active).encode()

    def restore(self, checkpoint: bytes) -> None:
        self.results, self._active = json.loads(checkpoint), None
        # Version 0.1 stored the results of a list of tasks by position.
        self.results.update(zip(self.subtasks, self.results.pop("results", ()), strict=False))
        if active := self.results.pop("work", None):
            self.advance()
            if self._active:
                self._active.restore(b64decode(active))

    def get_results(self, prefix: str = "") -> list[Any]:
        """Return the results of the subtasks whose names start with `prefix`, in order."""
        return [self.results[name] for name in self.subtasks if name.startswith(prefix)]


class TaskList[Result: BaseModel](TaskSequence):
    """A sequence of equally costly subtasks, whose result is the list of their results.

    Args:
        result_type: The class of every result.
        factories: Each returns a task or, if it is already known, that task's result.
    """

    def __init__(
        self,
        result_type: type[Result],
        factories: Sequence[Callable[[], ResumableTask[Result] | Result]],
    ) -> None:
        super().__init__({str(index): Subtask(1, run) for index, run in enumerate(factories)})
        self._result_type = result_type

    def result(self) -> list[Result]:
        return list(map(self._result_type.model_validate, self.get_results()))
