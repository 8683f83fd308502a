"""The format-independent model of a label file, and the validation that importers share."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from app.domain.people import is_person, resolve_category
from app.domain.records import PERSON, Box
from app.domain.text import normalize_name
from app.errors import UserError
from detector.utils.progress import ProgressCallback

# Applies to per-image label files and to class name files.
MAX_SMALL_FILE_BYTES = 1_000_000
MAX_BOXES_PER_IMAGE = 2000
_ITEMS_PER_PROGRESS_REPORT = 500


@dataclass(frozen=True)
class LabeledBox:
    name: str
    box: Box
    is_crowd: bool


@dataclass(frozen=True)
class LabeledImage:
    file: str
    size: tuple[float, float] | None  # (width, height) as declared in the label file
    boxes: list[LabeledBox] = field(default_factory=list)
    is_normalized: bool = False  # coordinates are fractions of the upright image's size

    def scale_boxes(self, width: int, height: int) -> list[LabeledBox]:
        """Return the boxes scaled and clipped to an image of `width` by `height` pixels.

        The image may be a resized copy of the labeled one, but must have the same aspect ratio.
        """
        require_box_count(self.file, len(self.boxes))
        declared_width, declared_height = self.size or (width, height)
        scale_x, scale_y = width / declared_width, height / declared_height
        if self.is_normalized:
            scale_x, scale_y = width, height
        elif not math.isclose(scale_x, scale_y, rel_tol=0.02):
            raise UserError(
                f"{self.file} is {width} by {height} pixels upright but was labelled at "
                f"{declared_width:g} by {declared_height:g}. Label the upright photo instead."
            )
        scaled_boxes = [
            replace(
                labeled,
                box=labeled.box.scale_coordinates(scale_x, scale_y).clip_to_size(width, height),
            )
            for labeled in self.boxes
        ]
        if not all(labeled.box.width > 0 and labeled.box.height > 0 for labeled in scaled_boxes):
            raise UserError(f"A box lies outside {self.file}. Correct or remove that box.")
        return scaled_boxes


@dataclass(frozen=True)
class LabelFile:
    class_names: list[str]
    images: Sequence[LabeledImage]
    box_count: int  # excluding crowds
    skipped_count: int  # crowds, annotations without a box, and unreviewed model predictions
    person_files: Sequence[str]  # images in which any annotation, even a skipped one, is a person
    list_files: Callable[[], Iterable[str]]  # of all images, including any omitted from `images`
    scientific_names: Mapping[str, str] = field(default_factory=dict)  # by class name

    @classmethod
    def from_images(
        cls,
        class_names: Iterable[str],
        images: Sequence[LabeledImage],
        skipped_labels: Sequence[tuple[str, str]],
    ) -> LabelFile:
        """Build the result for a format without crowds. `skipped_labels` are (file, name) pairs."""
        labels = [(image.file, box.name) for image in images for box in image.boxes]
        return cls(
            list(dict.fromkeys(class_names)),
            images,
            box_count=len(labels),
            skipped_count=len(skipped_labels),
            person_files=list(
                dict.fromkeys(file for file, name in (*labels, *skipped_labels) if is_person(name))
            ),
            list_files=lambda: (image.file for image in images),
        )


class LazySequence[T](Sequence[T]):
    """A sequence of `length` items that calls `load_item` for each access, and cannot be sliced."""

    def __init__(self, length: int, load_item: Callable[[int], T]) -> None:
        self._indices = range(length)
        self._load_item = load_item

    def __len__(self) -> int:
        return len(self._indices)

    def __getitem__(self, index: int) -> T:  # type: ignore[override]
        return self._load_item(self._indices[index])


def track_iteration[T](
    items: Iterable[T], stage: str, total: int, progress: ProgressCallback
) -> Iterator[T]:
    """Yield `items`, each of which is too cheap to be worth a call of `progress`."""
    for index, item in enumerate(items):
        if index % _ITEMS_PER_PROGRESS_REPORT == 0:
            progress(stage, index, total)
        yield item


def normalize_label(name: str) -> str:
    return PERSON if resolve_category(name) == PERSON else normalize_name(name)


def normalize_id(identifier: object) -> str:
    # Tools write the same id as 7, 7.0 or "7".
    return str(identifier).removesuffix(".0" if isinstance(identifier, float) else "")


def require_box_count(file: str, box_count: int) -> None:
    if box_count > MAX_BOXES_PER_IMAGE:
        raise UserError(
            f"{file} has more than {MAX_BOXES_PER_IMAGE:,} boxes ({box_count:,}). "
            "Remove some of them."
        )


def require_label_file(path: Path, max_bytes: int = MAX_SMALL_FILE_BYTES) -> Path:
    if not path.is_file():
        raise UserError(f"The label file {path} was not found. Check the path.")
    if path.stat().st_size > max_bytes:
        raise UserError(
            f"{path} is larger than the limit of {max_bytes // 10**6:,} MB. "
            "Split it, and import the parts."
        )
    return path


@contextmanager
def translate_value_errors(path: Path) -> Iterator[None]:
    """Re-raise a `ValueError` that describes invalid content of `path` as a `UserError`."""
    try:
        yield
    except ValueError as error:
        raise UserError(f"In {path}, {error}. Correct that and try again.") from error


def parse_finite_numbers(values: Sequence[Any], description: str) -> list[float]:
    try:
        numbers = list(map(float, values))
    except TypeError, ValueError, OverflowError:
        numbers = [math.nan]
    if all(map(math.isfinite, numbers)):
        return numbers
    raise ValueError(f"{description} contains a value that is not a number: {values!r:.80}")


def parse_declared_size(width: object, height: object, file: str) -> tuple[float, float] | None:
    if not (width and height):  # tools omit an unknown size, or write 0
        return None
    parsed_width, parsed_height = parse_finite_numbers([width, height], f"the size of {file}")
    return (parsed_width, parsed_height) if parsed_width > 0 and parsed_height > 0 else None


def require_positive_area(box: Box, description: str) -> Box:
    if box.width <= 0 or box.height <= 0:
        raise ValueError(f"{description} has no area ({box.width:g} by {box.height:g})")
    return box
