"""The volunteers' labels of the karoo survey, and scores by burst."""

from collections import defaultdict
from datetime import datetime
from itertools import pairwise

import numpy as np

from detector.config.model import MAX_BURST_GAP_SECONDS
from tests.support.helpers import DATA_DIRECTORY, read_csv

KAROO_DIRECTORY = DATA_DIRECTORY / "karoo"
# Settings are chosen on the development species alone.
SPECIES_BY_SPLIT = {
    "development": ["kudu", "gemsbokoryx", "steenbok", "baboon", "duiker", "ostrich"],
    "test": [
        "eland",
        "hartebeestred",
        "jackalblackbacked",
        "zebramountain",
        "springbok",
        "bustardkori",
    ],
}
VISIT_GAP_SECONDS = 30 * 60


class Survey:
    """The bursts of `labels.csv`. Arrays are indexed by burst."""

    def __init__(self):
        frames = sorted(
            (
                row["file"].partition("/")[0],
                (datetime.fromisoformat(row["timestamp"]) - datetime.min).total_seconds(),
                row["file"],
                row["species"].split("|"),
            )
            for row in read_csv(KAROO_DIRECTORY / "labels.csv")
        )
        bursts = [[frames[0]]]
        for previous, frame in pairwise(frames):
            if frame[0] != previous[0] or frame[1] - previous[1] > MAX_BURST_GAP_SECONDS:
                bursts.append([])
            bursts[-1].append(frame)
        self.burst_count = len(bursts)
        self.cameras = np.array([burst[0][0] for burst in bursts])
        self.time_ranges = [(burst[0][1], burst[-1][1]) for burst in bursts]
        self.burst_indices = {}
        self.species_masks = defaultdict(lambda: np.zeros(len(bursts), bool))
        for index, burst in enumerate(bursts):
            for _, _, file_name, names in burst:
                self.burst_indices[file_name] = index
                for name in names:
                    self.species_masks[name][index] = True

    def mask_bursts(self, file_names):
        """Return a mask of the bursts that hold any of `file_names`."""
        mask = np.zeros(self.burst_count, bool)
        mask[[self.burst_indices[name] for name in file_names]] = True
        return mask

    def mask_named_bursts(self, rows, species):
        return self.mask_bursts(row["file"] for row in rows if row["label"] == species)

    def compute_burst_scores(self, rows, species):
        """Return each burst's highest `species_score` among the CSV `rows` nearest `species`."""
        scores = np.zeros(self.burst_count)
        for row in rows:
            if row["nearest_species"] == species and row["species_score"]:
                index = self.burst_indices[row["file"]]
                scores[index] = max(scores[index], float(row["species_score"]))
        return scores

    def count_unfound_visits(self, species, found_mask):
        """Count the independent visits of `species` that have no burst in `found_mask`."""
        indices = np.flatnonzero(self.species_masks[species])
        starts = [True] + [
            self.cameras[index] != self.cameras[previous]
            or self.time_ranges[index][0] - self.time_ranges[previous][1] > VISIT_GAP_SECONDS
            for previous, index in pairwise(indices)
        ]
        visit_ids = np.cumsum(starts)
        return len(set(visit_ids) - set(visit_ids[found_mask[indices]]))


def compute_average_precision(scores, gt_mask):
    """Return the average precision in percent. Tied bursts share the precision of the last."""
    at_least_mask = scores >= scores[gt_mask][:, None]
    return 100 * float(((at_least_mask & gt_mask).sum(1) / at_least_mask.sum(1)).mean())


def compute_label_metrics(named_mask, gt_mask):
    """Return precision and recall in percent. Naming nothing has a precision of 0."""
    hit_count = int((named_mask & gt_mask).sum())
    return {
        "precision": 100 * hit_count / max(int(named_mask.sum()), 1),
        "recall": 100 * hit_count / int(gt_mask.sum()),
    }
