"""Loading the stored embeddings of bursts, and grouping each burst's boxes by animal.

Shapes: N boxes with embeddings of size D, C of which have a crop embedding of size E, in M groups.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from app.catalogue.database import Session
from app.catalogue.queries.crops import load_crop_embeddings
from app.catalogue.queries.detections import load_embeddings
from app.domain.filters import IntArray
from app.workflows.models.burst_boxes import BurstBoxes
from app.workflows.project.lifecycle import Project
from detector import BoxGroups, FewShotModel, group_boxes, select_key_boxes
from detector.config.model import CROP_EMBEDDER, CROP_EMBEDDING_SIZE


@dataclass(frozen=True)
class EmbeddedBursts:
    boxes: BurstBoxes
    embeddings: Tensor  # (N, D)
    crop_rows: IntArray  # (C,)
    crop_embeddings: Tensor  # (C, E)

    def select_key_rows(self, rows: IntArray | slice = slice(None)) -> IntArray:
        """Return those `rows`, which must be whole bursts, that should have a crop embedding."""
        key_indices = select_key_boxes(
            torch.from_numpy(self.boxes["burst_id"][rows]),
            torch.from_numpy(self.boxes["score"][rows]),
            self.embeddings[rows],
        )
        return np.sort(np.arange(len(self.boxes))[rows][key_indices.numpy()])

    def compute_groups(self) -> BoxGroups:
        crop_mask = self._mask_current_crops()
        return group_boxes(
            torch.from_numpy(self.boxes["burst_id"]),
            torch.from_numpy(self.boxes["score"]),
            self.embeddings,
            torch.from_numpy(self.crop_rows[crop_mask]),
            self.crop_embeddings
            if crop_mask.all()
            else self.crop_embeddings[torch.from_numpy(crop_mask)],
        )

    def _mask_current_crops(self) -> np.ndarray[tuple[int], np.dtype[np.bool_]]:
        """Mask (C,) the crops to use: a burst's key boxes if all have one, or else all it has.

        A burst has other crops if it grew, or was merged with another, after they were embedded.
        """
        burst_ids = self.boxes["burst_id"]
        crop_burst_ids = burst_ids[self.crop_rows]
        unique_ids, counts = np.unique(crop_burst_ids, return_counts=True)
        rows = np.flatnonzero(np.isin(burst_ids, unique_ids[counts > 1]))
        key_rows = self.select_key_rows(rows) if len(rows) else rows
        incomplete_ids = burst_ids[np.setdiff1d(key_rows, self.crop_rows)]
        complete_ids = np.setdiff1d(burst_ids[key_rows], incomplete_ids)
        return np.isin(self.crop_rows, key_rows) | ~np.isin(crop_burst_ids, complete_ids)


def load_embedded_bursts(
    session: Session, boxes: BurstBoxes, model: FewShotModel
) -> EmbeddedBursts:
    """Load the embeddings of `boxes`, omitting those that are not from `model`'s embedder."""
    detection_ids, array = load_embeddings(
        session, boxes["detection_id"].tolist(), model.config.embedder
    )
    array = array.reshape(-1, model.embedding_size)
    boxes = boxes.select_rows(np.isin(boxes["detection_id"], detection_ids))
    indices = np.searchsorted(detection_ids, boxes["detection_id"])
    # Equal scores are ordered by content, so that the order of a scan decides nothing.
    content_keys = np.ascontiguousarray(array[:, :4]).view(np.int64)[indices, 0]
    order = np.lexsort([content_keys, -boxes["score"], boxes["burst_id"]])
    boxes = boxes.select_rows(order)
    crop_ids, crops = load_crop_embeddings(session, detection_ids, CROP_EMBEDDER)
    crop_rows = np.flatnonzero(np.isin(boxes["detection_id"], crop_ids))
    crop_indices = np.searchsorted(crop_ids, boxes["detection_id"][crop_rows])
    return EmbeddedBursts(
        boxes,
        torch.from_numpy(array.take(indices[order], axis=0)),
        crop_rows,
        torch.from_numpy(crops.reshape(-1, CROP_EMBEDDING_SIZE).take(crop_indices, axis=0)),
    )


def load_descriptors(
    project: Project, boxes: BurstBoxes, model: FewShotModel
) -> tuple[IntArray, Tensor]:
    """Return the burst id (M,) and the descriptor (M, D + E) of each group of `boxes`."""
    burst_ids = [np.zeros(0, np.int64)]
    descriptors = [torch.zeros(0, model.embedding_size + CROP_EMBEDDING_SIZE, dtype=torch.float16)]
    for batch in boxes.iterate_batches():
        bursts = project.run_query(load_embedded_bursts, batch, model)
        if len(bursts.boxes):
            groups = bursts.compute_groups()
            burst_ids.append(bursts.boxes["burst_id"][groups.key_indices.numpy()])
            descriptors.append(groups.descriptors)
    return np.concatenate(burst_ids), torch.cat(descriptors)
