"""Camtrap DP 1.0.2 exporter, for GBIF and R."""

import json
import re
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from app.domain.people import is_person
from app.domain.records import BLANK, VEHICLE, ImageResult, Observation, ResultBox, Status
from app.domain.review.consolidation import merge_remarks
from app.domain.review.fields import FieldDefinition
from app.domain.survey import (
    ExportOptions,
    from_epoch_seconds,
    obscure_coordinates,
)
from app.domain.text import format_count
from app.ecology.active_intervals import split_at_downtime
from app.ecology.analysis import Analysis, build_image_event_index
from app.ecology.event_observations import group_by_event, select_peak_observations
from app.errors import UserError
from app.formats.exporters import camtrap_dp_descriptor as descriptor
from app.formats.exporters.camtrap_dp_details import (
    SECOND_OPINION_TAG,
    build_detail_fields,
    redact_details,
)
from app.formats.exporters.common import (
    BOOLEAN_TEXT,
    FileNameMapper,
    escape_formula,
    open_csv_writer,
)
from app.formats.exporters.covariates import build_deployment_fields
from app.reporting.tables import format_station_note
from detector.config.model import CATEGORIES

type _Row = dict[str, object]

# The distance from the center of a 0.1° grid cell to its corner, at the equator.
ROUNDING_UNCERTAINTY_METERS = 7900
# By file extension. Every other supported extension is JPEG.
_MEDIA_SUBTYPES = {"png": "png", "tif": "tiff", "tiff": "tiff", "webp": "webp", "bmp": "bmp"}
_OUTSIDE_DATES_COMMENT = "outside the dates on which the field sheet has this camera working"


