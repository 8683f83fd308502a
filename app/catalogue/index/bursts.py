"""Groups images into bursts: one deployment's frames up to `MAX_BURST_GAP_SECONDS` apart."""

from dataclasses import dataclass

import numpy as np

from app.catalogue.index.chunks import Columns
from app.domain.filters import UNDATED, IntArray
from detector.config.model import MAX_BURST_GAP_SECONDS

# A sort key packs a deployment id above a timestamp, with room for negative times.
_TIME_BITS = 40


@dataclass(frozen=True)
class Bursts:
    """The bursts of one snapshot. Their ids start at 1, and may differ in the next snapshot.

    Dated bursts come first, by deployment and time. Each undated image is a burst of its own.
    """

    ids: IntArray  # by image id; 0 for an id that is not part of the survey
    image_ids: IntArray  # every image of the survey, by burst and time
    offsets: IntArray  # (count + 1,) burst `n` is `image_ids[offsets[n - 1] : offsets[n]]`

    @property
    def count(self) -> int:
        return len(self.offsets) - 1

    def get_image_ids(self, burst_id: int) -> IntArray:
        return self.image_ids[self.offsets[burst_id - 1] : self.offsets[burst_id]]


def group_bursts(images: Columns) -> Bursts:
    """Group `images`, the columns of `ResultSnapshot.images`."""
    scanned_mask = images["location_id"] > 0
    dated_mask = scanned_mask & (images["timestamp"] != UNDATED)
    dated_ids = np.flatnonzero(dated_mask)
    sort_keys = images["deployment_id"][dated_ids].astype(np.int64) << _TIME_BITS
    sort_keys += images["timestamp"][dated_ids]
    order = np.argsort(sort_keys, kind="stable")
    image_ids = np.concatenate([dated_ids[order], np.flatnonzero(scanned_mask & ~dated_mask)])
    start_mask = np.ones(len(image_ids), np.bool_)
    start_mask[1 : len(order)] = np.diff(sort_keys[order]) > MAX_BURST_GAP_SECONDS
    burst_ids = np.zeros(len(scanned_mask), np.int64)
    burst_ids[image_ids] = np.cumsum(start_mask)
    return Bursts(burst_ids, image_ids, np.append(np.flatnonzero(start_mask), len(image_ids)))
