import torch
from torch.nn import functional

from detector.config.model import ANIMAL, BACKGROUND, PERSON
from detector.structures import Targets
from detector.training.category_fit import (
    UNLABELED,
    BoxSamples,
    fit_category_classifier,
    label_boxes,
)


def test_label_boxes_distinguishes_objects_parts_riders_and_background():
    horse, rider, ignored = [0, 30, 100, 100], [30, 0, 70, 60], [300, 0, 340, 40]
    categories = torch.tensor([ANIMAL, PERSON])
    targets = Targets(
        torch.tensor([horse, rider]).float(),
        categories,
        categories,
        torch.tensor([ignored]).float(),
    )
    rows = [
        (rider, PERSON, 1),
        ([0, 0, 100, 100], ANIMAL, 1),
        ([0, 65, 40, 100], ANIMAL, 0),
        ([150, 0, 200, 50], BACKGROUND, 0),
        (ignored, UNLABELED, UNLABELED),
    ]
    boxes, *expected = zip(*rows, strict=True)

    labels = label_boxes(torch.tensor(boxes).float(), targets)

    assert [tuple(tensor.tolist()) for tensor in labels] == expected


def test_fit_learns_both_outputs_and_ignores_unlabeled_boxes():
    categories = torch.arange(4)
    embeddings = functional.one_hot(categories).float()
    unlabeled = torch.full((40,), UNLABELED)
    samples = BoxSamples(
        embeddings.repeat(11, 1),
        torch.cat([categories, unlabeled]),
        torch.cat([(categories == PERSON).long(), unlabeled]),
        torch.ones(44),
    )

    predictions = fit_category_classifier(samples)(embeddings)

    assert predictions.probabilities.diagonal().min() > 0.9
    assert (predictions.person_probabilities > 0.5).tolist() == (categories == PERSON).tolist()
