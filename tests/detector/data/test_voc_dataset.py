from dataclasses import replace

import pytest
import torch

from detector.config.model import ANIMAL
from detector.data import voc_dataset
from detector.data.voc import CLASSES, read_voc
from detector.data.voc_dataset import VocDataset
from tests.support.factories.training_data import write_voc_dataset


@pytest.fixture
def voc_images(tmp_path):
    return read_voc(write_voc_dataset(tmp_path), "trainval")


def test_generate_view_transforms_boxes_with_their_pixels(voc_images, monkeypatch):
    monkeypatch.setattr(voc_dataset, "augment_as_camera_trap", lambda image, _: image)
    dataset = VocDataset(voc_images, seed=0, grid_stride=14)
    box_count = 0
    for image, target in map(dataset.generate_view, range(30)):
        for left, top, right, bottom in target.boxes.round().int().tolist():
            assert image[:, top:bottom, left:right].float().mean() > 230
            box_count += 1
    assert box_count > 30


def test_split_excludes_images_with_novel_classes_and_has_one_category(voc_images):
    (sofa_image,) = voc_images
    chair_classes = torch.tensor([CLASSES.index(name) for name in ("cat", "chair", "person")])
    chair_image = replace(sofa_image, classes=chair_classes)
    dataset = VocDataset([sofa_image, chair_image], seed=0, grid_stride=16, split=1)

    targets = [dataset.generate_view(index)[1] for index in range(10)]

    assert {CLASSES[index] for target in targets for index in target.classes} == {"cat", "chair"}
    assert {int(category) for target in targets for category in target.categories} == {ANIMAL}


def test_plain_views_have_no_camera_trap_augmentation(voc_images):
    dataset = VocDataset(voc_images, seed=0, grid_stride=14, plain=True)
    for image, target in map(dataset.generate_view, range(20)):
        assert (image.min(), image.max()) == (0, 255)
        assert torch.equal(image[0], image[2])
        assert len(target.boxes) + len(target.ignored_boxes)
