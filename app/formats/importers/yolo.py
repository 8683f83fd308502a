"""YOLO importer: one text file per image, with class names in a separate file."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from pathlib import Path

import yaml

from app.domain.file_types import YAML_SUFFIXES
from app.domain.records import Box
from app.domain.text import normalize_name
from app.errors import UserError
from app.formats.importers.common import (
    LabeledBox,
    LabeledImage,
    LabelFile,
    normalize_label,
    parse_finite_numbers,
    require_label_file,
    require_positive_area,
    translate_value_errors,
)
from app.formats.text_files import read_text_file

CLASS_FILE_PATTERN = re.compile(r"data(set)?\.ya?ml|classes\.txt|[^.].*\.names", re.IGNORECASE)
_COORDINATE_TOLERANCE = 0.01  # rounding can put coordinates slightly outside [0, 1]


def read_yolo(
    class_paths_by_label: Mapping[Path, Sequence[Path]], match_image: Callable[[Path], str]
) -> LabelFile:
    """Read the label files that are the keys of `class_paths_by_label`.

    Its values are the class name files that apply to a label file, which must agree.
    `match_image` maps a label path to an image path.
    """
    get_class_names = cache(_read_class_names)
    names_by_class_path: dict[Path, dict[int, str]] = {}
    images = []
    skipped_labels = []
    for path, class_paths in class_paths_by_label.items():
        if not class_paths:
            raise UserError(
                f"No data.yaml, classes.txt or obj.names lists the species of {path}. "
                "Put that file beside the labels."
            )
        class_path = class_paths[0]
        names = names_by_class_path[class_path] = get_class_names(class_path)
        for other_path in class_paths[1:]:
            if get_class_names(other_path) != names:
                raise UserError(
                    f"{class_path} and {other_path} list different classes. Remove the wrong one."
                )
        with translate_value_errors(path):
            parsed_lines = [
                _parse_label_line(line, f"line {line_number}", names, class_path)
                for line_number, line in _read_numbered_lines(path)
            ]
        file = match_image(path)
        skipped_labels += [(file, parsed) for parsed in parsed_lines if isinstance(parsed, str)]
        boxes = [parsed for parsed in parsed_lines if isinstance(parsed, LabeledBox)]
        images.append(LabeledImage(file, size=None, boxes=boxes, is_normalized=True))
    class_names = (name for names in names_by_class_path.values() for name in names.values())
    return LabelFile.from_images(class_names, images, skipped_labels)


def _parse_label_line(
    line: str, location: str, class_names: Mapping[int, str], class_path: Path
) -> LabeledBox | str:
    """Return the box or polygon bounds in `line`, or only its class name if it is a prediction."""
    fields = line.split()
    if len(fields) < 5:
        raise ValueError(
            f"{location} is not a class number and four numbers separated by spaces ({line!r:.60})"
        )
    class_index, *values = parse_finite_numbers(fields, location)
    if not class_index.is_integer() or int(class_index) not in class_names:
        raise ValueError(f"{location} uses class {fields[0]}, which {class_path} does not list")
    for text, value in zip(fields[1:], values, strict=True):
        if not -_COORDINATE_TOLERANCE <= value <= 1 + _COORDINATE_TOLERANCE:
            raise ValueError(f"{location} contains {text} where a fraction from 0 to 1 is expected")
    if len(values) % 2:  # a prediction has a confidence after its box or polygon
        return class_names[int(class_index)]
    if len(values) == 4:
        center_x, center_y, width, height = values
        box = Box(center_x - width / 2, center_y - height / 2, width, height)
    else:
        xs, ys = values[::2], values[1::2]
        box = Box.from_corners(min(xs), min(ys), max(xs), max(ys))
    return LabeledBox(
        class_names[int(class_index)],
        require_positive_area(box, f"the box on {location}"),
        is_crowd=False,
    )


def _read_class_names(path: Path) -> dict[int, str]:
    entries = (
        _read_yaml_names(path)
        if path.suffix.lower() in YAML_SUFFIXES
        else [line for _, line in _read_numbered_lines(path)]
    )
    normalize_cached = cache(normalize_label)  # YAML aliases can repeat one long name many times
    names = {}
    with translate_value_errors(path):
        if not entries or not isinstance(entries, list | dict):
            raise ValueError("there is no list of class names")
        for key, name in entries.items() if isinstance(entries, dict) else enumerate(entries):
            if not str(key).isdecimal():
                raise ValueError(f"the names have the key {key!r} where a class number is expected")
            if not isinstance(name, str) or not normalize_cached(name):
                raise ValueError(f"class {key} has no name")
            names[int(key)] = normalize_cached(name)
    return dict(sorted(names.items()))


def _read_yaml_names(path: Path) -> object:
    # YAML accepts only plain spaces as indentation and separators.
    text = _read_text(path).expandtabs().replace("\N{NO-BREAK SPACE}", " ")
    try:
        # BaseLoader builds only strings, lists and dicts. Unlike safe_load, it neither expands
        # merge keys, which can grow without bound, nor reads a class named "no" as False.
        document = yaml.load(text, yaml.BaseLoader)
    except (yaml.YAMLError, ValueError, OverflowError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        location = f" on line {mark.line + 1}" if mark else ""
        raise UserError(f"{path} is not valid YAML{location}. Correct it and try again.") from error
    if not isinstance(document, dict):
        return None
    if "kpt_shape" in document:  # keypoint rows would be misread as polygons
        raise UserError(
            f"{path} describes poses (it has kpt_shape). Export the labels again as YOLO boxes."
        )
    return document.get("names")


def _read_numbered_lines(path: Path) -> list[tuple[int, str]]:
    return [
        (line_number, line)
        for line_number, line in enumerate(_read_text(path).split("\n"), start=1)
        if normalize_name(line)
    ]


def _read_text(path: Path) -> str:
    return read_text_file(require_label_file(path))
