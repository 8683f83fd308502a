"""Base-training views generated from VOC: crops, close-ups, mosaics, backgrounds and copy-paste.

Camera-trap animals are often tiny or truncated, and most camera-trap images are empty. VOC has few
such images, so the views synthesize them.
"""

import random
from itertools import pairwise, product

import torch
from PIL import Image, ImageOps
from torch import Tensor
from torchvision.ops import box_area, clip_boxes_to_image
from torchvision.transforms.v2.functional import pil_to_tensor

from detector.config.model import ANIMAL
from detector.data.augmentations import (
    ViewAnnotations,
    augment_as_camera_trap,
    paste_animals,
    read_cutouts,
)
from detector.data.voc import CLASS_CATEGORIES, CLASSES, NOVEL_CLASSES, VocImage, open_voc_image
from detector.layers.boxes import compute_ioa, compute_side_lengths, flip_boxes
from detector.structures import Targets

# Left, top, right, bottom: a window in a source image, and a tile in a view.
type Window = tuple[float, float, float, float]
type Tile = tuple[int, int, int, int]

# Rows and columns, in units of the grid stride. Views cycle through this list, so every range of
# indices has the same distribution of sizes.
GRID_SIZES = [(18, 24)] * 5 + [(24, 18)] + [(24, 32)] * 2 + [(16, 16)] * 2
LAYOUT_WEIGHTS = {"whole": 36, "close-up": 9, "mosaic": 23, "background": 11, "pasted": 21}
PLAIN_LAYOUT_WEIGHTS = {"whole": 72, "close-up": 6, "mosaic": 22}
# A box is ignored if its width or height is below this many pixels.
MIN_BOX_SIZE = 5
# The total box area, in pixels, below which an image supplies backgrounds: a fifth of a VOC image.
MAX_BACKGROUND_BOX_AREA = 40_000


class VocDataset:
    """An unbounded sequence of augmented views, each determined by the seed and its index.

    Args:
        images: The annotated VOC images.
        seed: Seeds every view, together with its index.
        grid_stride: The number of pixels of which a view's height and width are multiples.
        split: A split of the few-shot benchmark. Images that contain its novel classes are
            excluded, and every remaining class gets the category `ANIMAL`.
        plain: Disables the camera-trap augmentations, for evaluation on VOC itself.
    """

    def __init__(
        self,
        images: list[VocImage],
        seed: int,
        grid_stride: int,
        split: int | None = None,
        plain: bool = False,
    ) -> None:
        if split is None:
            images = [image.drop_background_objects() for image in images]
            self.class_categories = CLASS_CATEGORIES
        else:
            images = [image for image in images if not image.has_any_class(NOVEL_CLASSES[split])]
            # Only animals reach the species classifier, and the benchmark classifies every class.
            self.class_categories = torch.full((len(CLASSES),), ANIMAL)
        self.images = images
        self.seed = seed
        self.grid_stride = grid_stride
        self.plain = plain
        self.cutouts = [] if plain else read_cutouts(images)
        animal_images = [image for image in images if len(image.animal_boxes)]
        # Oversample rural images. Half of VOC's animal images show pets indoors, which are the
        # least like a camera trap's.
        self.animal_images = animal_images + [image for image in animal_images if image.is_rural]
        self.sparse_images = [
            image
            for image in images
            if len(image.boxes) and box_area(image.boxes).sum() < MAX_BACKGROUND_BOX_AREA
        ]
        self.sparse_rural_images = [image for image in self.sparse_images if image.is_rural]

    def generate_view(self, index: int) -> tuple[Tensor, Targets]:
        """Return the uint8 image (3, H, W) and the targets of view `index`."""
        rng = random.Random(f"{self.seed}/{index}")
        height, width = (self.grid_stride * count for count in get_grid_size(index))
        canvas = Image.new("RGB", (width, height))
        weights = PLAIN_LAYOUT_WEIGHTS if self.plain else LAYOUT_WEIGHTS
        layout = rng.choices(list(weights), list(weights.values()))[0]
        boxes, classes, valid_mask = self._render_layout(canvas, layout, rng)
        valid_mask &= compute_side_lengths(boxes).amin(dim=1) >= MIN_BOX_SIZE
        if rng.random() < 0.5:
            canvas, boxes = ImageOps.mirror(canvas), flip_boxes(boxes, width)
        if not self.plain and rng.random() < 0.6:
            canvas = augment_as_camera_trap(canvas, rng)
        return pil_to_tensor(canvas), Targets(
            boxes=boxes[valid_mask],
            categories=self.class_categories[classes[valid_mask]],
            classes=classes[valid_mask],
            ignored_boxes=boxes[~valid_mask],
        )

    def _render_layout(
        self, canvas: Image.Image, layout: str, rng: random.Random
    ) -> ViewAnnotations:
        full_tile = (0, 0, *canvas.size)
        if layout == "mosaic":
            tiles_per_side = rng.choice([2, 2, 3])
            columns, rows = (
                pairwise(_sample_tile_edges(length, tiles_per_side, rng)) for length in canvas.size
            )
            tiles = [(x[0], y[0], x[1], y[1]) for x, y in product(columns, rows)]
            crop_modes = rng.choices(["whole", "background"], [7, 3], k=len(tiles))
            return _concatenate_annotations(
                [
                    self._render_tile(canvas, tile, crop_mode, rng)
                    for tile, crop_mode in zip(tiles, crop_modes, strict=True)
                ]
            )
        if layout != "pasted":
            return self._render_tile(canvas, full_tile, layout, rng)
        background = self._render_tile(canvas, full_tile, "background", rng)
        if not self.cutouts:
            return background
        pasted = paste_animals(canvas, self.cutouts, rng)
        unoccluded_mask = compute_ioa(background.boxes, pasted.boxes).sum(dim=1) < 0.2
        return _concatenate_annotations(
            [background._replace(valid_mask=background.valid_mask & unoccluded_mask), pasted]
        )

    def _render_tile(
        self, canvas: Image.Image, tile: Tile, crop_mode: str, rng: random.Random
    ) -> ViewAnnotations:
        if self.plain:
            candidates = self.images
        elif crop_mode == "background":
            candidates = self.sparse_rural_images if rng.random() < 0.7 else self.sparse_images
        else:
            candidates = self.animal_images if rng.random() < 0.65 else self.images
        source = rng.choice(candidates or self.images)
        image = open_voc_image(source.path)
        width, height = tile[2] - tile[0], tile[3] - tile[1]
        window = _sample_crop_window(
            source, image.width, image.height, width / height, crop_mode, rng
        )
        canvas.paste(image.resize((width, height), Image.Resampling.BILINEAR, window), tile[:2])

        scale = width / (window[2] - window[0])
        unclipped_boxes = (source.boxes - torch.tensor(window[:2] * 2)) * scale
        boxes = clip_boxes_to_image(unclipped_boxes, (height, width))
        areas = box_area(boxes)
        # A small part of a box is often only background, unless it fills most of the tile.
        visible_fraction = areas / box_area(unclipped_boxes)
        recognizable_mask = (visible_fraction > 0.4) | (
            (visible_fraction > 0.18) & (areas > 0.55 * width * height)
        )
        inside_mask = areas > 0
        return ViewAnnotations(
            boxes=(boxes + torch.tensor(tile[:2] * 2))[inside_mask],
            classes=source.classes[inside_mask],
            valid_mask=(recognizable_mask & ~source.difficult)[inside_mask],
        )


