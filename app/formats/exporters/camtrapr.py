"""camtrapR exporter: a record table, a camera table and one detection history per label."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from app.domain.records import ImageResult, Observation
from app.domain.review.vocabulary import STANDARD_TERMS, make_value_key
from app.domain.survey import SECONDS_PER_DAY, from_epoch_seconds
from app.ecology.analysis import Analysis
from app.ecology.effort import NOON_HOUR, DeploymentPeriod, merge_active_intervals
from app.ecology.event_observations import group_by_event, select_peak_observations
from app.ecology.intervals import Interval, subtract_intervals
from app.formats.exporters.common import escape_field_value, escape_formula, open_csv_writer
from app.formats.exporters.covariates import CovariateColumns
from app.media.paths import assign_unique_file_names
from app.reporting.outcomes import EXACT_COORDINATES_WARNING
from app.reporting.tables import format_station_note, format_untimed_note

RECORD_COLUMNS = (
    "Station", "Species", "DateTimeOriginal", "Date", "Time",
    "delta.time.secs", "delta.time.mins", "delta.time.hours", "delta.time.days",
    "Directory", "FileName", "n_images", "Count", "Confirmed", "Outside_dates", "May_hold_person",
    "Count_confirmed", "n_female", "n_male", "n_adult", "n_subadult", "n_juvenile",
    "Sex", "Life_stage", "Behaviour", "Individual", "Notes", "Reviewer", "Reviewed_at",
    "Starred", "Second_opinion",
)  # fmt: skip
_TEXT_COLUMNS = ("Sex", "Life_stage", "Behaviour", "Individual", "Notes", "Reviewer")
_R_BOOLEANS = {False: "FALSE", True: "TRUE"}
# Name columns are read as strings, or R would convert the station 007 to 7.
_R_CODE = """\
library(camtrapR)
as_text <- function(file, names) read.csv(file, fileEncoding = "UTF-8-BOM",
  colClasses = setNames(rep("character", length(names)), names))
cameras <- as_text("cameraTable.csv", c("Station", "Camera"))
records <- as_text("recordTable.csv", c("Station", "Species"))
operation <- cameraOperation(cameras, stationCol = "Station", cameraCol = "Camera",
  setupCol = "Setup_date", retrievalCol = "Retrieval_date", {date_arguments},
  byCamera = FALSE, allCamsOn = FALSE, camerasIndependent = FALSE)
