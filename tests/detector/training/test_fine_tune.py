from dataclasses import replace

import pytest
import torch
from torch.nn import functional

from detector.config.model import AR_FSOD, OREFSDET
from detector.config.training import FINE_TUNE_CONFIGS
from detector.errors import DetectorError
from detector.inference.predictor import Predictor
from detector.runtime.devices import Runtime
from detector.training.episodes import compute_class_means
from detector.training.fine_tune import fine_tune
from tests.support.factories.detector_inputs import load_animal_image, load_shipped_model
from tests.support.factories.training_data import make_labeled_image
from tests.support.helpers import requires_cuda


def test_fine_tune_updates_ar_fsod_heads_and_classifier_but_not_the_neck(ar_fsod_predictor):
    images = [make_labeled_image(*load_animal_image("zebra"), 0)]
    images += [make_labeled_image(*load_animal_image("elephant", index), 1) for index in range(3)]

    model = fine_tune(ar_fsod_predictor, images, ["zebra", "elephant"]).model

    base_weights = dict(load_shipped_model().detector.named_parameters())
    for name, weight in model.detector.named_parameters():
        assert torch.equal(weight, base_weights[name]) == name.startswith("neck."), name
    for name, weight in model.base_heads.named_parameters():
        assert torch.equal(weight, base_weights[name]), name
    classifier = model.species_classifier
    means = compute_class_means(classifier.supports, classifier.support_species, 2)
    assert not torch.allclose(functional.normalize(classifier.classifier.weight), means, atol=1e-4)
    assert classifier.log_feature_scale.abs().max() > 0


def test_fine_tune_updates_only_the_heads_of_orefsdet(orefsdet_predictor):
    images = [make_labeled_image(*load_animal_image("zebra"), 0)]

    model = fine_tune(orefsdet_predictor, images, ["zebra"]).model

    base_weights = orefsdet_predictor.model.state_dict()
    frozen_prefixes = ("backbone.", "box_refiner.", "detector.neck.", "detector.miners.")
    for name, weight in model.state_dict().items():
        if name in base_weights and weight.shape == base_weights[name].shape and weight.numel():
            assert torch.equal(weight, base_weights[name]) == name.startswith(frozen_prefixes), name
    assert model.detector.supports[-1].norm() == pytest.approx(1, abs=1e-4)


def test_fine_tune_uses_the_given_config(orefsdet_predictor):
    default = FINE_TUNE_CONFIGS[OREFSDET]
    config = replace(default, step_count=2, classifier=replace(default.classifier, step_count=0))
    step_counts = []

    result = fine_tune(
        orefsdet_predictor,
        [make_labeled_image(*load_animal_image("zebra"), 0)],
        ["zebra"],
        config=config,
        on_loss=lambda _, step_count: step_counts.append(step_count),
    )

    assert step_counts == [2, 2]
    assert not result.model.species_classifier.log_feature_scale.any()


@pytest.mark.parametrize(
    ("device", "architecture", "overrides"),
    [
        ("cpu", AR_FSOD, {}),
        ("cpu", OREFSDET, {}),
        ("cpu", AR_FSOD, {"crop_pass": False, "prototypes": False}),
        pytest.param("cuda", AR_FSOD, {}, marks=requires_cuda),
        pytest.param("cuda", OREFSDET, {}, marks=requires_cuda),
    ],
)
@pytest.mark.usefixtures("unmodified_networks")
def test_one_shot_model_accepts_its_species_and_rejects_another(device, architecture, overrides):
    runtime = Runtime.select_device(device)
    base_model = load_shipped_model(architecture)
    base_model.config = replace(base_model.config, **overrides)
    images = [make_labeled_image(*load_animal_image("zebra"), 0)]

    model = fine_tune(Predictor(base_model, runtime), images, ["zebra"]).model

    results = Predictor(model, runtime).detect_objects(
        [load_animal_image("zebra", -1)[0], load_animal_image("elephant")[0]]
    )
    assert all(detections.scores[0] >= model.config.threshold for detections in results)
    predictions = [model.species_classifier(detections.embeddings) for detections in results]
    assert [bool(prediction.accepted_mask[0]) for prediction in predictions] == [True, False]


def test_fine_tune_rejects_a_species_without_a_box(ar_fsod_predictor):
    image = make_labeled_image(torch.zeros(3, 50, 50).byte(), torch.tensor([[5.0, 5, 20, 20]]), 0)

    with pytest.raises(DetectorError, match=r"at least one box.*'bongo'.*\[0\]"):
        fine_tune(ar_fsod_predictor, [image], ["okapi", "bongo"])
