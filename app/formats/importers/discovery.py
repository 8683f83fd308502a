"""Detecting the format of a label file or dataset directory, and matching labels to images."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path, PurePath, PurePosixPath, PureWindowsPath

from app.domain.file_types import YAML_SUFFIXES
from app.domain.text import make_name_key
from app.errors import UserError
from app.formats.importers.coco import read_coco
from app.formats.importers.common import LabelFile
from app.formats.importers.voc import read_voc
from app.formats.importers.yolo import CLASS_FILE_PATTERN, read_yolo
from detector.utils.progress import ProgressCallback, ignore_progress

_LABEL_DIRECTORY_NAMES = {"labels", "annotations"}
_IMAGE_DIRECTORY_NAMES = {"images", "jpegimages"}
_SPLIT_NAME_PATTERN = re.compile(
    r"(obj_)?(train|val|valid|validation|trainval|test)(_data|\d{4})?", re.IGNORECASE
)
# Datasets include documentation, and image lists such as train.txt, which are not labels.
_METADATA_NAME_PATTERN = re.compile(
    f"readme.*|licen[cs]e|notes|{_SPLIT_NAME_PATTERN.pattern}", re.IGNORECASE
)

type _DirectoryKey = tuple[str, ...]


def read_labels(
    labels_path: Path,
    list_images: Callable[[], Sequence[str]],
    progress: ProgressCallback = ignore_progress,
    boxed_only: bool = False,
) -> LabelFile:
    """Read COCO, Pascal VOC or YOLO labels from `labels_path`, a file or a directory.

    `list_images` returns the image paths relative to the image directory, with forward slashes.
    It is not called for COCO. `boxed_only` allows images without a box to be omitted.
    """
    if not labels_path.exists():
        raise UserError(f"The label file or folder {labels_path} was not found. Check the path.")
    labels_path = Path(os.path.abspath(labels_path))  # its ancestors take part in matching
    suffix = labels_path.suffix.lower()
    root = labels_path if labels_path.is_dir() else labels_path.parent
    selected_class_path = None
    if labels_path.is_dir():
        paths = list(_walk_label_files(root))
    elif suffix in YAML_SUFFIXES or CLASS_FILE_PATTERN.fullmatch(labels_path.name):
        selected_class_path = labels_path
        paths = _filter_paths_by_suffix(_walk_label_files(root), ".txt")
    elif suffix in (".xml", ".txt"):
        paths = [labels_path]
    elif suffix == ".json":
        return read_coco(labels_path, progress, boxed_only)
    else:
        raise UserError(
            f"{labels_path} is not a label file. Choose a COCO .json file, "
            "or a folder of Pascal VOC .xml or YOLO .txt files."
        )

    image_index = _ImageIndex(list_images())
    find_class_files = cache(_find_class_files)
    voc_paths = _filter_paths_by_suffix(paths, ".xml")
    class_paths_by_label = {
        path: find_class_files(path.parent, root, selected_class_path)
        for path in _filter_paths_by_suffix(paths, ".txt")
        if not CLASS_FILE_PATTERN.fullmatch(path.name)
        and (
            image_index.find_images_by_name(path.stem)
            or not _METADATA_NAME_PATTERN.fullmatch(path.stem)
        )
    }
    if voc_paths and any(class_paths_by_label.values()):
        raise UserError(
            f"{labels_path} contains both Pascal VOC and YOLO labels. "
            "Choose a folder with only one format."
        )
    if voc_paths:
        return read_voc(voc_paths, image_index.create_matcher(voc_paths))
    if class_paths_by_label:
        return read_yolo(class_paths_by_label, image_index.create_matcher(class_paths_by_label))
    raise UserError(
        f"No Pascal VOC or YOLO labels were found at {labels_path}. "
        "Choose the folder that contains them, or a COCO .json file."
    )


def _walk_label_files(root: Path) -> Iterator[Path]:
    """Yield the files under `root` in name order, or only those in its label directories if any."""
    visited: set[Path] = set()
    pending = sorted(filter(_is_label_directory, root.iterdir()), reverse=True) or [root]
    while pending:
        path = pending.pop()
        if not path.is_dir():
            yield path
        elif path.resolve() not in visited:
            visited.add(path.resolve())
            pending += [
                child
                for child in sorted(path.iterdir(), reverse=True)
                if not child.name.startswith(".")
            ]


def _is_label_directory(path: Path) -> bool:
    return path.name.lower() in _LABEL_DIRECTORY_NAMES and path.is_dir()


def _filter_paths_by_suffix(paths: Iterable[Path], suffix: str) -> list[Path]:
    return [path for path in paths if path.suffix.lower() == suffix]


def _find_class_files(label_directory: Path, root: Path, selected_path: Path | None) -> list[Path]:
    """Return the class name files in `label_directory` or in its nearest ancestor that has any.

    The nearest apply because labelImg numbers classes per directory. `selected_path` is a class
    name file in `root` that the user selected. It is always included.
    """
    for directory in (label_directory, *label_directory.parents):
        if selected_path and directory == root:
            return [selected_path]
        if class_paths := sorted(
            path for path in directory.iterdir() if CLASS_FILE_PATTERN.fullmatch(path.name)
        ):
            return [*class_paths, selected_path] if selected_path else class_paths
        # Stop at the top of the dataset: a file above it could belong to another dataset.
        if not (
            root in directory.parents
            or _SPLIT_NAME_PATTERN.fullmatch(directory.name)
            or any(map(_is_label_directory, (directory, directory.parent, directory.parent.parent)))
        ):
            break
    return []


def _compute_directory_key(directory: PurePath) -> _DirectoryKey:
    """Return the normalized components of `directory`, innermost first.

    Components such as `labels` and `images` are omitted, so that parallel trees have equal keys.
    """
    return tuple(
        name
        for name in map(make_name_key, reversed(directory.parts))
        if name not in _LABEL_DIRECTORY_NAMES | _IMAGE_DIRECTORY_NAMES
    )


def _is_same_camera(first_key: _DirectoryKey, second_key: _DirectoryKey) -> bool:
    """Return whether one key is a prefix of the other, ignoring split names such as `train`."""
    filtered_keys = (
        [name for name in key if not _SPLIT_NAME_PATTERN.fullmatch(name)]
        for key in (first_key, second_key)
    )
    return all(first == second for first, second in zip(*filtered_keys, strict=False))


class _ImageIndex:
    """Matches label files to images by name and directory, because cameras reuse file names."""

    def __init__(self, image_paths: Sequence[str]) -> None:
        self._by_name: dict[str, dict[str, _DirectoryKey]] = defaultdict(dict)
        self._key_prefixes: set[_DirectoryKey] = {()}
        get_directory_key = cache(_compute_directory_key)
        for image_path in image_paths:
            path = PurePosixPath(image_path)
            key = get_directory_key(path.parent)
            self._key_prefixes.update(key[: depth + 1] for depth in range(len(key)))
            for name in (path.stem, path.name):
                self._by_name[make_name_key(name)][image_path] = key

    def find_images_by_name(self, name: str) -> dict[str, _DirectoryKey]:
        return self._by_name.get(make_name_key(name), {})

    def create_matcher(self, label_paths: Iterable[Path]) -> Callable[..., str]:
        """Return a function that maps one of `label_paths` to its image path, one to one.

        Its optional second argument is the image file name that the label file declares.
        """
        root = os.path.commonpath([path.parent for path in label_paths])
        label_by_image: dict[str, Path] = {}

        def match_unique_image(label_path: Path, declared_name: str = "") -> str:
            image_path = self._match_image(
                label_path,
                _compute_directory_key(label_path.parent.relative_to(root)),
                declared_name,
            )
            if label_by_image.setdefault(image_path, label_path) != label_path:
                raise UserError(
                    f"{label_by_image[image_path]} and {label_path} both match the photo "
                    f"{image_path}. Check the folder of photos, or remove one of the two."
                )
            return image_path

        return match_unique_image

    def _match_image(
        self, label_path: Path, relative_key: _DirectoryKey, declared_name: str
    ) -> str:
        # If an image directory is named like the label's directory, only its images can match.
        key_prefix = _compute_directory_key(label_path.parent)
        while key_prefix not in self._key_prefixes:
            key_prefix = key_prefix[:-1]

        def find_candidates(name: str) -> dict[str, _DirectoryKey]:
            return {
                path: key
                for path, key in self.find_images_by_name(name).items()
                if key[: len(key_prefix)] == key_prefix and _is_same_camera(key, relative_key)
            }

        # The declared name is only a fallback, because it goes stale when files are renamed.
        declared_candidates = find_candidates(PureWindowsPath(declared_name).name)
        candidates = find_candidates(label_path.stem) or declared_candidates
        matches = [path for path, key in candidates.items() if key == key_prefix] or [*candidates]
        if len({candidates[path] for path in matches}) == 1:  # they differ only in suffix
            matches = [path for path in matches if path in declared_candidates] or matches
        if len(matches) > 1:
            raise UserError(
                f"{label_path} could belong to {matches[0]} or {matches[1]}. "
                "Choose a folder of photos that contains only the right one."
            )
        if not matches:
            other_path = next(iter(self.find_images_by_name(label_path.stem)), None)
            hint = f" ({other_path} is in a different subfolder)" if other_path else ""
            raise UserError(
                f"The photo {label_path.stem} for {label_path} was not found{hint}. "
                "Check the folder of photos, or remove that label file."
            )
        return matches[0]