history <- detectionHistory(records, species = records$Species[1], camOp = operation,
  occasionLength = {days}, day1 = "survey", timeZone = "UTC")"""


def write_camtrapr(
    analysis: Analysis,
    first_images: Iterable[ImageResult],
    observations: Sequence[Observation],
    field_names: Sequence[str],
    occasion_days: int,
    description: str,
    output_directory: Path,
) -> None:
    """Write the tables and a README. `first_images` has one result per event of `analysis`."""
    _write_record_table(
        analysis, first_images, observations, field_names, output_directory / "recordTable.csv"
    )
    date_arguments = _write_camera_table(analysis, output_directory / "cameraTable.csv")
    _write_detection_histories(analysis, occasion_days, output_directory)
    notes = _write_notes(analysis, output_directory / "notes.csv")
    paragraphs = (
        f"Tables for camtrapR, from RareCam. {EXACT_COORDINATES_WARNING}",
        f"{description} {analysis.independence}",
        "recordTable.csv: a row for each independent event. Count is its maximum group size, "
        "which a person stated or boxed where Count_confirmed is TRUE. The columns after that "
        "summarise the event's observations.",
        "cameraTable.csv: a row for each camera. Where Dates_estimated is TRUE, no field sheet "
        "gave its dates, and they are those of its first and last photo. The columns after Note "
        "are the field sheet's covariates.",
        f"histories: for each label, 1 or 0 by station and occasion of {occasion_days} day(s), or "
        "NA where no camera worked, or its files were not scanned or have no usable time. "
        "effort.csv has the trap days of each, and cameraTable.csv gives that time as problems.",
        "\n".join(["notes.csv: why a station has NA although a camera may have worked.", *notes]),
        "camtrapR's own figures can differ in two ways. It leaves out records from before set-up "
        "or after retrieval, which are counted here (see Outside_dates). And given times of day, "
        "it averages a station's cameras, where effort.csv has the time that any of them worked.",
        "In R, from this folder:",
        _R_CODE.format(date_arguments=date_arguments, days=occasion_days),
    )
    (output_directory / "README.txt").write_text("\n\n".join(paragraphs) + "\n", encoding="utf-8")


def _write_notes(analysis: Analysis, output_path: Path) -> list[str]:
    """Write the reasons for NA by station and label, and return them as lines of text."""
    rows = [(station.name, "", format_station_note(station)) for station in analysis.stations]
    rows += [
        (str(abundance.station), label, format_untimed_note(abundance))
        for label in analysis.labels.values()
        for abundance in analysis.compute_station_abundance(label)
    ]
    rows = [row for row in rows if row[-1]]
    with open_csv_writer(output_path, ("Station", "Species", "Note")) as writer:
        writer.writerows(map(escape_formula, row) for row in rows)
    return [f"  {station}{label and ', '}{label}: {note}." for station, label, note in rows]


def _write_record_table(
    analysis: Analysis,
    first_images: Iterable[ImageResult],
    observations: Sequence[Observation],
    field_names: Sequence[str],
    output_path: Path,
) -> None:
    events = analysis.events
    observations_by_event = group_by_event(analysis, observations)
    rows = zip(
        first_images,
        events.label_codes.tolist(),
        map(from_epoch_seconds, events.start_times.tolist()),
        events.gap_seconds.tolist(),
        events.image_counts.tolist(),
        events.max_group_sizes.tolist(),
        events.confirmed_mask.tolist(),
        analysis.effort.outside_dates_mask[events.first_image_ids].tolist(),
        strict=True,
    )
    with open_csv_writer(
        output_path, [*RECORD_COLUMNS, *map(escape_formula, field_names)]
    ) as writer:
        for index, row in enumerate(rows):
            image, code, start, gap, image_count, group_size, is_confirmed, is_outside = row
            image_path = image.path
            cells = {
                "Station": escape_formula(image.station),
                "Species": escape_formula(analysis.labels[code]),
                "DateTimeOriginal": start,
                "Date": start.date(),
                "Time": start.time(),
                "delta.time.secs": gap,
                "delta.time.mins": round(gap / 60),
                "delta.time.hours": round(gap / 3600, 1),
                "delta.time.days": round(gap / SECONDS_PER_DAY, 1),
                "Directory": escape_formula(image_path.parent.as_posix()),
                "FileName": escape_formula(image_path.name),
                "n_images": image_count,
                "Count": group_size,
                "Confirmed": _R_BOOLEANS[is_confirmed],
                "Outside_dates": _R_BOOLEANS[is_outside],
                "May_hold_person": _R_BOOLEANS[image.may_hold_person],
                "Count_confirmed": _R_BOOLEANS[
                    int(events.confirmed_group_sizes[index]) == group_size
                ],
                **_summarize_observations(observations_by_event.get(index, ()), field_names),
            }
            writer.writerow(cells.get(name, "NA") for name in (*RECORD_COLUMNS, *field_names))


def _summarize_observations(
    observations: Sequence[Observation], field_names: Sequence[str]
) -> dict[str, object]:
    """Return the cells for one event's `observations`, without those that have no value."""
    details = [item.details for item in observations]
    cells: dict[str, object] = {
        "Starred": _R_BOOLEANS[any(item.is_starred for item in details)],
        "Second_opinion": _R_BOOLEANS[any(item.needs_second_opinion for item in details)],
    }
    if not observations:
        return cells
    texts = {name: [getattr(item, name.lower()) for item in details] for name in _TEXT_COLUMNS}
    texts |= {name: [item.field_values.get(name) for item in details] for name in field_names}
    for name, values in texts.items():
        if text := "; ".join(dict.fromkeys(filter(None, values))):
            cells[name] = escape_field_value(text)
    if times := [item.answered_at for item in observations if item.answered_at]:
        cells["Reviewed_at"] = max(times, key=lambda time: time.replace(tzinfo=None)).isoformat()
    parts = [item.details for item in select_peak_observations(observations)]
    for name, terms in STANDARD_TERMS.items():
        keys = [make_value_key(name, getattr(item, name)) for item in parts]
        # A term that nobody stated counts as 0 only if every observation has another one.
        is_complete = bool(parts) and set(keys) <= set(terms)
        for term in terms:
            counts = [item.count for item, key in zip(parts, keys, strict=True) if key == term]
            if (counts or is_complete) and all(counts):
                cells[f"n_{term}"] = sum(filter(None, counts))
    return cells