def get_grid_size(view_index: int) -> tuple[int, int]:
    return GRID_SIZES[view_index % len(GRID_SIZES)]


def _concatenate_annotations(parts: list[ViewAnnotations]) -> ViewAnnotations:
    return ViewAnnotations._make(map(torch.cat, zip(*parts, strict=True)))


def _sample_tile_edges(length: int, tile_count: int, rng: random.Random) -> list[int]:
    inner_edges = [
        round(length * (index + rng.uniform(-0.25, 0.25)) / tile_count)
        for index in range(1, tile_count)
    ]
    return [0, *inner_edges, length]


def _sample_crop_window(
    source: VocImage,
    image_width: int,
    image_height: int,
    aspect_ratio: float,
    crop_mode: str,
    rng: random.Random,
) -> Window:
    """Sample a window with `aspect_ratio` (width / height) inside the image of `source`.

    The `crop_mode` "background" avoids the boxes of `source`, "close-up" favors them, and "whole"
    covers most of the image.
    """

    def sample_window(min_scale: float, max_scale: float) -> Window:
        width = min(image_width, image_height * aspect_ratio) * rng.uniform(min_scale, max_scale)
        height = width / aspect_ratio
        left = max(rng.uniform(0, image_width - width), 0)
        top = max(rng.uniform(0, image_height - height), 0)
        return left, top, min(left + width, image_width), min(top + height, image_height)

    def compute_box_coverage(window: Window) -> float:
        clipped_boxes = clip_boxes_to_image(
            source.boxes - torch.tensor(window[:2] * 2),
            (round(window[3] - window[1]), round(window[2] - window[0])),
        )
        return float(box_area(clipped_boxes).sum()) / (window[2] - window[0]) ** 2

    if crop_mode == "background":
        return min((sample_window(0.3, 0.75) for _ in range(12)), key=compute_box_coverage)
    if crop_mode == "close-up":
        return max((sample_window(0.35, 0.7) for _ in range(2)), key=compute_box_coverage)
    return sample_window(0.8, 1.0)
