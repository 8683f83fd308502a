"""The callback through which long-running jobs report progress and are canceled."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class CpuFallback:
    """Event: the GPU ran out of memory, and the rest of the job runs on the CPU."""

    message: str = "The GPU is full, so the CPU takes over"

    def __str__(self) -> str:
        return self.message


# The description of the current step, or an event that affects the remainder of the job.
type Stage = str | CpuFallback
# Called with (stage, done, total). A total of 0 means unknown. Raising from it cancels the job.
type ProgressCallback = Callable[[Stage, int, int], None]


def ignore_progress(stage: Stage, done: int, total: int) -> None:
    """Discard the report. This is the default `ProgressCallback`."""
