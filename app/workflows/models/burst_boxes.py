"""The animal detections of a survey by burst, and which bursts a stage has already processed.

This reads only the columnar index, and does not import torch.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from app.catalogue.index.chunks import Columns
from app.catalogue.index.snapshot import ResultSnapshot
from app.domain.filters import BoolArray, IntArray
from app.domain.review.relabeling import ANIMAL_CODE
from app.ecology.completeness import compute_sample_keys
from detector.utils.atomic_io import write_atomically

# The boxes whose embeddings one worker holds at a time: 50 MB as float32.
BATCH_BOX_COUNT = 16_000
_FIELDS = (
    "image_id", "detection_id", "score", "threshold", "output_id", "species_score", "is_accepted",
)  # fmt: skip


@dataclass(frozen=True, eq=False)
class BurstBoxes:
    """N embedded animal detections, sorted by burst, and the B bursts that they belong to.

    Overridden detections are included, so that a review does not change how a burst is grouped.
    """

    columns: Columns  # (N,) `burst_id`, and the `_FIELDS` of the index

    @classmethod
    def from_snapshot(
        cls, snapshot: ResultSnapshot, burst_ids: IntArray | None = None
    ) -> BurstBoxes:
        """Return the detections of `burst_ids`, by default of the whole survey."""
        boxes, bursts = snapshot.boxes, snapshot.bursts
        burst_mask = np.zeros(bursts.count + 1, np.bool_)
        burst_mask[slice(1, None) if burst_ids is None else burst_ids] = True
        rows = np.flatnonzero(mask_classifiable_boxes(boxes))
        rows = rows[burst_mask[bursts.ids][boxes["image_id"][rows]]]
        box_burst_ids = bursts.ids[boxes["image_id"][rows]]
        order = np.argsort(box_burst_ids, kind="stable")
        return cls.from_rows(boxes, rows[order], box_burst_ids[order])

    @classmethod
    def from_rows(cls, boxes: Columns, rows: IntArray, burst_ids: IntArray) -> BurstBoxes:
        """Return the `rows` of the index columns `boxes`, whose `burst_ids` must be ascending."""
        return cls({name: boxes[name][rows] for name in _FIELDS} | {"burst_id": burst_ids})

    def __len__(self) -> int:
        return len(self.columns["burst_id"])

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self.columns[name]

    @cached_property
    def offsets(self) -> IntArray:
        """(B,) the first row of each burst."""
        return np.flatnonzero(np.diff(self["burst_id"], prepend=-1))

    @property
    def burst_ids(self) -> IntArray:
        return self["burst_id"][self.offsets]

    def select_rows(self, rows: IntArray | BoolArray | slice) -> BurstBoxes:
        return BurstBoxes({name: column[rows] for name, column in self.columns.items()})

    def select_bursts(self, burst_mask: BoolArray) -> BurstBoxes:
        """Return the boxes of the bursts in `burst_mask` (B,)."""
        return self.select_rows(np.repeat(burst_mask, np.diff(self.offsets, append=len(self))))

    def mask_bursts(self, box_mask: BoolArray) -> BoolArray:
        """Mask (B,) the bursts that have a box in `box_mask` (N,)."""
        return np.logical_or.reduceat(box_mask, self.offsets)

    def iterate_batches(self) -> Iterator[BurstBoxes]:
        """Yield runs of whole bursts, of about `BATCH_BOX_COUNT` boxes each."""
        starts = self.offsets[np.diff(self.offsets // BATCH_BOX_COUNT, prepend=-1) > 0].tolist()
        for start, stop in zip(starts, [*starts[1:], len(self)], strict=False):
            yield self.select_rows(slice(start, stop))

    def compute_signatures(self, *columns: NDArray[Any]) -> IntArray:
        """Return a hash (B,) of the integer `columns` (N,) of each burst, in any row order."""
        hashes = np.zeros(len(self), np.int64)
        for column in columns:
            hashes = (compute_sample_keys(hashes + column) * 2**52).astype(np.int64)
        return np.add.reduceat(hashes, self.offsets)


def mask_classifiable_boxes(boxes: Columns) -> BoolArray:
    """Mask the rows of the index columns `boxes` that are embedded animal detections."""
    mask: BoolArray = boxes["has_embedding"] & ~boxes["is_manual"]
    return mask & (boxes["category"] == ANIMAL_CODE)


@dataclass(frozen=True)
class SignatureCache:
    """The signatures of the bursts that a stage has finished, with the settings named by `key`.

    A signature covers the stage's inputs and its stored results. A deleted or outdated file
    therefore only causes work to be repeated.
    """

    path: Path
    key: str

    def mask_finished(self, signatures: IntArray) -> BoolArray:
        with suppress(OSError, ValueError):
            key, _, data = self.path.read_bytes().partition(b"\n")
            if key == self.key.encode():
                return np.isin(signatures, np.frombuffer(data, "<i8"))
        return np.zeros(len(signatures), np.bool_)

    def save_finished(self, signatures: IntArray) -> None:
        self.path.parent.mkdir(exist_ok=True)
        with write_atomically(self.path) as temporary_path:
            temporary_path.write_bytes(
                f"{self.key}\n".encode() + signatures.astype("<i8").tobytes()
            )
