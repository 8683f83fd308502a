"""Models and images for tests of the `detector` package, loaded without the application."""

from importlib.resources import files

import numpy as np
import torch
from PIL import Image
from torchvision.ops import box_convert
from torchvision.transforms.v2.functional import resize

from detector.config.model import AR_FSOD
from detector.layers.boxes import rescale_boxes
from detector.models.checkpoint import load_model
from tests.support.helpers import list_single_animal_images


def load_shipped_model(architecture=AR_FSOD):
    return load_model(files("resources") / f"{architecture}-voc.safetensors")


def read_image_tensor(path):
    """Return the image at `path` as a uint8 tensor (3, H, W)."""
    with Image.open(path) as image:
        return torch.from_numpy(np.array(image.convert("RGB"))).permute(2, 0, 1)


def load_animal_image(species, index=0):
    """Return an image (3, H, W) of a single animal of `species`, and its box (1, 4)."""
    path, bbox, _ = list_single_animal_images(species)[index]
    return read_image_tensor(path), box_convert(torch.tensor([bbox]), "xywh", "xyxy")


def load_animal_pair(left, right):
    """Return two (species, index) images side by side (3, 300, 800), and their boxes (2, 4)."""
    halves = [load_animal_image(*left), load_animal_image(*right)]
    boxes = torch.cat([rescale_boxes(box, image.shape, (300, 400)) for image, box in halves])
    boxes[1, ::2] += 400
    return torch.cat([resize(image, [300, 400]) for image, _ in halves], dim=2), boxes
