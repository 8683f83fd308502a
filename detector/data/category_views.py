"""The training views of the category classifier, from VOC and from real camera-trap frames."""

import random
from dataclasses import replace
from itertools import chain, zip_longest

import torch
from torch import Tensor
from torchvision.ops import clip_boxes_to_image
from torchvision.transforms.v2.functional import jpeg, pil_to_tensor, resize

from detector.config.model import ANIMAL, PERSON
from detector.data.augmentations import augment_as_camera_trap
from detector.data.caltech import CaltechFrame
from detector.data.voc import CLASS_CATEGORIES, VocImage, open_voc_image
from detector.data.voc_dataset import VocDataset
from detector.layers.boxes import compute_side_lengths, rescale_boxes
from detector.structures import Targets

SEED = 0
# Gives base-training views about the size of a VOC photo.
GRID_STRIDE = 20
SOURCE_COUNT = 3
# The range of a distant object's longer side, in pixels.
DISTANT_OBJECT_SIZES = (12, 48)


class CategoryViews:
    """An unbounded sequence of views that cycles through three sources.

    They are base-training views, which are mostly of animals, whole VOC photos of people, and
    Caltech frames.
    """

    def __init__(self, voc_images: list[VocImage], frames: list[CaltechFrame]) -> None:
        rng = random.Random(SEED)
        self._dataset = VocDataset(voc_images, SEED, GRID_STRIDE)
        self._photos = [image for image in self._dataset.images if image.has_any_class(("person",))]
        rng.shuffle(self._photos)
        # Most frames show a vehicle and few show a person, so the groups are interleaved.
        groups: tuple[list[CaltechFrame], ...] = [], [], []
        for frame in rng.sample(frames, len(frames)):
            groups[
                0 if frame.has_category(PERSON) else 1 if frame.has_category(ANIMAL) else 2
            ].append(frame)
        people, animals, others = groups
        rows = zip_longest(people, animals[::3], animals[1::3], animals[2::3], others)
        self._frames = [frame for frame in chain(*rows) if frame is not None]

    def generate_view(self, index: int) -> tuple[Tensor, Targets]:
        """Return the uint8 image (3, H, W) and the targets of view `index`."""
        source_index, source = divmod(index, SOURCE_COUNT)
        if source == 0:
            return self._dataset.generate_view(source_index)
        if source == 1:
            photo = self._photos[source_index % len(self._photos)]
            return _augment_photo(photo, random.Random(f"{SEED}/{index}"))
        return self._frames[source_index % len(self._frames)].load_view()

    def generate_distant_view(self, index: int) -> tuple[Tensor, Targets, Tensor]:
        """Return view `index`, downscaled until one object looks distant, and boxes (N, 4) in it.

        The boxes are a loose one around that object and, in every second view, a random one of
        equal size. Without these views, a classifier takes any small, blurred crop for background.
        """
        image, targets = self.generate_view(index)
        if not len(targets.boxes):
            return image, targets, targets.boxes
        rng = random.Random(f"{SEED}/distant/{index}")
        box_index = rng.choice(
            (targets.categories == ANIMAL).nonzero()[:, 0].tolist() or range(len(targets.boxes))
        )
        length = float(compute_side_lengths(targets.boxes)[box_index].max())
        scale = min(rng.uniform(*DISTANT_OBJECT_SIZES) / length, 1)
        height, width = (round(side * scale) for side in image.shape[1:])
        targets = replace(
            targets,
            boxes=rescale_boxes(targets.boxes, image.shape, (height, width)),
            ignored_boxes=rescale_boxes(targets.ignored_boxes, image.shape, (height, width)),
        )
        box = targets.boxes[box_index]
        margins = torch.tensor([sign * rng.uniform(-0.05, 0.3) for sign in (-1, -1, 1, 1)])
        boxes = [box + margins * (box[2:] - box[:2]).repeat(2)]
        if index % 2:
            box_width, box_height = (box[2:] - box[:2]).tolist()
            left, top = rng.uniform(0, width - box_width), rng.uniform(0, height - box_height)
            boxes.append(torch.tensor([left, top, left + box_width, top + box_height]))
        return (
            jpeg(resize(image, [height, width]), rng.randint(60, 95)),
            targets,
            clip_boxes_to_image(torch.stack(boxes), (height, width)),
        )


def _augment_photo(photo: VocImage, rng: random.Random) -> tuple[Tensor, Targets]:
    image = open_voc_image(photo.path)
    if rng.random() < 0.5:
        image = augment_as_camera_trap(image, rng)
    return pil_to_tensor(image), Targets(
        boxes=photo.boxes[~photo.difficult],
        categories=CLASS_CATEGORIES[photo.classes[~photo.difficult]],
        classes=photo.classes[~photo.difficult],
        ignored_boxes=photo.boxes[photo.difficult],
    )
