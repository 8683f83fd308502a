"""User-facing messages for the results of the project, annotation and export workflows."""

from collections.abc import Sequence
from pathlib import Path

from app.domain import outcomes, survey
from app.domain.settings import ProjectSettings
from app.domain.text import format_count
from app.errors import format_error

EXACT_COORDINATES_WARNING = (
    "It holds the stations' exact coordinates, so keep it for your own analysis."
)
HISTORY_COLUMNS = ("Step", "Made", "Edit", "Photos")
_SKIP_REASONS = {
    survey.ExportFormat.MEGADETECTOR: "whose path a later card has reused",
    survey.ExportFormat.CAMTRAP_DP: "unreadable, or with no date or a clock jump",
    survey.ExportFormat.CAMTRAPR: "with no date or a clock jump",
    survey.ExportFormat.COPIES: "that could not be read",
    survey.ExportFormat.REPORT: "that could not be read",
}
_ITEM_NAMES = {survey.ExportFormat.CAMTRAPR: "event", survey.ExportFormat.GEOJSON: "station"}


def format_backup_warning(error: BaseException) -> str:
    return f"The backup was not made. {format_error(error)}"


def format_no_backup_message(directory: Path) -> str:
    return (
        f"The catalogue of {directory} is damaged and has no valid backup. Replace the project "
        "with a copy of it."
    )


def format_restore_summary(summary: outcomes.RestoreSummary) -> str:
    return (
        f"Restored the backup of {summary.backup_date}. Anything done after it was made has to be "
        f"done again. The damaged catalogue is kept in {summary.backup_directory}."
    )


def format_history_step(edit: outcomes.Edit, is_redo: bool) -> str:
    images = f" ({format_count(edit.image_count, 'photo')})" if edit.image_count else ""
    verb = "Redid" if is_redo else "Undid"
    return f"{verb} “{edit.title}”{images}, made {edit.made_at:%Y-%m-%d %H:%M}."


def format_skipped_edit(edit: outcomes.Edit) -> str:
    return f"Dropped “{edit.title}” from the history. The project's data is unchanged."


def format_history_rows(
    undo_stack: Sequence[outcomes.Edit], redo_stack: Sequence[outcomes.Edit]
) -> list[tuple[str, ...]]:
    """Return a row of `HISTORY_COLUMNS` per edit, newest first. Step 1 is the next one."""
    steps = [
        *((f"redo {len(redo_stack) - index}", edit) for index, edit in enumerate(redo_stack)),
        *((f"undo {index + 1}", edit) for index, edit in enumerate(reversed(undo_stack))),
    ]
    return [
        (step, f"{edit.made_at:%Y-%m-%d %H:%M}", edit.title, f"{edit.image_count:,}")
        for step, edit in steps
    ]


def format_settings(settings: ProjectSettings, previous: ProjectSettings) -> str:
    """Return a line per setting, with its `previous` value if that differs."""
    previous_values = _format_setting_values(previous)
    return "\n".join(
        f"{name}: {value}"
        + ("" if value == previous_values[name] else f" (was {previous_values[name]})")
        for name, value in _format_setting_values(settings).items()
    )


def _format_setting_values(settings: ProjectSettings) -> dict[str, str]:
    return {
        "Independence interval": format_count(settings.independence.minutes, "minute"),
        "Measured from": settings.independence.rule.description,
        "Threshold": "the model's" if settings.threshold is None else f"{settings.threshold:g}",
    }


def format_relink_summary(summary: outcomes.RelinkSummary, separator: str = "\n") -> str:
    moves = separator.join(f"{move.old_path} is now at {move.new_path}." for move in summary.moves)
    return moves or f"The scanned photos in {summary.directory} are linked already."


def format_image_import(summary: outcomes.ImageImportSummary) -> str:
    return f"Added {format_count(len(set(summary.image_ids)), 'photo')}."


def format_label_import(summary: outcomes.LabelImportSummary) -> str:
    text = f"Imported {format_count(summary.added_count, 'box', 'boxes')}."
    if summary.duplicate_count:
        text += f" Already in the project: {summary.duplicate_count:,}."
    if summary.skipped_count:
        text += f" Left out (a crowd, no box, or a model's guess): {summary.skipped_count:,}."
    if summary.private_count:
        text += f" Private, because the file names a person there: {summary.private_count:,}."
    return text


def format_negative_label_summary(summary: outcomes.NegativeLabelSummary) -> str:
    images = format_count(summary.image_count, "photo")
    if summary.is_removal:
        return f"Took the mark off {images}."
    return f"Marked {images} as {'blank' if summary.species is None else f'not {summary.species}'}."


def format_model_provenance(provenance: outcomes.ModelProvenance) -> str:
    """Describe the models behind the results, by their names in the window and their stored ids."""
    if not provenance.detector_thresholds:
        return "No photo has been scanned yet."

    def format_name(name: str) -> str:
        return f"{provenance.titles[name]} [{name}]" if name in provenance.titles else name

    detectors = "; ".join(
        f"{format_name(name)}, at a threshold of {threshold:g}"
        for name, threshold in provenance.detector_thresholds.items()
    )
    classifiers = " and ".join(map(format_name, provenance.classifier_names))
    suffix = f" Species named by {classifiers}." if classifiers else ""
    return f"Boxes found by {detectors}.{suffix}"


def format_annotation_export(summary: outcomes.AnnotationExportSummary) -> str:
    return f"Exported {format_count(summary.box_count, 'box', 'boxes')} to {summary.output_path}."


def format_export_summary(summary: outcomes.ExportSummary) -> str:
    is_camtrapr = summary.file_format is survey.ExportFormat.CAMTRAPR
    items = format_count(summary.item_count, _ITEM_NAMES.get(summary.file_format, "photo"))
    subject = "the report" if summary.file_format is survey.ExportFormat.REPORT else items
    threshold = "" if summary.threshold is None else f", at a threshold of {summary.threshold:g}"
    text = f"Exported {subject} to {summary.output_path}{threshold}."
    if summary.base_directory:
        text += f" Its paths start at {summary.base_directory}."
    if is_camtrapr:
        text += f" {EXACT_COORDINATES_WARNING}"
    elif summary.file_format.has_rounded_coordinates:
        rounded = f"rounded to {survey.PUBLIC_PRECISION_DEGREES}°"
        text += f" Coordinates are {'exact' if summary.exact_coordinates else rounded}."
    if summary.withheld_covariates:
        names = ", ".join(summary.withheld_covariates)
        text += f" Left out, since they may give a person or location away: {names}."
    if summary.redacted_count:
        observations = format_count(summary.redacted_count, "observation")
        text += f" Left out notes or other text of {observations}, "
        text += "which may give a person or location away."
    if summary.private_count:
        text += f" Left out {format_count(summary.private_count, 'photo')} that may show a person."
    if summary.skipped_count:
        reason = _SKIP_REASONS[summary.file_format]
        text += f" Left out {format_count(summary.skipped_count, 'photo')} {reason}."
    if species := summary.species_without_scientific_name:
        text += f" GBIF needs a scientific name for {', '.join(species)}."
    return text
