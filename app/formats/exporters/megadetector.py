"""Exporter for MegaDetector's JSON format 1.6, which Timelapse imports."""

import json
from collections.abc import Container, Iterable, Sequence
from datetime import datetime
from pathlib import Path

from app.domain.records import ANIMAL, PERSON, Box, ImageResult, ResultBox
from app.formats.exporters.common import FileNameMapper
from detector.config.model import CATEGORIES

CATEGORY_IDS = {category: str(ordinal) for ordinal, category in enumerate(CATEGORIES, start=1)}


def write_megadetector(
    results: Iterable[ImageResult],
    species: Sequence[str],
    person_labels: Container[str],
    file_name_mapper: FileNameMapper,
    detector_name: str,
    threshold: float,
    output_path: Path,
) -> None:
    species_ids = {name: str(ordinal) for ordinal, name in enumerate(species, start=1)}
    info = {
        "format_version": "1.6",
        "detector": detector_name,
        "detection_completion_time": f"{datetime.now():%Y-%m-%d %H:%M:%S}",
        # Timelapse hides boxes below these thresholds. `results` are already filtered by score.
        "detector_metadata": {
            "megadetector_version": "unknown",
            "typical_detection_threshold": threshold,
            "conservative_detection_threshold": threshold,
        },
    }
    with output_path.open("w", encoding="ascii") as file:
        file.write(f'{{"info": {json.dumps(info)},\n"images": [')
        for index, result in enumerate(results):
            fields = _build_image_fields(result, species_ids, person_labels)
            entry = {"file": file_name_mapper(result), **fields}
            file.write(f"{',' if index else ''}\n{json.dumps(entry)}")
        file.write(
            f'],\n"detection_categories": {_serialize_categories(CATEGORY_IDS)}'
            f',\n"classification_categories": {_serialize_categories(species_ids)}}}\n'
        )


def _serialize_categories(ids_by_name: dict[str, str]) -> str:
    return json.dumps({category_id: name for name, category_id in ids_by_name.items()})


def _build_image_fields(
    result: ImageResult, species_ids: dict[str, str], person_labels: Container[str]
) -> dict[str, object]:
    # Not part of the format. A private image may have no person box above the threshold.
    privacy = {"may_hold_person": True} if result.may_hold_person else {}
    if result.failure is not None:
        return {"failure": result.failure, "detections": None, **privacy}
    # An answer without a box gets a whole-frame one, or Timelapse would file the image as empty.
    boxless_labels = {item.label for item in result.observations} - {
        box.label for box in result.boxes
    }
    frame = Box(0, 0, result.width or 1, result.height or 1)
    boxes = [
        *result.boxes,
        *(ResultBox(frame, label, 1.0, label, 1.0) for label in sorted(boxless_labels)),
    ]
    return {
        "detections": [
            _build_detection(result, box, species_ids, is_person=box.label in person_labels)
            for box in sorted(boxes, key=lambda result_box: -result_box.score)
        ],
        **privacy,
    }


def _build_detection(
    result: ImageResult, result_box: ResultBox, species_ids: dict[str, str], is_person: bool
) -> dict[str, object]:
    detection: dict[str, object] = {
        "category": CATEGORY_IDS.get(
            PERSON if is_person else result_box.label, CATEGORY_IDS[ANIMAL]
        ),
        "conf": float(result_box.score),
        "bbox": result.normalize_box(result_box.box),
    }
    if result_box.label not in CATEGORIES:
        species_id = species_ids.setdefault(result_box.label, str(len(species_ids) + 1))
        detection["classifications"] = [[species_id, result_box.species_score]]
    return detection
