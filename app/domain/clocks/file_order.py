"""The order in which a camera wrote its files, as far as their paths tell."""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

_MIN_RESET_SECONDS = 180 * 24 * 3600
_COUNTER_PATTERN = re.compile(r"(.*?)(\d{1,4})(\D*)")


class CameraFile(NamedTuple):
    root_path: str
    path: str  # relative to `root_path`
    location_id: int = 0  # 0 if no scan has read it
    image_id: int = 0  # 0 if it failed too
    is_replaced: bool = False
    camera_seconds: int | None = None  # uncorrected, from its metadata or its name
    has_own_date: bool = False  # in its metadata

    @property
    def directory(self) -> str:
        return self.path.rpartition("/")[0]

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def stem(self) -> str:
        return self.name.rpartition(".")[0]


class FileCounter(NamedTuple):
    """The last digits of a file's name, which a camera increments."""

    prefix: str
    value: int
    digit_count: int


def parse_counter(file: CameraFile) -> FileCounter | None:
    match = _COUNTER_PATTERN.fullmatch(file.stem)
    return FileCounter(match[1].casefold(), int(match[2]), len(match[2])) if match else None


def make_natural_key(text: str) -> str:
    """Return a key for `text` that compares digits numerically, so cam2 sorts before cam10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), text.casefold())


def sort_directory_files(files: Sequence[CameraFile]) -> list[CameraFile]:
    """Sort the `files` of one directory by name, allowing for a counter that wrapped around.

    File types with a prefix each (`IMG_0001.JPG`, `VID_0002.MP4`) share one counter.
    """
    ordered = sorted(files, key=lambda file: make_natural_key(file.name))
    counters = [counter for counter in map(parse_counter, ordered) if counter]
    if len(counters) != len(ordered) or len(ordered) < 2:
        return ordered
    prefixes = defaultdict(set)
    for file, counter in zip(ordered, counters, strict=True):
        prefixes[file.name.rpartition(".")[2].casefold()].add(counter.prefix)
    if any(len(group) > 1 for group in prefixes.values()):
        return ordered
    pairs = sorted(zip(counters, ordered, strict=True), key=lambda pair: pair[0].value)
    values, ordered = [counter.value for counter, _ in pairs], [file for _, file in pairs]
    modulus = 10 ** max(3, *(counter.digit_count for counter in counters))
    step, index = max((high - low, index) for index, (low, high) in enumerate(pairwise(values), 1))
    times = [file.camera_seconds for file in ordered if file.camera_seconds is not None]
    is_chronological = len(times) > 1 and times == sorted(times)
    has_wrapped = step >= modulus // 10 and values[0] + modulus - values[-1] <= modulus // 100
    # A reset at the wrap leaves the names chronological, but the two ends exactly adjacent.
    is_adjacent = values[0] <= 1 and values[-1] == modulus - 1 and step >= modulus // 2
    if has_wrapped and (
        not is_chronological or (is_adjacent and times[-1] - times[0] > _MIN_RESET_SECONDS)
    ):
        return ordered[index:] + ordered[:index]
    return ordered
