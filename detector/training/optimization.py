"""The optimizer step that base training and fine-tuning share."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.lr_scheduler import LambdaLR

from detector.config.inference import Precision
from detector.errors import DetectorError
from detector.runtime.devices import Runtime
from detector.training.losses import Losses

WARMUP_FRACTION = 0.05


class OptimizationLoop:
    """AdamW with a linear warm-up and a cosine decay, in mixed precision on CUDA.

    `groups` are torch parameter groups, whose "lr" is the peak learning rate.
    """

    def __init__(
        self,
        groups: list[dict[str, Any]],
        step_count: int,
        runtime: Runtime,
        weight_decay: float = 0.0,
    ) -> None:
        self.runtime = runtime
        # The base rate is 1 and each schedule returns an absolute rate. Factoring the peak out of
        # that product would round it differently, and seeded runs would not reproduce.
        self.optimizer = torch.optim.AdamW(
            [{**group, "lr": 1.0} for group in groups], weight_decay=weight_decay, fused=True
        )
        # The scheduler evaluates step 0 even if there are no steps to run.
        self.scheduler = LambdaLR(
            self.optimizer,
            [partial(_compute_learning_rate, group["lr"], max(step_count, 1)) for group in groups],
        )
        self.scaler = torch.amp.GradScaler(
            runtime.device.type, enabled=runtime.precision is Precision.FP16
        )

    def run_step(self, compute_losses: Callable[[], Losses]) -> float:
        with self.runtime.create_autocast():
            loss = compute_losses().compute_total()
        loss_value = loss.item()
        if not math.isfinite(loss_value):
            raise DetectorError(
                f"Training diverged: the loss is {loss_value} at step "
                f"{self.scheduler.last_epoch + 1}. Train again with another seed."
            )
        self.optimizer.zero_grad()
        self.scaler.scale(loss).backward()
        self.scaler.unscale_(self.optimizer)
        for group in self.optimizer.param_groups:
            nn.utils.clip_grad_norm_(group["params"], max_norm=10.0)
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.scheduler.step()
        return loss_value

    def get_optimizer_state(self) -> dict[str, Tensor]:
        # Flattened, since safetensors cannot store nested dicts.
        return {
            f"{index}.{name}": tensor
            for index, state in self.optimizer.state_dict()["state"].items()
            for name, tensor in state.items()
        }

    def load_optimizer_state(self, tensors: dict[str, Tensor], completed_steps: int) -> None:
        state: dict[int, dict[str, Tensor]] = {}
        for key, tensor in tensors.items():
            index, name = key.split(".")
            state.setdefault(int(index), {})[name] = tensor
        self.optimizer.load_state_dict({**self.optimizer.state_dict(), "state": state})
        self.scheduler = LambdaLR(
            self.optimizer, self.scheduler.lr_lambdas, last_epoch=completed_steps - 1
        )


def _compute_learning_rate(peak_learning_rate: float, step_count: int, step: int) -> float:
    warmup_factor = min(1.0, (step + 1) / (WARMUP_FRACTION * step_count))
    decay_factor = (1 + math.cos(math.pi * step / step_count)) / 2
    return peak_learning_rate * warmup_factor * decay_factor
