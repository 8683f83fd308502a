"""COCO JSON importer."""

from pathlib import Path
from typing import Any

from app.domain.people import HUMAN_SCIENTIFIC_NAME, is_person
from app.domain.records import Box
from app.domain.text import make_name_key, normalize_name
from app.formats.importers.common import (
    MAX_BOXES_PER_IMAGE,
    LabeledBox,
    LabeledImage,
    LabelFile,
    LazySequence,
    normalize_id,
    normalize_label,
    parse_declared_size,
    parse_finite_numbers,
    require_box_count,
    require_positive_area,
)
from app.formats.importers.json_stream import (
    CHECKING_STAGE,
    JsonObject,
    stream_json,
    translate_json_errors,
)
from app.formats.importers.spool import Spool
from detector.utils.progress import ProgressCallback, ignore_progress

# An annotation that is not imported has no `x`.
_SCHEMA = """
    CREATE TABLE images (id PRIMARY KEY, file, width, height, is_private);
    CREATE TABLE annotations (name, image_id, category_id, is_crowd, x, y, width, height);
"""


def read_coco(
    path: Path, progress: ProgressCallback = ignore_progress, boxed_only: bool = False
) -> LabelFile:
    """Read `path` into temporary storage. `boxed_only` omits images that have no single box."""
    reader = _CocoReader()
    with translate_json_errors(path, "COCO", remedy="Export it again as COCO."):
        handlers = {
            "categories": reader.add_category,
            "images": reader.add_image,
            "annotations": reader.add_annotation,
        }
        stream_json(path, handlers, retained_keys=(), progress=progress)
        progress(CHECKING_STAGE, 0, 0)
        reader.validate_references()
        progress(CHECKING_STAGE, 0, 0)
        return reader.create_label_file(boxed_only)


