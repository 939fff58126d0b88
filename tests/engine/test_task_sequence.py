import json
from base64 import b64encode

from playprint import finish
from playprint.core.task_sequence import Subtask, TaskList, TaskSequence
from playprint.players.parameters import Normal


class NormalTask(TaskSequence):
    def __init__(self):
        super().__init__({"mean": Subtask(1, lambda: 1), "sd": Subtask(3, lambda: 2)})

    def result(self):
        return Normal(**self.results)


def test_restore_reads_checkpoints_of_version_0_1():
    inner = b64encode(b'{"mean": 7}').decode()
    task = TaskList(Normal, [NormalTask] * 3)
    task.restore(json.dumps({"results": [{"mean": 5, "sd": 6}], "work": inner}).encode())
    assert round(3 * task.progress, 6) == 1.25
    assert finish(task) == [Normal(mean=5, sd=6), Normal(mean=7, sd=2), Normal(mean=1, sd=2)]
