"""Augmentations that make VOC images resemble camera-trap images.

`paste_animals` adds the compositions that VOC lacks: tiny distant animals, overlapping herds and
truncated close-ups. `augment_as_camera_trap` imitates the camera, with random grass occlusion,
infrared or exposure effects, blur, noise and an info bar.
"""

import math
import random
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFilter, ImageOps, ImageStat
from torch import Tensor
from torchvision.transforms.v2 import functional as transforms

from detector.config.model import ANIMAL
from detector.data.voc import CLASS_CATEGORIES, VocImage, open_voc_image

# The minimum longer side, in pixels, at which a cutout has a recognizable shape.
MIN_CUTOUT_SIZE = 48


class ViewAnnotations(NamedTuple):
    boxes: Tensor  # (G, 4) in the view's pixels
    classes: Tensor  # (G,)
    valid_mask: Tensor  # (G,) false for objects too indistinct to be training targets


class Cutout(NamedTuple):
    image: Image.Image  # RGBA
    class_index: int


class _Placement(NamedTuple):
    cutout: Cutout
    length: float  # of the longer side, in pixels
    center: tuple[float, float]


def read_cutouts(images: list[VocImage]) -> list[Cutout]:
    cutouts = []
    for source in images:
        # Only whole, clearly visible animals that have an instance mask become cutouts.
        usable_mask = (
            (CLASS_CATEGORIES[source.classes] == ANIMAL) & ~source.difficult & ~source.truncated
        )
        if source.instance_mask_path is None or not usable_mask.any():
            continue
        image = open_voc_image(source.path)
        instance_map = np.asarray(open_voc_image(source.instance_mask_path, "P"))
        for instance_id, class_index in zip(
            source.instance_ids[usable_mask].tolist(),
            source.classes[usable_mask].tolist(),
            strict=True,
        ):
            # Dilate, since VOC labels a border of about five pixels around each object as void.
            mask = (
                Image.fromarray(instance_map == instance_id)
                .convert("L")
                .filter(ImageFilter.MaxFilter(3))
            )
            animal = image.copy()
            animal.putalpha(mask.filter(ImageFilter.GaussianBlur(1)))
            animal = animal.crop(mask.getbbox())
            if mask.getbbox() and max(animal.size) >= MIN_CUTOUT_SIZE:
                cutouts.append(Cutout(animal, class_index))
    return cutouts


def paste_animals(
    canvas: Image.Image, cutouts: list[Cutout], rng: random.Random
) -> ViewAnnotations:
    """Paste random `cutouts` onto `canvas` in place, and annotate their visible parts."""
    arrange_animals = rng.choices(
        [_arrange_distant_animals, _arrange_herd, _arrange_close_up], weights=[40, 35, 25]
    )[0]
    placements = arrange_animals(canvas.width, canvas.height, cutouts, rng)
    for _ in range(rng.choice([0, 0, 1, 2])):
        _paste_distractor(canvas, rng)
    recolor_animal = partial(
        _recolor_cutout,
        tint=[rng.uniform(0.85, 1.15) for _ in range(3)],
        brightness=rng.uniform(0.4, 1.3),
        match_strength=rng.random(),
    )
    opacity = 1 - rng.uniform(0, 0.35 if arrange_animals is _arrange_distant_animals else 0.15)
    instance_map = Image.new("L", canvas.size)
    full_areas = []
    for instance_id, placement in enumerate(placements, start=1):
        animal = _resize_cutout(placement.cutout.image, placement.length, rng)
        x, y = placement.center
        top_left = round(x - animal.width / 2), round(y - animal.height / 2)
        alpha = animal.getchannel("A")
        canvas.paste(
            recolor_animal(animal, canvas),
            top_left,
            alpha.point(lambda value: value * opacity),
        )
        opaque_mask = alpha.point(lambda value: 255 * (value > 100))
        instance_map.paste(instance_id, top_left, opaque_mask)
        full_areas.append(max(int(np.count_nonzero(np.asarray(opaque_mask))), 1))

    boxes, classes, valid_flags = [], [], []
    for instance_id, (placement, area) in enumerate(zip(placements, full_areas, strict=True), 1):
        visible_mask = np.asarray(instance_map) == instance_id
        if box := Image.fromarray(visible_mask).getbbox():
            boxes.append(box)
            classes.append(placement.cutout.class_index)
            valid_flags.append(bool(visible_mask.sum() > 0.25 * area or visible_mask.mean() > 0.02))
    return ViewAnnotations(
        boxes=torch.tensor(boxes).float().view(-1, 4),
        classes=torch.tensor(classes).long(),
        valid_mask=torch.tensor(valid_flags).bool(),
    )


