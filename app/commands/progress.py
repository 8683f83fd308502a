"""Progress display for commands, written to stderr."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext

from rich import progress as rich_progress
from rich.console import Console

from app.log import get_message_stream
from detector.utils.progress import CpuFallback, ProgressCallback, Stage

LOG_INTERVAL_SECONDS = 15
_ERASE_LINE = "\r\x1b[2K"


@contextmanager
def display_progress(device_name: str = "") -> Iterator[ProgressCallback]:
    """Yield a callback that draws a transient bar on a terminal, or else logs periodic lines."""
    last_log_time = time.monotonic()
    stream = get_message_stream()

    def log_progress(description: str, done: int, total: int) -> None:
        nonlocal last_log_time
        if time.monotonic() - last_log_time >= LOG_INTERVAL_SECONDS:
            last_log_time = time.monotonic()
            print(f"{description}: {done:,}{f' of {total:,}' if total else ''}", file=stream)

    with _open_progress_bar() if stream.isatty() else nullcontext(log_progress) as update_display:

        def report_progress(stage: Stage, done: int, total: int) -> None:
            nonlocal device_name
            if isinstance(stage, CpuFallback):
                device_name = "CPU"
                # On a terminal, the message replaces the line that the bar is on.
                print(f"{_ERASE_LINE if stream.isatty() else ''}{stage}.", file=stream)
            else:
                update_display(f"{stage} [{device_name}]" if device_name else stage, done, total)

        yield report_progress


@contextmanager
def _open_progress_bar() -> Iterator[Callable[[str, int, int], None]]:
    with rich_progress.Progress(
        rich_progress.TextColumn("{task.description}", markup=False),
        rich_progress.BarColumn(),
        rich_progress.MofNCompleteColumn(),
        rich_progress.TimeRemainingColumn(),
        console=Console(file=get_message_stream()),
        redirect_stderr=False,
        transient=True,
    ) as bar:
        task_ids: dict[str, rich_progress.TaskID] = {}

        def update_bar(description: str, done: int, total: int) -> None:
            if description not in task_ids:
                for task_id in task_ids.values():
                    bar.update(task_id, visible=False)
                task_ids[description] = bar.add_task(
                    description, total=total or None, completed=done
                )
            bar.update(task_ids[description], completed=done)

        yield update_bar
