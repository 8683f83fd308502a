"""Importer for MegaDetector's JSON results."""

import hashlib
import marshal
import math
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from app.domain.people import is_person, resolve_category
from app.domain.records import ANIMAL, PERSON, Box
from app.domain.text import make_name_key, normalize_name
from app.formats.importers.common import normalize_id, parse_finite_numbers, track_iteration
from app.formats.importers.image_paths import DirectoryIndex, create_path_translator
from app.formats.importers.json_stream import (
    CHECKING_STAGE,
    JsonObject,
    stream_json,
    translate_json_errors,
)
from app.formats.importers.spool import Spool
from app.media.discovery import ListedFile
from detector.config.model import MIN_DETECTION_SCORE
from detector.utils.progress import ProgressCallback, ignore_progress

_SNIFF_BYTES = 2_000_000
# The score thresholds that MegaDetector's authors recommend, for files that state none.
DEFAULT_THRESHOLD = 0.2  # version 5 and later
VERSION_4_THRESHOLD = 0.8
# A classification as a person at or above this score replaces the box's category.
PERSON_CLASSIFICATION_THRESHOLD = 0.5
# The earliest files have no `detection_categories`.
_DEFAULT_CATEGORIES = {"1": "animal", "2": "person", "3": "vehicle"}
_EMPTY_CATEGORY_NAMES = ("empty", "blank")
_HEADER_KEYS = (
    "info",
    "detection_categories",
    "classification_categories",
    "classification_category_descriptions",
)
_MATCHING_STAGE = "Matching the photos"
_REMEDY = "Choose the file as MegaDetector wrote it."

# (category id, score, normalized xywh, [(classification id, score)]). The tables that define the
# ids may follow the images in the file, so entries are stored with their ids.
type _RawDetection = tuple[str, float, list[float], list[tuple[str, float]]]


class ImportedDetection(NamedTuple):
    category: str
    score: float
    box: Box  # normalized to the upright image's size


class ImportedResult(NamedTuple):
    detections: list[ImportedDetection]  # in descending score order
    person_score: float
    is_valid: bool = True  # False if a box has a non-finite value. There are no detections then.


class MatchCounts(NamedTuple):
    image_count: int  # in both the file and the directory
    video_count: int  # likewise
    missing_count: int  # only in the file
    unlisted_count: int  # images that are only in the directory


@dataclass(frozen=True)
class DetectionFile:
    """A parsed file, whose entries are in temporary storage."""

    path: Path
    digest: str
    detector_name: str
    threshold: float
    result_count: int
    failure_count: int
    _categories: dict[str, str]  # by id. Detections with any other id are dropped.
    _person_class_ids: set[str]
    _spool: Spool

    def match_files(self, index: DirectoryIndex, progress: ProgressCallback) -> MatchCounts:
        """Match each entry to its file in `index`, for `iterate_matches`. Call this once."""
        files = index.spool
        translate_path = create_path_translator(
            lambda: (file for file, _ in self._iterate_entries(progress)), index
        )
        files.fetch_rows("CREATE TABLE matches (file_id INTEGER PRIMARY KEY, entry)")
        missing_count = 0
        with translate_json_errors(self.path, "MegaDetector", _REMEDY):
            for file, entry in self._iterate_entries(progress):
                if not (match := index.find_listed_file(translate_path(file))):
                    missing_count += 1
                    continue
                ((stored_entry,),) = files.fetch_rows(
                    """INSERT INTO matches VALUES (?, ?)
                    ON CONFLICT DO UPDATE SET entry = entry RETURNING entry""",
                    *(match[0], entry),
                )
                if stored_entry != entry and (
                    self.decode_entry(stored_entry) != self.decode_entry(entry)
                ):
                    raise ValueError(f"{file} is listed twice with different boxes")
        ((listed_count, image_count, match_count),) = files.fetch_rows(
            """SELECT count(size), count(size + file_id), count(file_id)
            FROM files LEFT JOIN matches ON file_id = files.rowid"""
        )
        return MatchCounts(
            image_count, match_count - image_count, missing_count, listed_count - image_count
        )

    def iterate_matches(self, index: DirectoryIndex) -> Iterator[tuple[ListedFile, bytes]]:
        """Yield each matched image in listing order, with its entry for `decode_entry`."""
        for path, size, modified_ns, entry in index.spool.iterate_rows(
            """SELECT path, size, modified_ns, entry FROM matches
            JOIN files ON files.rowid = file_id WHERE size IS NOT NULL ORDER BY file_id"""
        ):
            yield ListedFile(os.fsdecode(path), size, modified_ns), entry

    def decode_entry(self, entry: bytes) -> ImportedResult:
        is_private, is_valid, raw_detections = marshal.loads(entry)
        detections = []
        person_score = float(is_private)
        for category_id, score, xywh, classifications in raw_detections:
            if (category := self._categories.get(category_id)) is None:
                continue
            class_scores = (
                class_score
                for class_id, class_score in classifications
                if class_id in self._person_class_ids
            )
            class_score = 1.0 if category == PERSON else max(class_scores, default=0.0)
            person_score = max(person_score, min(score, class_score))
            box = Box(*xywh).clip_to_size(1, 1)
            # MegaDetector rounds a thin box at the image border to zero area.
            if is_valid and box.width * box.height:
                category = PERSON if class_score >= PERSON_CLASSIFICATION_THRESHOLD else category
                detections.append(ImportedDetection(category, score, box))
        detections.sort(key=lambda item: -item.score)
        return ImportedResult(detections, person_score, is_valid)

    def _iterate_entries(self, progress: ProgressCallback) -> Iterator[tuple[str, bytes]]:
        rows = self._spool.iterate_rows("SELECT file, entry FROM entries")
        return track_iteration(rows, _MATCHING_STAGE, self.result_count, progress)