def _write_camera_table(analysis: Analysis, output_path: Path) -> str:
    """Write the camera table, and return the `cameraOperation` arguments that parse its dates.

    camtrapR allows one row per camera, so gaps between deployment periods are written as problems.
    """
    periods_by_camera: dict[tuple[str, str], list[DeploymentPeriod]] = defaultdict(list)
    for period in _iter_exportable_periods(analysis):
        periods_by_camera[period.station, period.camera or period.station].append(period)
    extents = {
        key: (
            min(period.interval[0] for period in periods),
            max(period.interval[1] for period in periods),
        )
        for key, periods in periods_by_camera.items()
    }
    problems = {
        key: subtract_intervals([extents[key]], merge_active_intervals(periods))
        for key, periods in periods_by_camera.items()
    }
    # camtrapR requires one format for all dates.
    has_times = not all(_is_in_whole_days(extents[key], problems[key]) for key in extents)
    problem_columns = [
        f"Problem{ordinal}_{endpoint}"
        for ordinal in range(1, max([1, *map(len, problems.values())]) + 1)
        for endpoint in ("from", "to")
    ]
    notes = {station.name: format_station_note(station) for station in analysis.stations}
    date_columns = ["Setup_date", "Retrieval_date", *problem_columns]
    columns = [
        "Station",
        "Camera",
        "Latitude",
        "Longitude",
        *date_columns,
        "Dates_estimated",
        "Note",
    ]
    covariates = CovariateColumns(analysis, columns, is_exact=True)
    with open_csv_writer(output_path, [*columns, *covariates.csv_headings]) as writer:
        for key, periods in periods_by_camera.items():
            # Intervals are half-open, but a problem's end is inclusive.
            problem_times = (time for start, end in problems[key] for time in (start, end - 1))
            dates = [
                timestamp if has_times else timestamp.date()
                for timestamp in map(from_epoch_seconds, [*extents[key], *problem_times])
            ]
            coordinates = next(
                (period.coordinates for period in periods if period.coordinates), ("NA", "NA")
            )
            writer.writerow(
                (
                    *map(escape_formula, key),
                    *coordinates,
                    *dates,
                    *(["NA"] * (len(date_columns) - len(dates))),
                    _R_BOOLEANS[any(period.is_estimate for period in periods)],
                    notes[key[0]],
                    *covariates.format_r_cells(periods),
                )
            )
    # With `hasProblems = TRUE`, camtrapR fails if the problem columns are entirely empty.
    has_problems = _R_BOOLEANS[any(problems.values())]
    return f'hasProblems = {has_problems}, dateFormat = "{"ymd HMS" if has_times else "ymd"}"'


def _iter_exportable_periods(analysis: Analysis) -> Iterator[DeploymentPeriod]:
    """Yield the non-empty deployment periods of `analysis`, since camtrapR rejects empty ones.

    camtrapR also requires a row for every station with an event, so such a station gets a
    one-second period if it has no other.
    """
    stations_with_events = set(analysis.events.station_indices.tolist())
    for index, station in enumerate(analysis.stations):
        periods = [period for period in station.periods if period.interval[0] < period.interval[1]]
        yield from periods
        if not periods and index in stations_with_events:
            start, _ = station.periods[0].interval
            interval = start, start + 1
            yield replace(station.periods[0], interval=interval, active_intervals=(interval,))


def _is_in_whole_days(extent: Interval, problems: Sequence[Interval]) -> bool:
    """Return whether dates without times represent `extent` and `problems` exactly.

    camtrapR interprets set-up and retrieval dates as noon, and problem dates as whole days.
    """
    inner_times = {time for problem in problems for time in problem} - set(extent)
    return all(time % SECONDS_PER_DAY == NOON_HOUR * 3600 for time in extent) and not any(
        time % SECONDS_PER_DAY for time in inner_times
    )


def _write_detection_histories(
    analysis: Analysis, occasion_days: int, output_directory: Path
) -> None:
    edges, effort = analysis.compute_occasions(occasion_days)
    columns = "Station", *(str(from_epoch_seconds(edge).date()) for edge in edges[:-1])

    def write_matrix(path: Path, matrix: Sequence[Sequence[float | str]]) -> None:
        with open_csv_writer(path, columns) as writer:
            for station, values, trap_nights in zip(
                analysis.stations, matrix, effort.tolist(), strict=True
            ):
                cells = (
                    value if nights else "NA"
                    for value, nights in zip(values, trap_nights, strict=True)
                )
                writer.writerow((escape_formula(station.name), *cells))

    write_matrix(output_directory / "effort.csv", effort.round(5).tolist())
    (output_directory / "histories").mkdir()
    for label, file_name in assign_unique_file_names(analysis.labels.values()).items():
        history = analysis.compute_detection_history(label, edges).astype(int).tolist()
        # A station that has the label only in images with no time may have had it on any occasion.
        matrix = [
            ["NA"] * len(values) if abundance.is_unknown else values
            for values, abundance in zip(
                history, analysis.compute_station_abundance(label), strict=True
            )
        ]
        write_matrix(output_directory / "histories" / f"{file_name}.csv", matrix)
