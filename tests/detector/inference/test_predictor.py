from dataclasses import replace

import pytest
import torch
from torch.nn import functional
from torchvision.ops import box_iou

from detector.config.inference import INFERENCE_CONFIGS
from detector.config.model import ANIMAL, OREFSDET, PERSON, PRIVACY_SCORE_THRESHOLD, VEHICLE
from detector.inference.predictor import Predictor
from tests.support.factories.detections import build_detections
from tests.support.factories.detector_inputs import (
    load_animal_image,
    load_animal_pair,
    load_shipped_model,
    read_image_tensor,
)
from tests.support.helpers import require_dataset


@pytest.mark.parametrize("size", [(1, 1), (1, 3000), (3000, 2), (31, 17)])
def test_detect_objects_keeps_boxes_inside_image_of_any_size(base_predictor, size):
    image = torch.randint(256, (3, *size), generator=torch.Generator().manual_seed(0)).byte()

    (detections,) = base_predictor.detect_objects([image])

    assert (detections.boxes >= 0).all()
    assert (detections.boxes[:, 2:] <= torch.tensor(size[::-1]) + 1e-2).all()
    assert detections.embeddings.shape == (len(detections.embedded_indices), 768)


def test_detect_objects_is_independent_of_previous_calls(base_predictor):
    trap_image = read_image_tensor(require_dataset("serengeti") / "pool" / "0001.jpg")
    tall_image = load_animal_image("zebra")[0][:, ::3, ::3].repeat(1, 3, 1)

    first, _, repeated = (
        base_predictor.detect_objects([image])[0] for image in (trap_image, tall_image, trap_image)
    )

    torch.testing.assert_close(vars(first), vars(repeated), atol=0, rtol=0)


def test_predictor_applies_custom_config(orefsdet_predictor, cpu_runtime):
    image, _ = load_animal_pair(("zebra", 0), ("elephant", 0))
    config = replace(INFERENCE_CONFIGS[OREFSDET], max_proposals=1, max_zoom_windows=0)

    predictor = Predictor(load_shipped_model(OREFSDET), cpu_runtime.to_fp32(), config=config)

    assert len(predictor.detect_objects([image])[0].boxes) == 1
    assert len(orefsdet_predictor.detect_objects([image])[0].boxes) > 1


def test_embed_box_gives_similar_embeddings_for_both_architectures(
    ar_fsod_predictor, orefsdet_predictor
):
    image, (box,) = load_animal_image("zebra")
    other_image, (other_box,) = load_animal_image("zebra", 1)

    embedding = ar_fsod_predictor.embed_box(image, box)

    assert ar_fsod_predictor.model.config.embedder == orefsdet_predictor.model.config.embedder
    assert embedding @ orefsdet_predictor.embed_box(image, box) > 0.97
    assert embedding @ orefsdet_predictor.embed_box(other_image, other_box) < 0.95


def test_embed_detections_refines_loose_boxes_and_suppresses_duplicate(orefsdet_predictor):
    image, gt_box = load_animal_image("rhino")
    width = image.shape[2]
    image = functional.pad(image, (width, width), "replicate")
    gt_box = gt_box + torch.tensor([width, 0] * 2)
    margin = 0.4 * (gt_box[0, 2] - gt_box[0, 0])
    loose_boxes = torch.cat([gt_box - margin * torch.eye(4)[0], gt_box + margin * torch.eye(4)[2]])
    with torch.no_grad():
        (result,) = orefsdet_predictor.multiscale([image])
    loose_detections = build_detections(*zip(loose_boxes.tolist(), (0.6, 0.9), strict=True))

    (detections,) = orefsdet_predictor.embed_detections(
        [image], [replace(result, detections=loose_detections)]
    )

    assert detections.scores.tolist() == [pytest.approx(0.9)]
    assert detections.embedded_indices.tolist() == [0]
    assert box_iou(detections.boxes, gt_box) > box_iou(loose_boxes, gt_box).max() + 0.05


@pytest.mark.parametrize("category", [PERSON, VEHICLE])
def test_embed_detections_corrects_category_and_privacy_of_animal(base_predictor, category):
    image, gt_box = load_animal_image("elephant")
    with torch.no_grad():
        (result,) = base_predictor.multiscale([image])
    # The second box is too weak to be stored with an embedding, but has a person score.
    corner_box = [0, 0, 30, 30]
    wrong = build_detections((gt_box[0].tolist(), 0.9, category), (corner_box, 0.04, PERSON))
    wrong.person_scores[:] = torch.tensor([0.2, PRIVACY_SCORE_THRESHOLD])
    result = replace(result, detections=wrong)

    (detections,) = base_predictor.embed_detections([image], [result])

    assert base_predictor.select_boxes(image, result).indices.tolist() == [0, 1]
    assert detections.categories[0] == ANIMAL
    assert detections.person_scores.max() < PRIVACY_SCORE_THRESHOLD
    assert detections.embedded_indices.tolist() == [0]
    assert torch.equal(detections.scores, wrong.scores)
