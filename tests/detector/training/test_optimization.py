import math

import pytest
import torch
from torch import nn

from detector.errors import DetectorError
from detector.training.losses import Losses
from detector.training.optimization import OptimizationLoop

PEAK_RATES = (7e-5, 3e-3)
STEP_COUNT = 80


def create_loop(runtime, step_count=STEP_COUNT):
    groups = [{"params": [nn.Parameter(torch.ones(2))], "lr": rate} for rate in PEAK_RATES]
    return OptimizationLoop(groups, step_count, runtime)


def record_learning_rates(loop, step_count):
    """Run `step_count` steps, and return the learning rates of both groups in each."""
    groups = loop.optimizer.param_groups
    rates = []
    for _ in range(step_count):
        rates.append([group["lr"] for group in groups])
        loop.run_step(lambda: Losses(regression=sum(group["params"][0].sum() for group in groups)))
    return rates


def test_learning_rate_is_exactly_the_peak_times_warmup_times_cosine_decay(cpu_runtime):
    expected = [
        [
            peak * min(1, (step + 1) / 4) * ((1 + math.cos(math.pi * step / STEP_COUNT)) / 2)
            for peak in PEAK_RATES
        ]
        for step in range(STEP_COUNT)
    ]

    assert record_learning_rates(create_loop(cpu_runtime), STEP_COUNT) == expected


def test_load_optimizer_state_resumes_the_schedule(cpu_runtime):
    original, resumed = create_loop(cpu_runtime), create_loop(cpu_runtime)
    record_learning_rates(original, 2)

    resumed.load_optimizer_state(original.get_optimizer_state(), completed_steps=2)

    assert record_learning_rates(resumed, 10) == record_learning_rates(original, 10)


def test_loop_accepts_a_step_count_of_zero(cpu_runtime):
    assert create_loop(cpu_runtime, step_count=0).get_optimizer_state() == {}


def test_run_step_rejects_a_non_finite_loss(cpu_runtime):
    with pytest.raises(DetectorError, match="the loss is nan at step 1"):
        create_loop(cpu_runtime).run_step(lambda: Losses(regression=math.nan))
