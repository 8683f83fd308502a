"""Finds the stretches of a card in which an absence cannot be established.

A file is missing if it has no result or no usable time. The camera's time between the dated
images on either side of a run of missing files is not effort, unless such files are rare.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from itertools import groupby
from typing import NamedTuple

# Missing files are tolerated up to this count or this share, whichever is more.
MAX_TOLERATED_COUNT = 2
MAX_TOLERATED_FRACTION = 0.1
# A run of this many missing files is a gap, however large the card.
MIN_GAP_FILE_COUNT = 20


class MissingReason(Enum):
    """The values are the singular and the plural that follow a count."""

    FAILED = "unreadable file", "unreadable files"
    VIDEO = "skipped video", "skipped videos"
    FORMAT = "skipped raw or HEIC file", "skipped raw or HEIC files"
    UNLISTED = "folder that could not be listed", "folders that could not be listed"
    PENDING = "photo not scanned", "photos not scanned"
    UNDATED = "undated photo", "undated photos"
    MISTIMED = "photo in a clock jump", "photos in a clock jump"


class Gap(NamedTuple):
    """The dated images before and after a run of missing files. 0 is an end of the card."""

    previous_image_id: int
    next_image_id: int


@dataclass(frozen=True)
class Coverage:
    gaps: Mapping[int, Sequence[Gap]] = field(default_factory=dict)  # by deployment id
    # By station: its missing files, unless they are too few to matter.
    missing_counts: Mapping[str, Counter[MissingReason]] = field(default_factory=dict)


def is_tolerable(missing_count: int, dated_count: int) -> bool:
    return missing_count <= max(
        min(MAX_TOLERATED_COUNT, dated_count),
        MAX_TOLERATED_FRACTION * (missing_count + dated_count),
    )


def find_gaps(files: Sequence[int | MissingReason]) -> tuple[list[Gap], Counter[MissingReason]]:
    """Return the gaps of one deployment, and the missing files that they consist of.

    `files` is in the camera's order, and has the image id of each dated image.
    """
    runs: list[tuple[Gap, list[MissingReason]]] = []
    start = 0
    for is_dated, group in groupby(files, lambda file: isinstance(file, int)):
        stop = start + len(list(group))
        if not is_dated:
            neighbors = files[start - 1] if start else 0, files[stop] if stop < len(files) else 0
            gap = Gap(*(file for file in neighbors if isinstance(file, int)))
            reasons = [file for file in files[start:stop] if isinstance(file, MissingReason)]
            # A hybrid camera writes a still and then a clip, so the still covers the trigger.
            if reasons[0] is MissingReason.VIDEO and gap.previous_image_id and len(reasons) == 1:
                reasons = []
            runs.append((gap, reasons))
        start = stop
    dated_count = sum(isinstance(file, int) for file in files)
    missing_count = sum(len(reasons) for _, reasons in runs)
    min_count = MIN_GAP_FILE_COUNT if is_tolerable(missing_count, dated_count) else 1
    runs = [run for run in runs if len(run[1]) >= min_count or MissingReason.UNLISTED in run[1]]
    return [gap for gap, _ in runs], Counter(reason for _, reasons in runs for reason in reasons)
