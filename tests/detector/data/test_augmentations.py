import random

import torch
from PIL import Image
from torchvision.transforms.v2.functional import pil_to_tensor

from detector.data import augmentations
from detector.data.augmentations import paste_animals, read_cutouts
from detector.data.voc import CLASSES, read_voc
from tests.support.factories.training_data import write_voc_dataset


def test_paste_animals_boxes_the_visible_pixels(tmp_path, monkeypatch):
    monkeypatch.setattr(augmentations, "_paste_distractor", lambda *_: None)
    monkeypatch.setattr(
        augmentations, "_recolor_cutout", lambda animal, *_, **__: animal.convert("RGB")
    )
    mask_directory = write_voc_dataset(tmp_path) / "VOC2007" / "SegmentationObject"
    mask_directory.mkdir()
    instance_mask = Image.new("P", (400, 300))
    instance_mask.putpalette(range(256))
    instance_mask.paste(1, (50, 60, 250, 200))
    instance_mask.save(mask_directory / "1.png")
    cutouts = read_cutouts(read_voc(tmp_path, "trainval"))
    class_names = []
    for seed in range(20):
        canvas = Image.new("RGB", (336, 252))
        annotations = paste_animals(canvas, cutouts, random.Random(seed))
        box_mask = torch.zeros(252, 336, dtype=torch.bool)
        for left, top, right, bottom in annotations.boxes.int().tolist():
            box_mask[top:bottom, left:right] = True
        animal_mask = pil_to_tensor(canvas)[0] > 128
        assert (animal_mask & box_mask).sum() >= 0.98 * animal_mask.sum()
        assert (animal_mask & box_mask).sum() >= 0.6 * box_mask.sum()
        class_names += [CLASSES[index] for index in annotations.classes]
    assert len(class_names) > 30
    assert set(class_names) == {"cat"}
