"""The tiles of the Review page: of a burst, and of one of its frames."""

from collections import Counter

from app.domain.records import ANIMAL, BLANK, ImageResult, Status
from app.domain.review.burst_summary import BurstSummary
from app.domain.review.counts import sum_counts
from app.gui.widgets.tile_view import Tile
from app.reporting.labels import format_label
from app.reporting.review import format_probability
from detector.config.model import CATEGORIES


def create_burst_tile(burst: BurstSummary, pending_title: str | None = None) -> Tile:
    """`pending_title` describes a label that is being stored, which `burst` does not have yet."""
    result = burst.result
    if result.failure is not None:
        return Tile("could not be read", f"{result.station}\n{result.path.name}")
    is_reviewed = pending_title is not None or burst.is_reviewed
    title = pending_title or format_burst_title(burst)
    is_denied = title.startswith("not ") and title != format_label(burst.label)
    time = f"{result.timestamp:%Y-%m-%d %H:%M}" if result.timestamp else "date unknown"
    details = [item.details for item in burst.observations]
    badges = {
        "star": any(item.is_starred for item in details),
        "help": any(item.needs_second_opinion for item in details),
    }
    return Tile(
        title,
        f"{result.station}\n{time}",
        (result.image_id, burst.box.box if burst.box else None),
        is_checked=is_reviewed and not is_denied,
        is_dimmed=is_denied,
        is_title_muted=not is_reviewed and burst.label in (ANIMAL, BLANK),
        icon_names=tuple(name for name, is_set in badges.items() if is_set),
        corner_texts=(
            f"{len(burst.frame_ids):,} frames" if len(burst.frame_ids) > 1 else "",
            "" if is_reviewed or is_denied else format_burst_score(burst),
        ),
    )


def create_frame_tile(result: ImageResult | None) -> Tile:
    if result is None:
        return Tile("removed", is_dimmed=True)
    # The title may be elided, and the long name of `ANIMAL` must not hide a species.
    labels = sorted((box.label for box in result.boxes), key=lambda label: label == ANIMAL)
    title = ", ".join(
        label if box_count == 1 else f"{box_count} {label}"
        for label, box_count in Counter(map(format_label, labels)).items()
    )
    return Tile(
        title or (BLANK if result.status == Status.BLANK else "no box"),
        result.path.name,
        (result.image_id, None),
        is_checked=all(box.is_confirmed for box in result.boxes)
        if result.boxes
        else result.is_confirmed_blank,
    )


def format_burst_title(burst: BurstSummary) -> str:
    """Return the burst's label, then the other labels that the user has given it."""
    denied_labels = [
        item.label for item in burst.observations if not item.is_present and item.label
    ]
    if burst.label == ANIMAL and not burst.is_reviewed and denied_labels:
        return f"not {denied_labels[-1]}"
    if burst.label == BLANK:
        return BLANK
    return ", ".join(
        f"{count} {format_label(label)}"
        if (count := sum_counts(burst.observations, label))
        else format_label(label)
        for label in dict.fromkeys([burst.label, *burst.observed_labels])
    )


def format_burst_score(burst: BurstSummary) -> str:
    """Return the species score of a named burst, and otherwise its detection score."""
    if (box := burst.box) is None:
        return ""
    return format_probability(box.score if box.label in CATEGORIES else box.species_score or 0)


def format_missing_image(result: ImageResult | None) -> str:
    """Return the text that replaces the image of an unreadable `result`, or of none."""
    if result is None:
        return "No burst matches these filters. Loosen one of them above."
    return f"{result.relative_path} could not be read, because {result.failure}."
