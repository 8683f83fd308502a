"""A reader for Caltech Camera Traps frames and their MegaDetector boxes."""

import json
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor
from torchvision.ops import box_convert
from torchvision.transforms.v2.functional import pil_to_tensor

from detector.config.model import ANIMAL, PERSON, VEHICLE
from detector.data.voc import open_voc_image
from detector.errors import DetectorError
from detector.structures import Targets

RESULTS_FILENAME = "image_recognition_file.json"
CATEGORY_BY_MEGADETECTOR_ID = {"1": ANIMAL, "2": PERSON, "3": VEHICLE}
# A box from the first score up is a target. One between the two scores is ignored.
MIN_TARGET_SCORE, MIN_IGNORED_SCORE = 0.5, 0.1
# Divides the sides of a frame, which gives about the resolution at which a scan decodes it.
REDUCTION_FACTOR = 2
# Cow (here mostly horses), dog, human and other. The results omit many people beside these.
ACCOMPANIED_CLASS_IDS = {"12", "15", "18", "20"}


@dataclass(frozen=True)
class CaltechFrame:
    path: Path
    boxes: Tensor  # (G, 4) corners as fractions of the frame's size
    scores: Tensor  # (G,)
    categories: Tensor  # (G,) indices into `CATEGORIES`
    may_omit_people: bool

    def has_category(self, category: int) -> bool:
        return bool(((self.categories == category) & (self.scores >= MIN_TARGET_SCORE)).any())

    def load_view(self) -> tuple[Tensor, Targets]:
        """Return the uint8 image (3, H, W) and its targets."""
        image = open_voc_image(self.path).reduce(REDUCTION_FACTOR)
        boxes = self.boxes * torch.tensor(image.size * 2)
        is_target = self.scores >= MIN_TARGET_SCORE
        ignored_boxes = boxes[~is_target & (self.scores >= MIN_IGNORED_SCORE)]
        if self.may_omit_people:
            ignored_boxes = torch.tensor([[0.0, 0.0, *image.size]])
        return pil_to_tensor(image), Targets(
            boxes=boxes[is_target],
            categories=self.categories[is_target],
            classes=self.categories[is_target],
            ignored_boxes=ignored_boxes,
        )


def read_caltech(directory: Path) -> list[CaltechFrame]:
    """Read the frames that `RESULTS_FILENAME` in `directory` lists."""
    path = directory / RESULTS_FILENAME
    try:
        entries = json.loads(path.read_bytes())["images"]
    except (OSError, ValueError, KeyError) as error:
        raise DetectorError(f"Cannot read {path}. Choose the Caltech frames' folder.") from error
    frames = []
    for entry in entries:
        detections = entry["detections"]
        boxes = torch.tensor([detection["bbox"] for detection in detections]).view(-1, 4)
        # A species classifier has overwritten some results. The `prev_` keys are the detector's.
        scores = [detection.get("prev_conf", detection["conf"]) for detection in detections]
        categories = [
            CATEGORY_BY_MEGADETECTOR_ID[detection.get("prev_category", detection["category"])]
            for detection in detections
        ]
        frames.append(
            CaltechFrame(
                directory / entry["file"],
                box_convert(boxes.float(), "xywh", "xyxy"),
                torch.tensor(scores).float(),
                torch.tensor(categories).long(),
                any(detection["category"] in ACCOMPANIED_CLASS_IDS for detection in detections),
            )
        )
    return frames
