"""The rule by which the observations of a burst change the labels of its boxes.

The index and the SQL queries both call it, on label codes. An observation of a label:

- changes nothing but unnamed animals, if a box of the burst already has that label;
- otherwise also corrects the label of the burst's best animal box, on every box that has it.

Any other label stays, since it may be a second species.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.domain.filters import BoolArray, IntArray
from app.domain.records import ANIMAL
from detector.config.model import CATEGORIES

# A category's label code is its index in `CATEGORIES`; a species' is its id plus this offset.
SPECIES_CODE_OFFSET = len(CATEGORIES) - 1
ANIMAL_CODE = CATEGORIES.index(ANIMAL)
BLANK_CODE = 2**15 - 1
_CODE_BITS = 16
# Added to a score in [0, 1], to choose the box that an observation corrects.
_ANSWERED_FRAME_PRIORITY = 2
_DENIED_LABEL_PRIORITY = 4


@dataclass(frozen=True)
class ObservationColumns:
    """N observations, oldest first, and their L links to the frames that they cover."""

    image_ids: IntArray  # (N,) the frame on which the answer was given
    label_codes: IntArray  # (N,) `BLANK_CODE` for a blank
    present_mask: BoolArray  # (N,) False for a blank and for `not LABEL`
    counted_mask: BoolArray  # (N,) whether the answer states a count
    model_probabilities: NDArray[np.float64]  # (N,) before the answer; 1 if unknown
    link_indices: IntArray  # (L,) ascending indices into the arrays above
    link_image_ids: IntArray  # (L,)

    def get_link_keys(self, observation_mask: BoolArray) -> IntArray:
        """Return the packed (frame, label) of each link of `observation_mask` (N,)."""
        keys = pack_keys(self.link_image_ids, self.label_codes[self.link_indices])
        return keys[observation_mask[self.link_indices]]


class BoxColumns(NamedTuple):
    """B boxes, which must include all that are not overridden on the observations' frames."""

    image_ids: NDArray[Any]
    label_codes: NDArray[Any]
    scores: NDArray[Any]
    visible_mask: BoolArray  # the score reaches its model's threshold
    fixed_mask: BoolArray  # the user gave the box a label other than `animal`
    denied_codes: NDArray[Any]  # the label that the user rejected for the box, or -1


class Relabeling(NamedTuple):
    label_codes: IntArray  # (B,)
    answered_mask: BoolArray  # (B,) the new label is that of an observation
    inferred_mask: BoolArray  # (B,) the box has that label only because of the observation
    counted_mask: BoolArray  # (B,) that observation states a count


def pack_keys(ids: NDArray[Any], label_codes: NDArray[Any] | int) -> IntArray:
    return ids.astype(np.int64) << _CODE_BITS | label_codes


def relabel_boxes(
    observations: ObservationColumns, boxes: BoxColumns, denied_keys: IntArray
) -> Relabeling:
    """Apply `observations` to `boxes`. `denied_keys` packs the negative labels of single frames."""
    denied_keys = np.append(denied_keys, observations.get_link_keys(~observations.present_mask))
    denied_mask = np.isin(pack_keys(boxes.image_ids, boxes.label_codes), denied_keys)
    denied_mask &= ~boxes.fixed_mask
    codes = np.where(denied_mask, ANIMAL_CODE, boxes.label_codes).astype(np.int64)
    keys = pack_keys(boxes.image_ids, codes)
    named_mask = observations.present_mask & (observations.label_codes != ANIMAL_CODE)
    present_keys = observations.get_link_keys(named_mask)

    correctable_mask = (codes == ANIMAL_CODE) | (codes > SPECIES_CODE_OFFSET)
    correctable_mask &= ~boxes.fixed_mask & ~np.isin(keys, present_keys)
    found_links = np.isin(present_keys, keys[boxes.visible_mask])
    missing_mask = named_mask.copy()
    missing_mask[observations.link_indices[named_mask[observations.link_indices]][found_links]] = 0
    rows = np.flatnonzero(correctable_mask & boxes.visible_mask)
    corrections = _find_corrections(
        observations,
        missing_mask,
        boxes.image_ids[rows],
        codes[rows],
        boxes.scores[rows] + _DENIED_LABEL_PRIORITY * denied_mask[rows],
    )
    source_keys, target_codes = np.hstack([corrections, _name_unnamed_animals(observations)])
    indices = _find_first_indices(source_keys, keys)
    new_codes = np.append(target_codes, ANIMAL_CODE)[indices]
    inferred_mask = correctable_mask & (indices >= 0) & (new_codes != boxes.denied_codes)
    inferred_mask &= ~np.isin(pack_keys(boxes.image_ids, new_codes), denied_keys)
    codes = np.where(inferred_mask, new_codes, codes)
    keys = pack_keys(boxes.image_ids, codes)
    return Relabeling(
        codes,
        answered_mask=np.isin(keys, observations.get_link_keys(observations.present_mask)),
        inferred_mask=inferred_mask,
        counted_mask=np.isin(keys, observations.get_link_keys(observations.counted_mask)),
    )


def _find_corrections(
    observations: ObservationColumns,
    missing_mask: BoolArray,
    image_ids: NDArray[Any],
    codes: IntArray,
    priorities: NDArray[Any],
) -> IntArray:
    """Return (2, C) the packed (frame, label) that `missing_mask` (N,) corrects, and its new code.

    `image_ids`, `codes` and `priorities` describe the boxes that may be corrected.
    """
    order = np.argsort(-priorities, kind="stable")
    link_mask = missing_mask[observations.link_indices]
    indices, frames = observations.link_indices[link_mask], observations.link_image_ids[link_mask]
    best_rows = _find_first_indices(image_ids[order], frames)
    has_box = best_rows >= 0
    box_indices, box_rows = indices[has_box], order[best_rows[has_box]]
    is_answered_frame = frames[has_box] == observations.image_ids[box_indices]
    link_order = np.argsort(
        -(priorities[box_rows] + _ANSWERED_FRAME_PRIORITY * is_answered_frame), kind="stable"
    )
    best_links = _find_first_indices(box_indices[link_order], indices)
    links = np.flatnonzero(best_links >= 0)
    corrections = np.stack(
        [
            pack_keys(frames[links], codes[box_rows[link_order[best_links[links]]]]),
            observations.label_codes[indices[links]],
        ]
    )
    # Where a species and a person both lack a box, an animal box is taken to show the species.
    return corrections[:, np.argsort(corrections[1] <= SPECIES_CODE_OFFSET, kind="stable")]


def _name_unnamed_animals(observations: ObservationColumns) -> IntArray:
    """Return (2, C) the packed (frame, `animal`) of frames with one species, and its code."""
    species_mask = observations.present_mask & (observations.label_codes > SPECIES_CODE_OFFSET)
    frames, codes = np.divmod(np.unique(observations.get_link_keys(species_mask)), 1 << _CODE_BITS)
    _, first_indices, species_counts = np.unique(frames, return_index=True, return_counts=True)
    indices = first_indices[species_counts == 1]
    return np.stack([pack_keys(frames[indices], ANIMAL_CODE), codes[indices]])


def _find_first_indices(values: NDArray[Any], queries: NDArray[Any]) -> IntArray:
    """Return the index of the first element of `values` that equals each query, or -1."""
    unique_values, first_indices = np.unique(values, return_index=True)
    positions = np.searchsorted(unique_values, queries)
    is_found = np.append(unique_values, -1)[positions] == queries
    return np.where(is_found, np.append(first_indices, -1)[positions], -1)