def is_megadetector(path: Path) -> bool:
    """Return whether `path` is a MegaDetector file rather than COCO, without loading all of it."""
    if path.suffix.lower() != ".json" or not path.is_file():
        return False
    with path.open("rb") as file:
        head = file.read(_SNIFF_BYTES)
        # The categories precede or follow the list of images.
        file.seek(max(path.stat().st_size - _SNIFF_BYTES, 0))
        # Without their zero bytes, ASCII keys are the same in UTF-8, UTF-16 and UTF-32.
        sample = (head + file.read()).replace(b"\0", b"")
    return b'"file_name"' not in sample and any(
        key in sample
        for key in (b'"detection_categories"', b'"max_detection_conf"', b'"detections"')
    )


def read_megadetector(path: Path, progress: ProgressCallback = ignore_progress) -> DetectionFile:
    """Validate all of `path`, and copy its entries to temporary storage."""
    spool = Spool("CREATE TABLE entries (file, entry)")
    result_count = failure_count = invalid_count = 0

    def add_entry(entry: JsonObject) -> None:
        nonlocal result_count, failure_count, invalid_count
        file = entry["file"].strip()
        is_private = entry.get("may_hold_person") is True
        has_failed = entry.get("failure") or entry["detections"] is None
        # Another project's export marks a failure as private if its own import had an invalid box.
        if has_failed and not is_private:
            failure_count += 1
            return
        items = [] if has_failed else entry["detections"]
        if not isinstance(items, list):
            raise ValueError(f"the detections of {file} are not a list")
        parsed = [_parse_detection(item, file) for item in items]
        is_valid = not has_failed and all(is_finite for _, is_finite in parsed)
        # The repeat detection elimination tool marks false positives with a negative score.
        detections = [item for item, _ in parsed if item[1] >= MIN_DETECTION_SCORE]
        encoded_entry = marshal.dumps((is_private, is_valid, detections))
        spool.fetch_rows("INSERT INTO entries VALUES (?, ?)", file, encoded_entry)
        result_count += 1
        invalid_count += not is_valid

    with translate_json_errors(path, "MegaDetector", _REMEDY):
        header = stream_json(path, {"images": add_entry}, _HEADER_KEYS, progress)
        if invalid_count and invalid_count == result_count:
            raise ValueError("every entry has a box with a value that is not a number")
        info = header.get("info") or {}
        # Keep only the last component: the value is often a path on the author's computer.
        detector_name = re.split(r"[/\\]", normalize_name(str(info.get("detector") or "")))[-1]
        category_names = header.get("detection_categories", _DEFAULT_CATEGORIES)
        return DetectionFile(
            path,
            _compute_digest(path, progress),
            detector_name[:60] or "MegaDetector",
            _parse_threshold(info, detector_name),
            result_count,
            failure_count,
            _categories={
                category_id: _map_category(name)
                for category_id, name in category_names.items()
                if make_name_key(name) not in _EMPTY_CATEGORY_NAMES
            },
            _person_class_ids={
                class_id
                for key in ("classification_categories", "classification_category_descriptions")
                for class_id, name in (header.get(key) or {}).items()
                if is_person(str(name))
            },
            _spool=spool,
        )


def _compute_digest(path: Path, progress: ProgressCallback) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(2**24):
            progress(CHECKING_STAGE, 0, 0)
            digest.update(block)
    return digest.hexdigest()


def _parse_threshold(info: Any, detector_name: str) -> float:
    is_before_version_5 = re.match(r"(md|megadetector)_?v[2-4]", detector_name, re.IGNORECASE)
    default = VERSION_4_THRESHOLD if is_before_version_5 else DEFAULT_THRESHOLD
    declared = (info.get("detector_metadata") or {}).get("typical_detection_threshold")
    (threshold,) = parse_finite_numbers([declared or default], "the threshold")
    if not 0 < threshold <= 1:
        raise ValueError(f"the threshold {threshold:g} is not between 0 and 1")
    return threshold


def _map_category(name: str) -> str:
    # Other detectors that write this format use species names as categories.
    return PERSON if is_person(name) else resolve_category(name) or ANIMAL


def _parse_detection(entry: Any, file: str) -> tuple[_RawDetection, bool]:
    """Return the detection in `entry`, and whether its score and coordinates are all finite.

    If they are not, the detection is only evidence of a person: it has no area, and an unknown
    score counts as 1. Any other invalid value implies another format, and raises `ValueError`.
    """
    description = f"a box of {file}"
    category_id = normalize_id(entry["category"])
    values = [entry["conf"], *((None,) if entry["bbox"] is None else entry["bbox"])]
    is_finite = not any(map(_is_missing_number, values))
    if not is_finite:
        values = [1 if _is_missing_number(values[0]) else values[0], 0, 0, 0, 0]
    score, *bbox = parse_finite_numbers(values, description)
    if len(bbox) != 4 or abs(score) > 1 or max(map(abs, bbox)) > 1.5 or min(bbox[2:]) < 0:
        raise ValueError(
            f"{description} is not a confidence and four fractions of the photo "
            f"(conf {score:g}, bbox {bbox!r:.60})"
        )
    # A classification with no usable score still counts, since it can only make an image private.
    classifications = [
        (normalize_id(item[0]), item[1] if isinstance(item[1], int | float) else 1.0)
        for item in entry.get("classifications") or ()
    ]
    return (category_id, score, bbox, classifications), is_finite


def _is_missing_number(value: object) -> bool:
    # Writers that produce strict JSON turn NaN into null or a string.
    return value in (None, "NaN", "NA") or (isinstance(value, float) and not math.isfinite(value))
