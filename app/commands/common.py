"""Arguments and options shared by several commands, and helpers for running a command."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from datetime import date, datetime
from pathlib import Path
from typing import Annotated, Literal

import typer

from app.domain.survey import MAX_INTERVAL_MINUTES, IndependenceRule
from app.domain.text import make_name_key, replace_control_characters
from app.errors import UserError
from detector.config.inference import PrecisionMode
from detector.utils.process import import_and_freeze_modules
from detector.utils.progress import ProgressCallback
lazy from app.commands.progress import display_progress
lazy from app.domain.filters import ResultFilter
lazy from app.log import get_message_stream
lazy from app.workflows.project.lifecycle import Project
lazy from app.workflows.project.maintenance import use_project
lazy from app.workflows.project.settings import get_settings
lazy from app.workflows.review.browse import compute_overview
lazy from app.workflows.survey.seasons import find_season
lazy from detector import Runtime

_DATE_FORMATS = ["%Y-%m-%d"]


Device = Literal["auto", "cpu", "cuda"]
Architecture = Literal["ar-fsod", "orefsdet"]

ProjectArgument = Annotated[Path, typer.Argument(metavar="project", help="The project's folder.")]
OutputPathArgument = Annotated[Path, typer.Argument(metavar="out", help="The file to write.")]
OverwriteOption = Annotated[
    bool,
    typer.Option("--overwrite", help="Replace it even if this project did not write it as it is."),
]
ImageDirectoryOption = Annotated[
    Path, typer.Option("--images", help="The folder that its file names are relative to.")
]
ArchitectureOption = Annotated[
    Architecture | None,
    typer.Option("--model", help="ar-fsod is Accurate, orefsdet is Fast. Default: the one in use."),
]
DeviceOption = Annotated[
    Device, typer.Option("--device", help="auto uses a CUDA GPU if there is one.")
]
PrecisionOption = Annotated[
    PrecisionMode | None,
    typer.Option("--precision", help="Default: the fastest on this computer. fp32 is slow."),
]
SeedOption = Annotated[
    int,
    typer.Option("--seed", min=0, max=2**31, help="On the CPU, one seed always gives one model."),
]

# The result filter, as in the window, and the definition of an independent event.
LabelOption = Annotated[
    str | None, typer.Option("--label", help="Only a species, or animal, person, vehicle.")
]
StationOption = Annotated[str | None, typer.Option("--station", help="Only this station.")]
StartDateOption = Annotated[
    datetime | None, typer.Option("--from", formats=_DATE_FORMATS, help="First day.")
]
EndDateOption = Annotated[
    datetime | None, typer.Option("--to", formats=_DATE_FORMATS, help="Last day.")
]
SeasonOption = Annotated[
    str | None, typer.Option("--season", help="Only the dates of this saved season.")
]
ConfirmedOption = Annotated[bool, typer.Option("--confirmed", help="Only confirmed results.")]
MinScoreOption = Annotated[
    float | None,
    typer.Option(
        "--min-score", min=0, max=1, help="The threshold. Default: as saved, at first the model's."
    ),
]
IntervalOption = Annotated[
    int | None,
    typer.Option(
        "--minutes",
        min=0,
        max=MAX_INTERVAL_MINUTES,
        help="The independence interval. Default: as saved, at first 30.",
    ),
]
RuleOption = Annotated[
    IndependenceRule | None,
    typer.Option("--rule", help="What the interval is measured from. Default: as saved."),
]


def enter_project(directory: Path, *, writable: bool) -> AbstractContextManager[Project]:
    return use_project(directory, writable, print_warning)


@contextmanager
def start_runtime(
    device: Device, precision: PrecisionMode | None = None
) -> Iterator[tuple[Runtime, ProgressCallback]]:
    """Load torch, and yield the runtime for `device` with a progress callback.

    A lazily imported workflow that needs torch must first be used inside this context.
    """
    import_and_freeze_modules("app.workflows.models.loading")
    runtime = Runtime.select_device(device, precision)
    with display_progress(runtime.description) as progress:
        yield runtime, progress
    if runtime.cpu_fallback_reason:
        print_warning(runtime.cpu_fallback_reason)


def print_warning(text: str) -> None:
    print(text, file=get_message_stream())


def print_table(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Print `headers` and `rows` in aligned columns.

    Control characters are replaced, since a file name may contain a newline or an escape sequence.
    """
    table = [[*map(replace_control_characters, row)] for row in (headers, *rows)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for row in table:
        print("  ".join(map(str.ljust, row, widths, strict=True)).rstrip())


def build_result_filter(
    project: Project,
    label: str | None,
    station: str | None,
    start_date: datetime | None,
    end_date: datetime | None,
    confirmed_only: bool,
    min_score: float | None,
    season_name: str | None = None,
) -> ResultFilter:
    first_day = start_date.date() if start_date else date.min
    last_day = end_date.date() if end_date else date.max
    if season_name is not None:
        if start_date or end_date:
            raise UserError("--season has its own dates. Give either it, or --from and --to.")
        first_day, last_day = find_season(project, season_name).date_range
    if first_day > last_day:
        raise UserError(f"--from {first_day} is later than --to {last_day}. Swap them.")
    if label is not None or station is not None:
        overview = compute_overview(project, ResultFilter())
        label = _resolve_name(label, [*overview.counts.by_label], "label")
        station = _resolve_name(station, overview.stations, "station")
    return ResultFilter(
        label=label,
        threshold=get_settings(project).threshold if min_score is None else min_score,
        station=station,
        date_range=(first_day, last_day) if start_date or end_date or season_name else None,
        is_reviewed=confirmed_only or None,
    )


def _resolve_name(name: str | None, valid_names: list[str], option: str) -> str | None:
    """Return the entry of `valid_names` that equals `name`, ignoring case and spacing."""
    if name is None or name in valid_names:
        return name
    if matches := [valid for valid in valid_names if make_name_key(valid) == make_name_key(name)]:
        return matches[0]
    raise UserError(
        f"The project has no {option} called “{name}”. Check the spelling of --{option}."
    )