@dataclass
class CamtrapDpWriter:
    """Writes `analysis` as a data package. Construction fails if a required value is unknown."""

    analysis: Analysis
    title: str
    description: str
    scientific_names: Mapping[str, str]
    file_name_mapper: FileNameMapper
    options: ExportOptions
    fields: Sequence[FieldDefinition]
    private_observation_ids: Container[int]

    def __post_init__(self) -> None:
        self.options.validate_camtrap_dp_options()
        self._utc_offset = self.options.parse_utc_offset()
        self._written_labels: set[str] = set()
        self._observations: list[Observation] = []  # as published
        self.redacted_count = 0
        self._intervals, self._interval_indices = split_at_downtime(self.analysis)
        self._event_index = build_image_event_index(self.analysis)
        self._capture_method = "timeLapse" if self.options.is_time_lapse else "activityDetection"
        if not self._intervals:
            raise UserError(
                "Camtrap DP holds only photos with a date, and this export has none. "
                "Scan photos that have a date."
            )
        if stations := list(
            dict.fromkeys(
                interval.period.station for interval in self._intervals if not interval.coordinates
            )
        ):
            names = ", ".join(stations[:5]) + (" and others" if len(stations) > 5 else "")
            raise UserError(
                f"Camtrap DP needs coordinates, and {names} "
                f"{'have' if len(stations) > 1 else 'has'} none. Import a field sheet."
            )

    @property
    def species_without_scientific_name(self) -> list[str]:
        """The species that `write_package` wrote with an empty `scientificName`."""
        return [
            name
            for name in self.scientific_names
            if name in self._written_labels
            and name not in CATEGORIES
            and not self._get_scientific_name(name)
        ]

    def write_package(self, dated_results: Iterable[ImageResult], output_directory: Path) -> None:
        with ExitStack() as stack:
            writers = {
                table: stack.enter_context(
                    open_csv_writer(output_directory / f"{table}.csv", columns, "utf-8")
                )
                for table, columns in descriptor.COLUMNS.items()
            }

            def write_rows(table: str, rows: Iterable[_Row]) -> None:
                writers[table].writerows(map(row.get, descriptor.COLUMNS[table]) for row in rows)

            write_rows("deployments", self._iter_deployment_rows())
            for result in dated_results:
                if self._interval_indices[result.image_id] < 0:  # in a clock jump
                    continue
                shared_fields = {
                    "deploymentID": f"d{self._interval_indices[result.image_id] + 1}",
                    "mediaID": f"m{result.image_id}",
                }
                assert result.timestamp is not None
                timestamp = result.timestamp.isoformat() + self._utc_offset
                result = self._redact_observations(result)
                write_rows("media", [shared_fields | self._build_media_row(result, timestamp)])
                shared_fields |= {
                    "eventStart": timestamp,
                    "eventEnd": timestamp,
                    "observationLevel": "media",
                }
                write_rows(
                    "observations",
                    (shared_fields | row for row in self._iter_media_observations(result)),
                )
            write_rows("observations", self._iter_event_observations())
        (output_directory / "datapackage.json").write_text(
            json.dumps(self._build_descriptor(), indent=2), encoding="ascii"
        )

    def _format_timestamp(self, epoch_seconds: int) -> str:
        return from_epoch_seconds(epoch_seconds).isoformat() + self._utc_offset

    def _get_published_coordinates(self) -> list[tuple[float, float]]:
        return [
            obscure_coordinates(interval.coordinates, self.options.exact_coordinates)
            for interval in self._intervals
            if interval.coordinates
        ]

    def _iter_deployment_rows(self) -> Iterator[_Row]:
        location_ids = {
            station.name: f"s{ordinal}"
            for ordinal, station in enumerate(self.analysis.stations, start=1)
        }
        notes = {station.name: format_station_note(station) for station in self.analysis.stations}
        uncertainty = None if self.options.exact_coordinates else ROUNDING_UNCERTAINTY_METERS
        for ordinal, (interval, (latitude, longitude)) in enumerate(
            zip(self._intervals, self._get_published_coordinates(), strict=True), start=1
        ):
            comments = (
                "dates of the first and last photo" if interval.period.is_estimate else "",
                notes[interval.period.station],
            )
            yield {
                "deploymentID": f"d{ordinal}",
                "locationID": location_ids[interval.period.station],
                "locationName": escape_formula(interval.period.station),
                "latitude": latitude,
                "longitude": longitude,
                "coordinateUncertainty": uncertainty,
                "deploymentStart": self._format_timestamp(interval.start),
                "deploymentEnd": self._format_timestamp(interval.end),
                "cameraID": escape_formula(interval.period.camera),
                "timestampIssues": "true" if interval.has_timestamp_issues else None,
                "deploymentComments": ". ".join(filter(None, comments)),
                **build_deployment_fields(
                    self.analysis, interval.period, self.options.exact_coordinates
                ),
            }

    def _build_media_row(self, result: ImageResult, timestamp: str) -> _Row:
        file_name = PurePosixPath(result.relative_path).name
        extension = file_name.rpartition(".")[2].lower()
        is_outside_dates = result.image_id in self._event_index.outside_dates_image_ids
        details = [item.details for item in (*result.observations, *result.negative_observations)]
        comments = (
            is_outside_dates and _OUTSIDE_DATES_COMMENT,
            any(item.needs_second_opinion for item in details) and SECOND_OPINION_TAG,
            *(item.details.notes for item in result.negative_observations),
        )
        return {
            "captureMethod": self._capture_method,
            "timestamp": timestamp,
            # The standard forbids "..", line breaks and a leading dot or tilde in a path.
            "filePath": escape_formula(
                re.sub(r"\.(?=\.)|^[.~]|[\r\n]", "_", self.file_name_mapper(result))
            ),
            "filePublic": BOOLEAN_TEXT[not result.may_hold_person],
            "fileName": escape_formula(file_name),
            "fileMediatype": f"image/{_MEDIA_SUBTYPES.get(extension, 'jpeg')}",
            "favorite": "true" if any(item.is_starred for item in details) else None,
            "mediaComments": escape_formula(". ".join(text for text in comments if text)),
        }

    def _iter_media_observations(self, result: ImageResult) -> Iterator[_Row]:
        result_filter = self.analysis.result_filter
        if result.status == Status.BLANK:
            answers = [item for item in result.negative_observations if item.label == BLANK]
            yield {
                "observationID": f"m{result.image_id}-0",
                "observationType": "blank",
                **_build_classification_fields(result.is_confirmed_blank, result.model_name),
                **(build_detail_fields(answers[0], ()) if answers else {}),
            }
        # Filter boxes as well as images: users rely on the filter to withhold sensitive species.
        for ordinal, result_box in enumerate(
            filter(result_filter.matches_box, result.boxes), start=1
        ):
            label = result_filter.get_box_label(result_box)
            is_confirmed = result_box.is_confirmed or label != result_box.label
            x, y, width, height = result.normalize_box(result_box.box)
            yield {
                "observationID": f"m{result.image_id}-{ordinal}",
                "eventID": self._get_event_id(result, label),
                **self._build_taxon_fields(label, count=1),
                "bboxX": x,
                "bboxY": y,
                "bboxWidth": width,
                "bboxHeight": height,
                **_build_classification_fields(is_confirmed, result.model_name),
                "classificationProbability": (
                    1 if is_confirmed else _compute_probability(result_box)
                ),
            }
        for observation in filter(result_filter.matches_observation, result.observations):
            yield {
                "observationID": f"o{observation.id}",
                "eventID": self._get_event_id(result, observation.label),
                **self._build_answer_fields(observation, observation.details.count),
            }

    def _redact_observations(self, result: ImageResult) -> ImageResult:
        """Return `result` with its observations as published, and keep those for the events."""

        def redact_observation(item: Observation) -> Observation:
            details = redact_details(
                item.details,
                self.fields,
                self.options,
                self._is_person(item.label),
                result.may_hold_person or item.id in self.private_observation_ids,
            )
            self.redacted_count += details != item.details
            self._observations.append(replace(item, details=details))
            return self._observations[-1]

        if not (result.observations or result.negative_observations):
            return result
        return replace(
            result,
            observations=tuple(map(redact_observation, result.observations)),
            negative_observations=tuple(map(redact_observation, result.negative_observations)),
        )

    def _build_answer_fields(self, observation: Observation, count: int | None) -> _Row:
        fields = self._build_taxon_fields(observation.label, count or None)
        return fields | build_detail_fields(observation, [str(fields["observationTags"])])

    def _get_event_id(self, result: ImageResult, label: str) -> str | None:
        ordinal = self._event_index.get_event_id(result.image_id, label)
        return self._format_event_id(ordinal - 1) if ordinal else None

    def _format_event_id(self, index: int) -> str:
        """Return an id that no filter and no other event changes, since GBIF cites it."""
        events = self.analysis.events
        return f"e{events.first_image_ids[index]}-{events.label_codes[index]}"

    def _iter_event_observations(self) -> Iterator[_Row]:
        events = self.analysis.events
        observations = group_by_event(self.analysis, self._observations)
        for index, image_id in enumerate(events.first_image_ids.tolist()):
            event_id = self._format_event_id(index)
            rows = self._iter_event_parts(index, observations.get(index, ()))
            for ordinal, row in enumerate(rows, start=1):
                yield row | {
                    "observationID": event_id if ordinal == 1 else f"{event_id}-{ordinal}",
                    "deploymentID": f"d{self._interval_indices[image_id] + 1}",
                    "eventID": event_id,
                    "eventStart": self._format_timestamp(int(events.start_times[index])),
                    "eventEnd": self._format_timestamp(int(events.end_times[index])),
                    "observationLevel": "event",
                }

    def _iter_event_parts(self, index: int, observations: Sequence[Observation]) -> Iterator[_Row]:
        """Yield the mutually exclusive rows of event `index`, whose counts add up to its size."""
        events = self.analysis.events
        label = self.analysis.labels[events.label_codes[index]]
        size, confirmed_size = (
            int(events.max_group_sizes[index]),
            int(events.confirmed_group_sizes[index]),
        )
        is_confirmed = bool(events.confirmed_mask[index])
        if not (parts := select_peak_observations(observations)):
            count = size if confirmed_size or not is_confirmed else None
            yield self._build_taxon_fields(label, count) | _build_classification_fields(
                is_confirmed, "RareCam"
            )
            return
        # The event's other observations may be the same animals, so they add only their remarks.
        remarks = (item.details for item in observations if item not in parts)
        parts[0] = replace(parts[0], details=merge_remarks(parts[0].details, *remarks))
        counts = [item.details.count or 0 for item in parts]
        if len(parts) == 1 and not (
            counts[0] and (parts[0].details.sex or parts[0].details.life_stage)
        ):
            counts = [confirmed_size]
        yield from map(self._build_answer_fields, parts, counts, strict=True)
        if sum(counts):
            for count, is_reviewed in (
                (confirmed_size - sum(counts), True),
                (size - confirmed_size, False),
            ):
                if count > 0:
                    yield self._build_taxon_fields(label, count) | _build_classification_fields(
                        is_reviewed, "RareCam"
                    )

    def _build_taxon_fields(self, label: str, count: int | None) -> _Row:
        self._written_labels.add(label)  # for the taxonomic coverage in the descriptor
        return {
            "observationType": "human"
            if self._is_person(label)
            else "vehicle"
            if label == VEHICLE
            else "animal",
            "scientificName": escape_formula(self._get_scientific_name(label)),
            "count": count,
            "observationTags": f"label:{label}",
        }

    def _get_scientific_name(self, label: str) -> str:
        return "Homo sapiens" if self._is_person(label) else self.scientific_names.get(label, "")

    def _is_person(self, label: str) -> bool:
        return is_person(label, self.scientific_names.get(label, ""))

    def _build_description(self) -> str:
        """Return `description`, with the reason for each station that has no deployment row."""
        written_names = {interval.period.station for interval in self._intervals}
        omissions = (
            f"{station.name} is left out. {format_station_note(station)}."
            for station in self.analysis.stations
            if station.name not in written_names
        )
        redactions = [
            f"Text that could give a position or identify a person is withheld from "
            f"{format_count(self.redacted_count, 'observation')}."
        ] * bool(self.redacted_count)
        return " ".join(
            [self.description, str(self.analysis.independence), *omissions, *redactions]
        )

    def _build_descriptor(self) -> dict[str, object]:
        return {
            **descriptor.describe_resources(),
            "title": self.title,
            "description": self._build_description(),
            "contributors": [{"title": self.options.contact.strip(), "role": "contact"}],
            "project": {
                "title": self.title,
                "samplingDesign": self.options.design,
                "captureMethod": [self._capture_method],
                "individualAnimals": any(item.details.individual for item in self._observations),
                "observationLevel": ["media", "event"],
            },
            **descriptor.describe_spatial_coverage(
                self._get_published_coordinates(), self.options.exact_coordinates
            ),
            **descriptor.describe_temporal_coverage(
                min(interval.start for interval in self._intervals),
                max(interval.end for interval in self._intervals),
            ),
            "taxonomic": [
                {"scientificName": name}
                for name in sorted(set(map(self._get_scientific_name, self._written_labels)) - {""})
            ],
        }


def _build_classification_fields(is_reviewed: bool, model_name: str | None) -> _Row:
    if is_reviewed:
        return {"classificationMethod": "human", "classificationProbability": 1}
    return {"classificationMethod": "machine", "classifiedBy": escape_formula(model_name)}


def _compute_probability(result_box: ResultBox) -> float:
    is_classified = result_box.label == result_box.nearest_species
    species_score = (result_box.species_score or 0) if is_classified else 1
    return round(result_box.score * species_score, 4)