def _arrange_distant_animals(
    width: int, height: int, cutouts: list[Cutout], rng: random.Random
) -> list[_Placement]:
    horizon_y = rng.uniform(0.3, 0.85) * height
    length = _sample_log_uniform(13, 60, rng)
    return [
        _Placement(
            cutout=rng.choice(cutouts),
            length=length * rng.uniform(0.7, 1.3),
            center=(rng.uniform(0, width), rng.gauss(horizon_y, 0.5 * length)),
        )
        for _ in range(rng.randint(1, 6))
    ]


def _arrange_herd(
    width: int, height: int, cutouts: list[Cutout], rng: random.Random
) -> list[_Placement]:
    # Most members share one cutout, since similar appearance is what makes a herd hard to separate.
    primary = rng.choice(cutouts)
    same_class = [cutout for cutout in cutouts if cutout.class_index == primary.class_index]
    candidates = [primary, primary, rng.choice(same_class)]
    length = _sample_log_uniform(0.15, 0.7, rng) * max(width, height)
    x, y = rng.uniform(0.3, 0.7) * width, rng.uniform(0.4, 0.65) * height
    count = rng.randint(2, 5)
    placements = [
        _Placement(
            cutout=rng.choice(candidates),
            length=length * rng.uniform(0.55, 1.15),
            center=(
                x + length * (0.45 * (index - (count - 1) / 2) + rng.uniform(-0.2, 0.2)),
                rng.gauss(y, 0.12 * length),
            ),
        )
        for index in range(count)
    ]
    # Lower animals are nearer the camera, so they are pasted last.
    return sorted(placements, key=lambda placement: placement.center[1])


def _arrange_close_up(
    width: int, height: int, cutouts: list[Cutout], rng: random.Random
) -> list[_Placement]:
    length = _sample_log_uniform(0.4, 2.2, rng) * max(width, height)
    offset = length * rng.uniform(-0.1, 0.25)
    x, y = rng.uniform(0, width), rng.uniform(0.3, 0.8) * height
    center = rng.choice([(-offset, y), (width + offset, y), (x, height + offset), (x, -offset / 2)])
    return [_Placement(rng.choice(cutouts), length, center)]


def _paste_distractor(canvas: Image.Image, rng: random.Random) -> None:
    """Paste a patch of `canvas` onto itself, so that pasting artifacts do not imply an animal."""
    radius = _sample_log_uniform(10, 50, rng)
    x, y = rng.uniform(0, canvas.width), rng.uniform(0.3, 1) * canvas.height
    vertices = [
        (
            x + radius * rng.uniform(0.7, 1.3) * math.cos(index * math.tau / 12),
            y + radius * rng.uniform(0.4, 0.9) * math.sin(index * math.tau / 12),
        )
        for index in range(12)
    ]
    mask = Image.new("L", canvas.size)
    ImageDraw.Draw(mask).polygon(vertices, fill=255)
    gain = rng.uniform(0.4, 1.1)
    canvas.paste(
        canvas.rotate(180).point(lambda value: value * gain),
        mask=mask.filter(ImageFilter.GaussianBlur(1)),
    )


def _resize_cutout(animal: Image.Image, length: float, rng: random.Random) -> Image.Image:
    scale = length / max(animal.size)
    stretch = rng.uniform(0.85, 1.18)
    width, height = animal.width * scale * stretch, animal.height * scale / stretch
    animal = animal.resize((max(round(width), 2), max(round(height), 2)))
    return ImageOps.mirror(animal) if rng.random() < 0.5 else animal


def _recolor_cutout(
    animal: Image.Image,
    canvas: Image.Image,
    tint: list[float],
    brightness: float,
    match_strength: float,
) -> Image.Image:
    """Simulate camouflage by shifting the mean color of `animal` towards that of `canvas`.

    `brightness` scales the target color, and `match_strength` runs from 0 (no shift) to 1 (a full
    shift). `tint` is an additional gain for each RGB channel.
    """
    rgb = animal.convert("RGB")
    animal_mean = np.array(ImageStat.Stat(rgb, animal.getchannel("A")).mean) + 10
    target_mean = brightness * np.array(ImageStat.Stat(canvas).mean)
    gain = (target_mean / animal_mean) ** match_strength * tint
    return Image.fromarray((np.asarray(rgb) * gain).clip(0, 255).astype(np.uint8))


