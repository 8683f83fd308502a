"""Exporting survey results. An earlier export is replaced only when the new one is complete."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import batched, count
from pathlib import Path

import numpy as np

from app.catalogue.queries.files import list_replaced_location_ids
from app.catalogue.queries.review.attributes import find_private_observations
from app.domain import filters, records, survey
from app.domain.outcomes import ExportSummary
from app.domain.people import is_person
from app.domain.text import format_count
from app.ecology.analysis import Analysis, build_image_event_index
from app.errors import UserError
from app.formats.exporters import (
    camtrap_dp,
    camtrapr,
    coco,
    common,
    csv_table,
    geojson,
    megadetector,
)
from app.media import images, paths, sanitize
from app.reporting import html_report, outcomes
from app.workflows.annotation.fields import list_fields
from app.workflows.annotation.observations import list_all_observations
from app.workflows.annotation.species import get_scientific_names, list_species_counts
from app.workflows.export import directories
from app.workflows.export.report import collect_report_content
from app.workflows.project import outputs
from app.workflows.project.images import read_image_file
from app.workflows.project.lifecycle import Project
from app.workflows.review import browse
from app.workflows.survey.results import analyze_survey, get_model_provenance, validate_analysis
from detector.config.model import CATEGORIES
from detector.utils.progress import ProgressCallback, ignore_progress

RESULT_BATCH_SIZE = 2000
COPY_BATCH_SIZE = 20
_STALE_COPIES_WARNING = " The earlier export there may hold photos that are now private."
# These formats state that a label was absent from a station.
_ABSENCE_FORMATS = (
    survey.ExportFormat.CAMTRAPR,
    survey.ExportFormat.REPORT,
    survey.ExportFormat.GEOJSON,
)
_DEFAULT_FILTER = filters.ResultFilter()
_DEFAULT_OPTIONS = survey.ExportOptions()


def export_results(
    project: Project,
    output_path: Path,
    file_format: str,
    result_filter: filters.ResultFilter = _DEFAULT_FILTER,
    progress: ProgressCallback = ignore_progress,
    options: survey.ExportOptions = _DEFAULT_OPTIONS,
    overwrite: bool = False,
) -> ExportSummary:
    """Write the results that match `result_filter` to `output_path`, atomically.

    `file_format` is an `ExportFormat` value, which decides whether the output is a file or a
    directory. `overwrite` is the user's confirmation of an `OutputExistsError`.
    """
    file_format = survey.ExportFormat(file_format)
    with (
        outputs.write_output_file(project, output_path, overwrite)
        if file_format.suffix
        else directories.write_output_directory(
            project, output_path, _get_marker_format(file_format, result_filter), overwrite
        )
    ) as temporary_path:
        exporter = _create_exporter(
            project, output_path, file_format, result_filter, progress, options
        )
        return _WRITERS[file_format](exporter, temporary_path)


def check_export_output(
    project: Project,
    output_path: Path,
    file_format: survey.ExportFormat,
    result_filter: filters.ResultFilter,
) -> None:
    """Raise what `export_results` would raise for `output_path` without `overwrite`."""
    if file_format.suffix:
        outputs.check_output_file(project, output_path)
    else:
        marker_format = _get_marker_format(file_format, result_filter)
        directories.check_output_directory(project, output_path, marker_format)


def _get_marker_format(
    file_format: survey.ExportFormat, result_filter: filters.ResultFilter
) -> str:
    # For copies it includes the filter, so that copies of one species never replace those of
    # another, whose originals may be gone.
    is_copies = file_format is survey.ExportFormat.COPIES
    return f"{file_format} {result_filter}" if is_copies else file_format


def _create_exporter(
    project: Project,
    output_path: Path,
    file_format: survey.ExportFormat,
    result_filter: filters.ResultFilter,
    progress: ProgressCallback,
    options: survey.ExportOptions,
) -> _Exporter:
    """Analyze the survey, or raise `UserError` if `result_filter` leaves nothing to export."""
    is_image_subset = result_filter.subset or result_filter.status in (
        records.Status.BLANK,
        records.Status.FAILED,
    )
    if is_image_subset and file_format in _ABSENCE_FORMATS:
        raise UserError(
            f"Cannot export only {result_filter}: every other visit would read as an absence. "
            "Filter by label, station or dates instead."
        )
    analysis = analyze_survey(project, result_filter, options.independence)
    result_ids = browse.list_result_ids(project, result_filter)
    if file_format in (survey.ExportFormat.CAMTRAP_DP, *_ABSENCE_FORMATS):
        # These formats record effort, so they are meaningful even if no image matches.
        validate_analysis(analysis)
    elif not len(result_ids):
        raise UserError(
            f"No photo matches the filter ({result_filter}). Loosen it."
            if result_filter.is_restrictive
            else "There are no results to export yet. Scan a folder first."
        )
    is_exact = options.exact_coordinates or not file_format.has_rounded_coordinates
    return _Exporter(
        project,
        analysis,
        result_ids,
        options,
        progress,
        summary=ExportSummary(
            file_format=file_format,
            output_path=output_path,
            threshold=result_filter.threshold,
            exact_coordinates=options.exact_coordinates,
            item_count=len(result_ids),
            withheld_covariates=analysis.select_covariates(is_exact).withheld_names,
        ),
    )


@dataclass(frozen=True)
class _Exporter:
    """The inputs of one export, with a method per format.

    Each `export_*` method writes to a temporary path and returns `summary` with its counts.
    """

    project: Project
    analysis: Analysis
    result_ids: filters.IntArray
    options: survey.ExportOptions
    progress: ProgressCallback
    summary: ExportSummary

    def export_csv(self, path: Path) -> ExportSummary:
        csv_table.write_csv(
            self._iterate_results(self.result_ids),
            get_scientific_names(self.project),
            path,
            build_image_event_index(self.analysis),
            [field.name for field in list_fields(self.project)],
        )
        return self.summary

    def export_coco(self, path: Path) -> ExportSummary:
        coco.write_coco(
            self._iterate_results(self.result_ids),
            get_scientific_names(self.project),
            browse.list_scanned_directories(self.project),
            path,
            build_image_event_index(self.analysis),
        )
        return self.summary

    def export_megadetector(self, path: Path) -> ExportSummary:
        # Timelapse identifies an image by its path, so it would draw the boxes of a replaced file
        # on the file that has that path now.
        result_ids = self.result_ids[
            ~np.isin(self.result_ids, self.project.run_query(list_replaced_location_ids))
        ]
        provenance = get_model_provenance(self.project, self.analysis)
        model_names = dict.fromkeys([*provenance.detector_thresholds, *provenance.classifier_names])
        file_name_mapper = common.FileNameMapper(browse.list_scanned_directories(self.project))
        scientific_names = get_scientific_names(self.project)
        megadetector.write_megadetector(
            self._iterate_results(result_ids),
            species=[name for name in scientific_names if name not in CATEGORIES],
            person_labels={
                name for name in scientific_names if is_person(name, scientific_names[name])
            },
            file_name_mapper=file_name_mapper,
            detector_name="RareCam " + "+".join(model_names),
            threshold=min(
                provenance.detector_thresholds.values(), default=filters.MIN_SCORE_THRESHOLD
            ),
            output_path=path,
        )
        return replace(
            self.summary,
            item_count=len(result_ids),
            skipped_count=len(self.result_ids) - len(result_ids),
            base_directory=str(file_name_mapper.base_directory or ""),
        )

    def export_camtrap_dp(self, directory: Path) -> ExportSummary:
        columns = self.analysis.snapshot.images
        dated_ids = columns["location_id"][~self.analysis.untimed_mask]
        result_ids = self.result_ids[np.isin(self.result_ids, dated_ids)]
        writer = camtrap_dp.CamtrapDpWriter(
            self.analysis,
            title=self.project.directory.name,
            description=self._format_description(),
            scientific_names=get_scientific_names(self.project),
            file_name_mapper=common.PublicFileNameMapper(
                browse.list_scanned_directories(self.project)
            ),
            options=self.options,
            fields=list_fields(self.project),
            private_observation_ids=self.project.run_query(find_private_observations),
        )
        writer.write_package(self._iterate_results(result_ids), directory)
        return replace(
            self.summary,
            item_count=len(result_ids),
            skipped_count=len(self.result_ids) - len(result_ids),
            species_without_scientific_name=writer.species_without_scientific_name,
            redacted_count=writer.redacted_count,
        )

    def export_camtrapr(self, directory: Path) -> ExportSummary:
        analysis = self.analysis
        if not any(station.periods for station in analysis.stations):
            raise UserError("camtrapR's tables need dates. Scan some photos that have one.")
        if not len(analysis.events.label_codes) and not any(
            period.scheduled_intervals
            for station in analysis.stations
            for period in station.periods
        ):
            raise UserError("No camera worked on the selected days. Choose other dates.")
        result_ids = analysis.snapshot.images["location_id"][analysis.events.first_image_ids]
        camtrapr.write_camtrapr(
            analysis,
            self._iterate_results(result_ids),
            list_all_observations(self.project),
            [field.name for field in list_fields(self.project)],
            self.options.occasion_days,
            self._format_description(),
            directory,
        )
        return replace(
            self.summary,
            item_count=len(result_ids),
            skipped_count=len(analysis.undated_image_ids) + len(analysis.mistimed_image_ids),
        )

    def export_copies(self, directory: Path) -> ExportSummary:
        status = (
            records.Status.BLANK
            if self.analysis.result_filter.status == records.Status.BLANK
            else records.Status.DETECTED
        )
        directory_names = paths.assign_unique_file_names(
            [
                *CATEGORIES,
                records.Status.BLANK,
                *(species.name for species in list_species_counts(self.project)),
            ]
        )
        summary = replace(self.summary, item_count=0)
        for result in filter(
            lambda result: result.status == status, self._iterate_results(self.result_ids)
        ):
            if result.may_hold_person:
                summary.private_count += 1
            elif self._copy_image(result, directory, directory_names):
                summary.item_count += 1
            else:
                summary.skipped_count += 1
        has_earlier_export = any(summary.output_path.glob("*"))
        may_expose_people = has_earlier_export and summary.private_count > 0
        # An earlier export may hold the only copies of the images that are unreadable now.
        if summary.skipped_count and (not summary.item_count or has_earlier_export):
            raise UserError(
                f"{format_count(summary.skipped_count, 'photo')} could not be read. Connect or "
                "relink the drive, or copy the rest to a new folder."
                + (_STALE_COPIES_WARNING if may_expose_people else "")
            )
        # An empty export still replaces an earlier one whose images have become private.
        if not summary.item_count and not may_expose_people:
            raise UserError(
                "Every photo to copy is blank, unreadable or may show a person. Choose others."
            )
        return summary

    def export_report(self, path: Path) -> ExportSummary:
        content = collect_report_content(self.project, self.analysis, self.options, self.progress)
        html_report.write_report(content, path)
        return replace(
            self.summary,
            private_count=content.private_image_count,
            skipped_count=content.unreadable_image_count,
        )

    def export_geojson(self, path: Path) -> ExportSummary:
        geojson.write_geojson(
            self.analysis,
            self.project.directory.name,
            self._format_description(),
            self.options.exact_coordinates,
            path,
        )
        return replace(self.summary, item_count=len(self.analysis.stations))

    def _copy_image(
        self, result: records.ImageResult, directory: Path, names: dict[str, str]
    ) -> bool:
        """Copy `result`, without its metadata, to `directory / names[label]` for each label shown.

        Return False if the image is unreadable.
        """
        try:
            source_path, data = read_image_file(self.project, result.image_id)
            sanitized_data, suffix = sanitize.sanitize_image(data, result.timestamp)
        except UserError, images.UnreadableImageError:
            return False
        source_stat = paths.to_os_path(result.path if result.path.is_file() else source_path).stat()
        # Filter by box: an export of confirmed results must not file an image under the label of
        # an unreviewed box that it also contains.
        labels = self.analysis.result_filter.list_labels(result)
        for label in labels if result.status is records.Status.DETECTED else [records.Status.BLANK]:
            label_directory = directory / names.get(label, paths.sanitize_file_name(label))
            paths.to_os_path(label_directory).mkdir(exist_ok=True)
            path = _choose_unused_path(label_directory, result, suffix)
            path.write_bytes(sanitized_data)
            os.utime(path, ns=(source_stat.st_atime_ns, source_stat.st_mtime_ns))
        return True

    def _format_description(self) -> str:
        result_filter = self.analysis.result_filter
        text = outcomes.format_model_provenance(get_model_provenance(self.project, self.analysis))
        return f"{text} Limited to {result_filter}." if result_filter.is_restrictive else text

    def _iterate_results(self, result_ids: filters.IntArray) -> Iterator[records.ImageResult]:
        """Yield `result_ids` with one transaction per batch, so that edits are not blocked."""
        batch_size = (
            COPY_BATCH_SIZE
            if self.summary.file_format is survey.ExportFormat.COPIES
            else RESULT_BATCH_SIZE
        )
        for index, batch in enumerate(batched(map(int, result_ids), batch_size, strict=False)):
            self.progress("Exporting", index * batch_size, len(result_ids))
            yield from browse.get_results(self.project, batch, self.summary.threshold)


_WRITERS: dict[survey.ExportFormat, Callable[[_Exporter, Path], ExportSummary]] = {
    survey.ExportFormat.CSV: _Exporter.export_csv,
    survey.ExportFormat.COCO: _Exporter.export_coco,
    survey.ExportFormat.MEGADETECTOR: _Exporter.export_megadetector,
    survey.ExportFormat.CAMTRAP_DP: _Exporter.export_camtrap_dp,
    survey.ExportFormat.CAMTRAPR: _Exporter.export_camtrapr,
    survey.ExportFormat.COPIES: _Exporter.export_copies,
    survey.ExportFormat.REPORT: _Exporter.export_report,
    survey.ExportFormat.GEOJSON: _Exporter.export_geojson,
}


def _choose_unused_path(directory: Path, result: records.ImageResult, suffix: str) -> Path:
    timestamp = f"{result.timestamp:%Y-%m-%d %H-%M-%S}" if result.timestamp else "undated"
    stem = paths.sanitize_file_name(f"{result.station[-60:]} {timestamp} {result.path.stem}")
    stems = (stem if number == 1 else f"{stem} ({number})" for number in count(1))
    candidates = (
        paths.to_os_path(directory / f"{numbered_stem}{suffix}") for numbered_stem in stems
    )
    return next(path for path in candidates if not path.exists())
