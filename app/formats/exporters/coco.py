"""COCO exporter, with the additional image fields of COCO Camera Traps.

Images and annotations are streamed to disk, so that a survey need not fit in memory.
"""

import json
import shutil
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import IO

from app.domain.records import ImageResult, ResultBox
from app.ecology.analysis import ImageEventIndex
from app.formats.exporters.common import FileNameMapper


def write_coco(
    results: Iterable[ImageResult],
    scientific_names: Mapping[str, str],
    root_paths: Sequence[str],
    output_path: Path,
    event_index: ImageEventIndex,
) -> None:
    """Write `results`, whose scan roots are `root_paths`, to `output_path`.

    `scientific_names` maps labels to a scientific name or "". Its keys become the first
    categories, numbered from 1.
    """
    category_ids = {label: ordinal for ordinal, label in enumerate(scientific_names, start=1)}
    file_name_mapper = FileNameMapper(root_paths, allow_absolute=True)
    base_directory = file_name_mapper.base_directory
    failures = []
    with (
        output_path.open("w", encoding="ascii") as file,
        tempfile.TemporaryFile("w+", encoding="ascii", dir=output_path.parent) as annotation_file,
    ):
        info = {"description": "RareCam results", "folder": base_directory and str(base_directory)}
        file.write(f'{{"info": {json.dumps(info)},\n"licenses": [],\n"images": [')
        # Ids start at 1, because pycocotools treats an id of 0 as unmatched.
        image_id = annotation_id = 0
        for result in results:
            file_name = file_name_mapper(result)
            if result.failure is not None:
                # Listed under `images` without annotations, it would be interpreted as blank.
                failures.append({"file_name": file_name, "failure": result.failure})
                continue
            image_id += 1
            _write_array_item(file, image_id, _build_image_fields(result, file_name, event_index))
            for result_box in result.boxes:
                category_id = category_ids.setdefault(result_box.label, len(category_ids) + 1)
                annotation_id += 1
                _write_array_item(
                    annotation_file,
                    annotation_id,
                    _build_annotation_fields(result_box, image_id, category_id),
                )
        file.write('],\n"annotations": [')
        annotation_file.seek(0)
        shutil.copyfileobj(annotation_file, file)
        categories = [
            {
                "id": category_id,
                "name": label,
                "scientific_name": scientific_names.get(label) or None,
            }
            for label, category_id in category_ids.items()
        ]
        file.write(
            f'],\n"categories": {json.dumps(categories)},\n"failures": {json.dumps(failures)}}}\n'
        )


def _write_array_item(file: IO[str], item_id: int, fields: dict[str, object]) -> None:
    file.write(f"{',' if item_id > 1 else ''}\n{json.dumps({'id': item_id, **fields})}")


def _build_image_fields(
    result: ImageResult, file_name: str, event_index: ImageEventIndex
) -> dict[str, object]:
    # These cannot be annotations, for which pycocotools requires a box.
    observations = [
        {
            "label": observation.label or None,
            "present": observation.is_present,
            **vars(observation.details),
            "reviewed_at": observation.answered_at and observation.answered_at.isoformat(),
        }
        for observation in (*result.observations, *result.negative_observations)
    ]
    return {
        "file_name": file_name,
        "width": result.width,
        "height": result.height,
        "location": result.station,
        **({"datetime": str(result.timestamp)} if result.timestamp else {}),
        "seq_id": str(event_index.burst_ids.get(result.image_id) or f"undated-{result.image_id}"),
        "outside_dates": result.image_id in event_index.outside_dates_image_ids,
        "model": result.model_name,
        "marked_blank": result.is_confirmed_blank,
        "may_hold_person": result.may_hold_person,
        "sha256": result.sha256,
        **({"observations": observations} if observations else {}),
    }


def _build_annotation_fields(
    result_box: ResultBox, image_id: int, category_id: int
) -> dict[str, object]:
    bbox = [round(value, 1) for value in result_box.box.xywh]
    return {
        "image_id": image_id,
        "category_id": category_id,
        "bbox": bbox,
        "area": round(bbox[2] * bbox[3], 1),
        "iscrowd": 0,
        "score": result_box.score,
        "nearest_species": result_box.nearest_species,
        "species_score": result_box.species_score,
        "reviewed": result_box.is_confirmed,
    }