def _sample_log_uniform(low: float, high: float, rng: random.Random) -> float:
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def augment_as_camera_trap(image: Image.Image, rng: random.Random) -> Image.Image:
    if rng.random() < 0.25:
        image = _occlude_with_grass(image, rng)
    pixels = _jitter_exposure(transforms.pil_to_tensor(image) / 255, rng)
    if rng.random() < 0.35:
        pixels = transforms.gaussian_blur(
            pixels, [9, 7], [rng.uniform(0.3, 2.2), rng.uniform(0.3, 1.4)]
        )
    noise = torch.randn(
        pixels.shape[1:], generator=torch.Generator().manual_seed(rng.getrandbits(32))
    )
    image = transforms.to_pil_image((pixels + rng.uniform(0, 0.015) * noise).clamp(0, 1))
    if rng.random() < 0.25:
        _draw_info_bar(image, rng)
    return image


def _jitter_exposure(image: Tensor, rng: random.Random) -> Tensor:
    """Give `image` (3, H, W), with values from 0 to 1, a random infrared or daylight exposure."""
    if rng.random() < 0.45:
        image = transforms.rgb_to_grayscale(image, num_output_channels=3)
        image = transforms.adjust_contrast(image, rng.uniform(0.35, 1.1))
        if rng.random() < 0.7:
            # The flash falls off from a point in the lower half of the image.
            y = torch.linspace(0, 1, image.shape[1])[:, None] - rng.uniform(0.5, 1.0)
            x = torch.linspace(0, 1, image.shape[2]) - rng.uniform(0.3, 0.7)
            image = image * (1.2 / (1 + rng.uniform(2, 12) * (y**2 + x**2)))
        return (image ** rng.uniform(0.7, 1.5) * rng.uniform(0.4, 1.6)).clamp(0, 1)
    image = transforms.adjust_saturation(image, rng.uniform(0.3, 1.1))
    image = transforms.adjust_contrast(image, rng.uniform(0.45, 1.2))
    color_cast = torch.tensor([rng.uniform(0.88, 1.12) for _ in range(3)])[:, None, None]
    return (image ** rng.uniform(0.55, 1.7) * rng.uniform(0.5, 1.6) * color_cast).clamp(0, 1)


def _occlude_with_grass(image: Image.Image, rng: random.Random) -> Image.Image:
    # The mask is supersampled by 2, since Pillow does not antialias lines.
    width, height = 2 * image.width, 2 * image.height
    mask = Image.new("L", (width, height))
    draw = ImageDraw.Draw(mask)
    max_blade_height = rng.uniform(0.2, 0.8) * height
    for _ in range(rng.randint(10, 120)):
        x, y = rng.uniform(0, width), height * rng.uniform(0.7, 1.1)
        blade_height, slant = max_blade_height * rng.uniform(0.3, 1), rng.gauss(0, 0.35)
        points = [
            (x + slant * blade_height * (index / 4) ** 1.7, y - blade_height * index / 4)
            for index in range(5)
        ]
        draw.line(points, fill=rng.randint(120, 255), width=rng.randint(1, 3))
    brightness = rng.uniform(0.3, 1.9)
    color = tuple(min(round(brightness * mean), 255) for mean in ImageStat.Stat(image).mean)
    return Image.composite(Image.new("RGB", image.size, color), image, mask.reduce(2))


def _draw_info_bar(image: Image.Image, rng: random.Random) -> None:
    height = rng.randint(7, 14)
    top = rng.choice([0, image.height - height, image.height - height])
    background_color, text_color = rng.sample(["white", "black"], 2)
    draw = ImageDraw.Draw(image)
    draw.rectangle((0, top, image.width, top + height), fill=background_color)
    text = "    ".join(f"{rng.getrandbits(rng.randint(12, 40)):X}" for _ in range(5))
    draw.text((rng.uniform(0, 40), top), text, fill=text_color, font_size=height - 2)
