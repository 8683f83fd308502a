"""Label codes, and the application of observations to `ResultBox` objects."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from sqlalchemy import select, true
from sqlalchemy.orm import Session

from app.catalogue.queries.common import fetch_integer_columns, is_in
from app.catalogue.tables.annotations import BoxAnnotation, NegativeLabel, Species
from app.domain.records import ANIMAL, ResultBox
from app.domain.review.relabeling import (
    SPECIES_CODE_OFFSET,
    BoxColumns,
    ObservationColumns,
    pack_keys,
    relabel_boxes,
)
from detector.config.model import CATEGORIES


def relabel_result_boxes(
    session: Session,
    columns: ObservationColumns,
    burst_boxes: list[ResultBox],
    boxes: list[ResultBox],
) -> list[ResultBox]:
    """Apply `columns` to `boxes`. `burst_boxes` are the visible boxes of the observed frames."""
    visible_count = len(burst_boxes)
    frame_ids = set(columns.link_image_ids.tolist())
    indices = [
        index
        for index, box in enumerate(boxes)
        if box.image_id in frame_ids and not box.is_overridden
    ]
    # The other boxes of the bursts decide the result, and `boxes` only receive it.
    burst_boxes = burst_boxes + [boxes[index] for index in indices]
    codes = get_label_codes(session)
    denied_codes = dict(
        session.execute(
            select(BoxAnnotation.id, BoxAnnotation.denied_species_id + SPECIES_CODE_OFFSET).where(
                is_in(BoxAnnotation.image_id, frame_ids), BoxAnnotation.denied_species_id > 0
            )
        ).all()
    )
    relabeling = relabel_boxes(
        columns,
        BoxColumns(
            image_ids=np.array([box.image_id for box in burst_boxes], np.int64),
            label_codes=np.array([codes[box.label] for box in burst_boxes], np.int64),
            scores=np.array([box.score for box in burst_boxes], np.float32),
            visible_mask=np.arange(len(burst_boxes)) < visible_count,
            fixed_mask=np.array(
                [box.is_confirmed and box.label != ANIMAL for box in burst_boxes], np.bool_
            ),
            denied_codes=np.array(
                [denied_codes.get(box.decision_id or 0, -1) for box in burst_boxes]
            ),
        ),
        np.array(list_denied_keys(session, frame_ids), np.int64),
    )
    labels = {code: label for label, code in codes.items()}
    boxes = list(boxes)
    for row, index in enumerate(indices, start=visible_count):
        box, label = boxes[index], labels[relabeling.label_codes[row]]
        if relabeling.inferred_mask[row]:
            species = None if label in CATEGORIES else label
            box = replace(box, nearest_species=species, species_score=1.0 if species else None)
        boxes[index] = replace(
            box,
            label=label,
            is_answered=bool(relabeling.answered_mask[row]),
            has_unverified_label=box.is_reviewed
            and label != ANIMAL
            and (box.has_unverified_label or label != box.label),
        )
    return boxes


def get_label_codes(session: Session) -> dict[str, int]:
    """Return the code of every label, with the species before the categories."""
    query = select(Species.name, Species.id + SPECIES_CODE_OFFSET).order_by(Species.id)
    return dict(session.execute(query).all()) | {
        category: code for code, category in enumerate(CATEGORIES)
    }


def list_denied_keys(session: Session, image_ids: Iterable[int] | None = None) -> list[int]:
    """Return the packed (image id, label code) of the species labels that single images lack."""
    query = select(NegativeLabel.image_id, NegativeLabel.species_id + SPECIES_CODE_OFFSET).where(
        NegativeLabel.species_id > 0,
        true() if image_ids is None else is_in(NegativeLabel.image_id, image_ids),
    )
    keys: list[int] = pack_keys(*fetch_integer_columns(session, query)).tolist()
    return keys
