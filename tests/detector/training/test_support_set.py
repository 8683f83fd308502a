from dataclasses import replace
from datetime import datetime, timedelta
from unittest.mock import Mock

import torch

from detector.config.model import AR_FSOD, OREFSDET
from detector.config.training import FINE_TUNE_CONFIGS
from detector.layers.boxes import compute_ioa, contains_points, rescale_boxes
from detector.models.ar_fsod.loss import assign_location_targets
from detector.training.losses import assign_roi_targets
from detector.training.support_set import (
    LabeledImage,
    assign_burst_ids,
    encode_images,
)
from detector.utils.progress import ignore_progress
from tests.support.factories.detector_inputs import (
    load_animal_image,
    load_animal_pair,
    read_image_tensor,
)
from tests.support.factories.training_data import (
    EMBEDDING_SIZE,
    make_labeled_image,
    make_positive_image,
)
from tests.support.helpers import require_dataset

CONFIG = FINE_TUNE_CONFIGS[AR_FSOD]


def relabel_by_first_index(burst_ids):
    """Replace each of `burst_ids` (N,) with the index of its first occurrence."""
    ids = burst_ids.tolist()
    return [ids.index(burst_id) for burst_id in ids]


def test_encode_images_excludes_an_unlabeled_animal_from_both_stages_losses(ar_fsod_predictor):
    image, boxes = load_animal_pair(("zebra", 0), ("elephant", 0))
    detector = ar_fsod_predictor.model.detector

    (encoded,) = encode_images(
        [make_labeled_image(image, boxes[:1], 0)], ar_fsod_predictor, CONFIG, 0, ignore_progress
    )

    view = encoded.views[0]
    view_size = detector.feature_spec.get_input_size(view.features)
    unlabeled_box = rescale_boxes(boxes[1:], image.shape, view_size)
    proposals = detector.generate_proposals(view.levels, detector.supports[None])
    quality, _, valid_mask = assign_location_targets(proposals, 0, view.targets)
    assert valid_mask[contains_points(unlabeled_box, proposals.points)[0]].float().mean() < 0.1
    assert (valid_mask & (quality == 0)).any()
    rois = assign_roi_targets(unlabeled_box, view.targets, CONFIG.loss)
    assert compute_ioa(rois.boxes, unlabeled_box).max() < 0.5


def test_encode_images_cache_misses_only_if_the_config_changes_the_features(
    orefsdet_predictor, tmp_path
):
    image, box = load_animal_image("zebra")
    load_image = Mock(return_value=image)
    labels = replace(make_labeled_image(image, box, 0), load_image=load_image, cache_key="zebra")
    load_counts = []

    for overrides in ({}, {"step_count": 1}, {"box_jitter": 0.2}):
        config = replace(FINE_TUNE_CONFIGS[OREFSDET], **overrides)
        encode_images([labels], orefsdet_predictor, config, 0, ignore_progress, tmp_path)
        load_counts.append(load_image.call_count)

    assert load_counts == [1, 1, 2]
    assert len(list(tmp_path.iterdir())) == 1


def test_assign_burst_ids_links_close_capture_times_transitively():
    noon = datetime(2026, 5, 1, 12)
    times = [noon + timedelta(seconds=seconds) for seconds in (0, 180, 4000, 90, 86400)]
    images = [make_positive_image(torch.ones(EMBEDDING_SIZE), 0, time) for time in times]

    assert relabel_by_first_index(assign_burst_ids(images)) == [0, 0, 2, 0, 4]


def test_assign_burst_ids_groups_undated_images_by_scene(ar_fsod_predictor):
    directory = require_dataset("serengeti") / "pool"
    images = [read_image_tensor(directory / f"{index:04d}.jpg") for index in (19, 21, 43, 44)]
    images += [load_animal_image("zebra", index)[0] for index in (0, 1)]
    labels = [
        LabeledImage(image.clone, boxes=torch.zeros(0, 4), species=torch.zeros(0).long())
        for image in images
    ]

    encoded_images = encode_images(labels, ar_fsod_predictor, CONFIG, 0, ignore_progress)

    assert relabel_by_first_index(assign_burst_ids(encoded_images)) == [0, 1, 0, 1, 4, 5]
