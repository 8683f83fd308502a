"""User-facing titles, hints and tables for groups of crops."""

from app.domain.crop_groups import Crop, CropGroup, CropGroupKind, RepeatSummary
from app.domain.records import ResultBox
from app.reporting.labels import format_label
from app.reporting.review import format_probability

REPEAT_COLUMNS = ("Group", "Station", "Boxes", "Dismissed", "Box", "Look at")
_TITLES = {
    CropGroupKind.ALL: "All animals",
    CropGroupKind.OUTLIERS: "Unlike the rest",
    CropGroupKind.SIMILAR: "Most similar",
}
_HINTS = {
    CropGroupKind.OUTLIERS: (
        "These resemble no group. Look for a rare animal here, and in the small groups."
    ),
    CropGroupKind.SIMILAR: (
        "The most similar come first, from the whole survey, even from photos filed as blank."
    ),
}


def format_group_title(group: CropGroup) -> str:
    if group.repeat:
        is_dismissed = group.repeat.dismissed_count == len(group.detection_ids)
        return "Dismissed spot" if is_dismissed else "Same spot again"
    if group.species:
        return f"Mostly {group.species}"
    return _TITLES.get(group.kind, f"Look-alikes {group.cluster_number}")


def format_crop_time(crop: Crop) -> str:
    return f"{crop.timestamp:%Y-%m-%d %H:%M}" if crop.timestamp else "No date"


def format_crop_details(crop: Crop) -> str:
    score = "" if crop.box.is_reviewed else f"  ·  {format_probability(_get_label_score(crop.box))}"
    return f"{format_label(crop.box.label)}{score}\n{crop.station}  ·  {format_crop_time(crop)}"


def _get_label_score(box: ResultBox) -> float:
    is_predicted = box.label == box.nearest_species and box.species_score is not None
    return box.species_score or 0 if is_predicted else box.score


def format_group_hint(group: CropGroup) -> str:
    if group.repeat:
        return (
            f"This box recurs in one place at {group.repeat.station}. A rock or a branch? Look "
            "through them first, since a resting animal looks the same."
        )
    return _HINTS.get(
        group.kind,
        "Select crops of your species and press E to make them examples, or S to find more like "
        "one.",
    )


def format_repeat_row(summary: RepeatSummary) -> tuple[str, ...]:
    return (
        str(summary.number),
        summary.group.station,
        f"{len(summary.group.detection_ids):,}",
        f"{summary.group.dismissed_count:,}",
        ", ".join(f"{value:.0f}" for value in summary.box.xywh),
        str(summary.image_path),
    )
