"""Pascal VOC2007: its classes, its few-shot splits, and a reader for its annotations.

Shapes: an image has G objects.
"""

from dataclasses import dataclass, replace
from pathlib import Path
from xml.etree import ElementTree

import torch
from PIL import Image
from torch import Tensor

from detector.config.model import ANIMAL, BACKGROUND, PERSON, VEHICLE
from detector.errors import DetectorError

CATEGORY_BY_CLASS = {
    **dict.fromkeys(["bird", "cat", "cow", "dog", "horse", "sheep"], ANIMAL),
    "person": PERSON,
    **dict.fromkeys(["aeroplane", "bicycle", "boat", "bus", "car", "motorbike", "train"], VEHICLE),
}
# Household objects are background for a camera trap.
BACKGROUND_CLASSES = ("bottle", "chair", "diningtable", "pottedplant", "sofa", "tvmonitor")
CLASSES = [*CATEGORY_BY_CLASS, *BACKGROUND_CLASSES]
CLASS_CATEGORIES = torch.tensor([CATEGORY_BY_CLASS.get(name, BACKGROUND) for name in CLASSES])
# The classes that each split of the few-shot benchmark excludes from base training.
NOVEL_CLASSES = {
    1: ("bird", "bus", "cow", "motorbike", "sofa"),
    2: ("aeroplane", "bottle", "cow", "horse", "sofa"),
    3: ("boat", "cat", "motorbike", "sheep", "sofa"),
}
RURAL_CLASSES = ("bird", "cow", "horse", "sheep")


@dataclass(frozen=True)
class VocImage:
    path: Path
    boxes: Tensor  # (G, 4) zero-based corners in pixels
    classes: Tensor  # (G,) indices into `CLASSES`
    difficult: Tensor  # (G,)
    truncated: Tensor  # (G,)
    instance_mask_path: Path | None  # only some images have an instance segmentation
    instance_ids: Tensor  # (G,) each object's pixel value in the instance mask

    def drop_background_objects(self) -> VocImage:
        keep_mask = CLASS_CATEGORIES[self.classes] != BACKGROUND
        return replace(
            self,
            boxes=self.boxes[keep_mask],
            classes=self.classes[keep_mask],
            difficult=self.difficult[keep_mask],
            truncated=self.truncated[keep_mask],
            instance_ids=self.instance_ids[keep_mask],
        )

    def has_any_class(self, class_names: tuple[str, ...]) -> bool:
        return any(CLASSES[class_index] in class_names for class_index in self.classes.tolist())

    @property
    def is_rural(self) -> bool:
        return self.has_any_class(RURAL_CLASSES)

    @property
    def animal_boxes(self) -> Tensor:
        return self.boxes[(CLASS_CATEGORIES[self.classes] == ANIMAL) & ~self.difficult]


def read_voc(directory: Path, subset: str) -> list[VocImage]:
    """Read the annotations of `subset`, such as "trainval".

    `directory` is VOC2007, VOCdevkit or the parent of VOCdevkit.
    """
    index_path = Path("ImageSets", "Main", f"{subset}.txt")
    for root in (directory, directory / "VOC2007", directory / "VOCdevkit" / "VOC2007"):
        if (root / index_path).is_file():
            return [
                _read_annotation(root, image_id)
                for image_id in (root / index_path).read_text().split()
            ]
    raise DetectorError(
        f"Cannot find {index_path.as_posix()} in {directory}. Choose the unpacked VOC2007 folder."
    )


def _read_annotation(root: Path, image_id: str) -> VocImage:
    path = root / "Annotations" / f"{image_id}.xml"
    try:
        objects_by_id = {
            instance_id: element
            for instance_id, element in enumerate(ElementTree.parse(path).findall("object"), 1)
            if element.findtext("name") in CLASSES
        }
        elements = objects_by_id.values()
        corners = [
            [
                float(element.findtext(f"bndbox/{edge}", ""))
                for edge in ("xmin", "ymin", "xmax", "ymax")
            ]
            for element in elements
        ]
    except (OSError, ValueError, ElementTree.ParseError) as error:
        raise DetectorError(f"Cannot read the annotation {path}. Unpack VOC2007 again.") from error
    mask_path = root / "SegmentationObject" / f"{image_id}.png"
    return VocImage(
        path=root / "JPEGImages" / f"{image_id}.jpg",
        # VOC's coordinates are one-based and inclusive.
        boxes=torch.tensor(corners).view(-1, 4) - torch.tensor([1.0, 1.0, 0.0, 0.0]),
        classes=torch.tensor(
            [CLASSES.index(element.findtext("name", "")) for element in elements]
        ).long(),
        difficult=torch.tensor(
            [element.findtext("difficult") == "1" for element in elements]
        ).bool(),
        truncated=torch.tensor(
            [element.findtext("truncated") == "1" for element in elements]
        ).bool(),
        instance_mask_path=mask_path if mask_path.is_file() else None,
        instance_ids=torch.tensor(list(objects_by_id)).long(),
    )


def open_voc_image(path: Path, mode: str = "RGB") -> Image.Image:
    try:
        with Image.open(path) as image:
            return image.convert(mode)
    except OSError as error:
        raise DetectorError(f"Cannot read the image {path}. Unpack VOC2007 again.") from error
