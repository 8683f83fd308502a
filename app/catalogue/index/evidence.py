"""Reduces the boxes and observations of a snapshot to arrays with one element per burst.

Element `n - 1` describes the burst with id `n`.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from app.catalogue.index.snapshot import ResultSnapshot
from app.domain.filters import BoolArray, IntArray
from app.domain.review.relabeling import ANIMAL_CODE, BLANK_CODE, SPECIES_CODE_OFFSET, pack_keys


@dataclass(frozen=True, eq=False)
class BurstTable:
    snapshot: ResultSnapshot
    threshold: float | None = None  # overrides the score threshold of each box's model

    @cached_property
    def first_image_ids(self) -> IntArray:
        bursts = self.snapshot.bursts
        return bursts.image_ids[bursts.offsets[:-1]]

    @cached_property
    def last_image_ids(self) -> IntArray:
        bursts = self.snapshot.bursts
        return bursts.image_ids[bursts.offsets[1:] - 1]

    @cached_property
    def blank_mask(self) -> BoolArray:
        """The bursts in which no model found anything, whatever the user has said since."""
        boxes = self.snapshot.boxes
        min_scores = boxes["threshold"] if self.threshold is None else np.float32(self.threshold)
        return ~self._mask_boxes((boxes["score"] >= min_scores) & ~boxes["is_manual"])

    @cached_property
    def animal_rows(self) -> IntArray:
        """The rows of `snapshot.boxes` that may be an animal, including those below threshold."""
        boxes = self.snapshot.boxes
        return np.flatnonzero(
            (boxes["category"] == ANIMAL_CODE) & ~boxes["is_overridden"] & ~boxes["is_observation"]
        )

    def get_indices(self, image_ids: NDArray[Any]) -> IntArray:
        return self.snapshot.bursts.ids[image_ids] - 1

    def get_named_mask(self, label_code: int) -> BoolArray:
        return self._mask_boxes(
            self._visible_mask & (self.snapshot.boxes["label_code"] == label_code)
        )

    def get_confirmed_mask(self, label_code: int) -> BoolArray:
        boxes = self.snapshot.boxes
        return self._mask_boxes(boxes["is_confirmed"] & (boxes["label_code"] == label_code))

    def get_pending_mask(self, label_code: int) -> BoolArray:
        """Mask the bursts in which the user has neither confirmed nor excluded a species."""
        snapshot, observations = self.snapshot, self.snapshot.observations
        boxes = snapshot.boxes
        has_answer = self.mask_images(observations.image_ids[observations.present_mask])

        excluding_mask = ~observations.present_mask & np.isin(
            observations.label_codes, (label_code, BLANK_CODE)
        )
        excluded_mask = np.zeros(len(snapshot.bursts.ids), np.bool_)  # by image id
        link_ids = observations.link_image_ids[excluding_mask[observations.link_indices]]
        denied_ids = snapshot.denied_keys >> 16
        denied_ids = denied_ids[snapshot.denied_keys == pack_keys(denied_ids, label_code)]
        excluded_mask[self._keep_indexed(np.append(link_ids, denied_ids))] = True

        # Decisions on single boxes and frames settle a burst once they leave no animal open.
        rows = self._visible_animal_rows
        image_ids = boxes["image_id"][rows]
        is_settled = excluded_mask[image_ids] | (boxes["species_id"][rows] > 0)
        is_settled |= boxes["denied_species_id"][rows] == label_code - SPECIES_CODE_OFFSET
        reviewed_mask = excluded_mask | snapshot.images["has_negative_review"]
        reviewed_mask[boxes["image_id"][boxes["is_manual"]]] = True
        is_reviewed = np.where(
            self.blank_mask,
            ~self.mask_images(np.flatnonzero(~reviewed_mask)),
            self.mask_images(np.flatnonzero(reviewed_mask)),
        )
        is_open = self.mask_images(image_ids[~is_settled]) | ~is_reviewed
        return is_open & ~has_answer & ~self.get_confirmed_mask(label_code)

    def get_stored_probabilities(self, label_code: int) -> NDArray[np.float64] | None:
        """Return each burst's probability of a species, or None if no model in use knows it.

        Only the top species of a box is stored, so any other counts as 0.
        """
        boxes, output_codes = self.snapshot.boxes, self.snapshot.output_codes
        rows = self._predicted_rows
        output_models = self.snapshot.output_model_ids
        used_models = output_models[np.flatnonzero(np.bincount(boxes["output_id"][rows]))]
        if not np.isin(output_models[output_codes == label_code], used_models).any():
            return None
        rows = rows[(output_codes == label_code)[boxes["output_id"][rows]]]
        scores = boxes["species_score"][rows] * self.get_detection_weights(rows)
        return self.reduce_maximum(boxes["image_id"][rows], scores)

    def get_detection_weights(self, rows: IntArray) -> NDArray[np.float64]:
        """Return 1 for each visible box of `rows`, and less the further one is below threshold."""
        boxes = self.snapshot.boxes
        thresholds = boxes["threshold"][rows] if self.threshold is None else self.threshold
        ratios = boxes["score"][rows].astype(np.float64) / np.maximum(thresholds, 1e-6)
        return np.where(self._visible_mask[rows], 1, ratios.clip(0, 1) ** 2 / 2)

    def reduce_maximum(self, image_ids: NDArray[Any], values: NDArray[Any]) -> NDArray[np.float64]:
        """Return the highest of the non-negative `values` of `image_ids` in each burst, or 0."""
        maxima = np.zeros(self.snapshot.bursts.count + 1)
        np.maximum.at(maxima, self.snapshot.bursts.ids[image_ids], values.astype(np.float64))
        return maxima[1:]

    def mask_images(self, image_ids: NDArray[Any]) -> BoolArray:
        """Mask the bursts of `image_ids`, ignoring the images that are not part of the survey."""
        mask = np.zeros(self.snapshot.bursts.count + 1, np.bool_)
        mask[self.snapshot.bursts.ids[self._keep_indexed(image_ids)]] = True
        return mask[1:]

    def _keep_indexed(self, image_ids: NDArray[Any]) -> NDArray[Any]:
        return image_ids[image_ids < len(self.snapshot.bursts.ids)]

    def _mask_boxes(self, box_mask: BoolArray) -> BoolArray:
        return self.mask_images(self.snapshot.boxes["image_id"].take(np.flatnonzero(box_mask)))

    @cached_property
    def _visible_mask(self) -> BoolArray:
        return self.snapshot.get_visible_mask(self.threshold)

    @cached_property
    def _visible_animal_rows(self) -> IntArray:
        return self.animal_rows[self._visible_mask[self.animal_rows]]

    @cached_property
    def _predicted_rows(self) -> IntArray:
        return np.flatnonzero(self.snapshot.boxes["output_id"])
