"""An optimizer whose complete state can be saved as a safetensors checkpoint."""

import math

import torch
from torch import Tensor, nn


class CosineAdam:
    """Adam with gradient clipping and learning rates that decay to 0 on a cosine schedule.

    Args:
        rates: The modules to train, each with its initial learning rate.
        total_steps: The length of the schedule.
        generator: The caller's random generator, whose state is saved with the optimizer's.
    """

    def __init__(
        self, rates: dict[nn.Module, float], total_steps: int, generator: torch.Generator
    ) -> None:
        self.modules, self.learning_rates = nn.ModuleList(rates), list(rates.values())
        self.total_steps, self.completed_steps, self.generator = total_steps, 0, generator
        groups = [{"params": [p for p in m.parameters() if p.requires_grad]} for m in rates]
        self.adam = torch.optim.Adam(groups, betas=(0.9, 0.99), fused=True)

    @property
    def progress(self) -> float:
        return self.completed_steps / self.total_steps

    def step(self, loss: Tensor) -> None:
        """Backpropagate the scalar `loss` and update the parameters."""
        self.adam.zero_grad()
        loss.backward()
        for group, rate in zip(self.adam.param_groups, self.learning_rates, strict=True):
            group["lr"] = rate * math.cos(self.progress * math.pi / 2) ** 2
            nn.utils.clip_grad_norm_(group["params"], 1, foreach=True)
        self.adam.step()
        self.completed_steps += 1

    def get_state(self) -> dict[str, Tensor]:
        """Return the weights, Adam's moments, the generator state and the step count."""
        state = {f"weights.{name}": w for name, w in self.modules.state_dict().items()}
        for index, moments in self.adam.state_dict()["state"].items():
            state |= {f"adam.{index}.{name}": value for name, value in moments.items()}
        state["done"] = torch.tensor(self.completed_steps)
        return state | {"generator": self.generator.get_state()}

    def load_state(self, state: dict[str, Tensor]) -> None:
        """Restore a `state` returned by `get_state`."""
        self.modules.load_state_dict({n: state[f"weights.{n}"] for n in self.modules.state_dict()})
        moments: dict[int, dict[str, Tensor]] = {}
        for key, value in state.items():
            if key.startswith("adam."):
                _, index, name = key.split(".")
                moments.setdefault(int(index), {})[name] = value
        self.adam.load_state_dict(self.adam.state_dict() | {"state": moments})
        self.generator.set_state(state["generator"])
        self.completed_steps = int(state["done"])
