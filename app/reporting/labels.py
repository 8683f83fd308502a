"""Display text for domain values. Exported data keeps the stored values."""

from app.domain.filters import SortOrder
from app.domain.records import ANIMAL
from app.domain.survey import IndependenceInterval
from app.domain.text import format_count

SORT_ORDER_LABELS = {
    SortOrder.FILE: "Scan order",
    SortOrder.SCORE: "Surest first",
    SortOrder.UNCERTAINTY: "Most doubtful first",
    SortOrder.TIME: "Earliest first",
}
CONFIRMED_LEGEND = "Confirmed"
UNVERIFIED_LEGEND = "Unverified"


def format_label(label: str) -> str:
    return "Unidentified animal" if label == ANIMAL else label


def format_independence(interval: IndependenceInterval) -> str:
    return (
        f"Independence interval: {interval.minutes:,} minutes after {interval.rule.description} "
        "of that label at that station."
    )


def format_privacy_change(is_private: bool | None, image_count: int, private_count: int) -> str:
    images = format_count(image_count, "photo")
    if is_private is None:
        return f"Took the privacy mark off {images}. Now private: {private_count:,}."
    return f"Marked {images} as {'private' if is_private else 'not private'}."