class _CocoReader:
    """Collects the three sections in any order, and joins them once all are read."""

    def __init__(self) -> None:
        self._spool = Spool(_SCHEMA)
        self._categories: dict[str, tuple[str, str]] = {}  # id -> (name, scientific name)
        self._annotation_count = 0
        self._box_count = 0

    def add_category(self, entry: JsonObject) -> None:
        names = _parse_category_names(entry)
        if self._categories.setdefault(normalize_id(entry["id"]), names) != names:
            raise ValueError(f"two categories share the id {entry['id']}")

    def add_image(self, entry: JsonObject) -> None:
        file = entry["file_name"].strip()
        size = parse_declared_size(entry.get("width"), entry.get("height"), file) or (None, None)
        is_private = entry.get("may_hold_person") is True
        (stored,) = self._spool.fetch_rows(
            """INSERT INTO images VALUES (?, ?, ?, ?, ?) ON CONFLICT
            DO UPDATE SET is_private = is_private OR excluded.is_private
            RETURNING file, width, height""",
            *(normalize_id(entry["id"]), file, *size, is_private),
        )
        if stored != (file, *size):
            raise ValueError(f"two images share the id {entry['id']}")

    def add_annotation(self, entry: JsonObject) -> None:
        self._annotation_count += 1
        name = f"annotation {entry.get('id', self._annotation_count)}"
        xywh: tuple[float | None, ...] = (None,) * 4
        is_crowd = entry.get("iscrowd") in (1, "1")
        if entry.get("bbox") and entry.get("reviewed") is not False:
            xywh = _parse_bbox(entry["bbox"], f"the bbox of {name}").xywh
            self._box_count += not is_crowd
        self._spool.fetch_rows(
            "INSERT INTO annotations VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            *(name, normalize_id(entry["image_id"]), normalize_id(entry["category_id"])),
            *(is_crowd, *xywh),
        )

    def validate_references(self) -> None:
        self._spool.fetch_rows("CREATE TABLE categories (id PRIMARY KEY, is_person)")
        for category_id, names in self._categories.items():
            self._spool.fetch_rows(
                "INSERT INTO categories VALUES (?, ?)", category_id, is_person(*names)
            )
        for noun, table in (("image", "images"), ("category", "categories")):
            for name, missing_id in self._spool.fetch_rows(
                f"""SELECT name, {noun}_id FROM annotations
                WHERE {noun}_id NOT IN (SELECT id FROM {table}) LIMIT 1"""
            ):
                raise ValueError(f"{name} refers to {noun} {missing_id}, which is not listed")

    def create_label_file(self, boxed_only: bool) -> LabelFile:
        spool = self._spool
        spool.fetch_rows("CREATE INDEX boxes ON annotations (image_id) WHERE x IS NOT NULL")
        for file, box_count in spool.fetch_rows(
            """SELECT (SELECT file FROM images WHERE id = image_id), count(*) FROM annotations
            WHERE x IS NOT NULL GROUP BY image_id HAVING count(*) > ? LIMIT 1""",
            MAX_BOXES_PER_IMAGE,
        ):
            require_box_count(file, box_count)
        spool.fetch_rows(
            f"""CREATE TABLE selected_images AS SELECT id, file, width, height FROM images
            WHERE {not boxed_only} OR EXISTS (SELECT 1 FROM annotations
                WHERE image_id = id AND x IS NOT NULL AND NOT is_crowd) ORDER BY rowid"""
        )
        spool.fetch_rows(
            """CREATE TABLE person_files AS SELECT DISTINCT file FROM images WHERE is_private
            OR id IN (SELECT image_id FROM annotations
                JOIN categories ON categories.id = category_id WHERE is_person)"""
        )
        ((image_count, person_count),) = spool.fetch_rows(
            "SELECT (SELECT count(*) FROM selected_images), (SELECT count(*) FROM person_files)"
        )
        return LabelFile(
            class_names=list(dict.fromkeys(name for name, _ in self._categories.values())),
            images=LazySequence(image_count, self._load_image),
            box_count=self._box_count,
            skipped_count=self._annotation_count - self._box_count,
            person_files=LazySequence(person_count, self._load_person_file),
            list_files=lambda: (file for (file,) in spool.iterate_rows("SELECT file FROM images")),
            scientific_names=dict(self._categories.values()),
        )

    def _load_image(self, index: int) -> LabeledImage:
        ((image_id, file, width, height),) = self._spool.fetch_rows(
            "SELECT * FROM selected_images WHERE rowid = ?", index + 1
        )
        rows = self._spool.fetch_rows(
            """SELECT category_id, is_crowd, x, y, width, height FROM annotations
            WHERE image_id = ? AND x IS NOT NULL ORDER BY rowid""",
            image_id,
        )
        boxes = [
            LabeledBox(self._categories[category_id][0], Box(*xywh), bool(is_crowd))
            for category_id, is_crowd, *xywh in rows
        ]
        return LabeledImage(file, width and (width, height), boxes)

    def _load_person_file(self, index: int) -> str:
        query = "SELECT file FROM person_files WHERE rowid = ?"
        return str(self._spool.fetch_rows(query, index + 1)[0][0])


def _parse_category_names(category: JsonObject) -> tuple[str, str]:
    """Return the label of `category` and its scientific name, which may be empty."""
    name = "" if category["name"] is None else normalize_label(str(category["name"]))
    if not make_name_key(name):
        raise ValueError(f"category {category['id']} has no name")
    # Datasets give further names under many keys: supercategory, species, common name and so on.
    other_names = (value for value in category.values() if isinstance(value, str))
    if not is_person(name) and any(map(is_person, other_names)):
        return name, HUMAN_SCIENTIFIC_NAME
    return name, normalize_name(str(category.get("scientific_name") or ""))


def _parse_bbox(bbox: Any, description: str) -> Box:
    if not isinstance(bbox, list) or len(bbox) != 4:
        raise ValueError(f"{description} is not four numbers ({bbox!r:.60})")
    box = require_positive_area(Box(*parse_finite_numbers(bbox, description)), description)
    if box.width <= 1 and box.height <= 1:
        raise ValueError(f"{description} is in fractions of the photo, not in pixels ({bbox})")
    return box
