from datetime import datetime, timedelta
from functools import partial

import pytest
import torch

from detector.structures import SpeciesPredictions
from detector.training.cross_validation import cross_validate_classifier
from detector.utils.progress import ignore_progress
from tests.support.factories.training_data import (
    fit_synthetic_classifier,
    make_positive_image,
    make_species_sampler,
)

NOON = datetime(2026, 5, 1, 12)
MAX_FOLDS = 5


def test_cross_validation_holds_out_each_burst_whole_and_once(cpu_runtime):
    sample_okapi = make_species_sampler(0)
    times = [NOON + timedelta(days=index // 3, seconds=index) for index in range(21)]
    images = [make_positive_image(sample_okapi(), 0, taken_at=time) for time in times]
    folds = []

    def fit_fold(training_images):
        training_times = {image.labels.taken_at for image in training_images}
        folds.append({index for index, time in enumerate(times) if time not in training_times})
        return fit_synthetic_classifier(training_images, 1, cpu_runtime)

    (result,) = cross_validate_classifier(images, 1, fit_fold, MAX_FOLDS, ignore_progress)

    assert sorted(index for fold in folds for index in fold) == list(range(21))
    assert all(len(fold) == 3 * len({index // 3 for index in fold}) for fold in folds)
    assert (result.box_count, len(result.burst_ids), result.prediction_counts) == (21, 7, {0: 21})


def test_cross_validation_counts_misses_confusions_and_lighting_per_species(cpu_runtime):
    sample_okapi, sample_duiker, sample_bongo = map(make_species_sampler, range(3))
    images = [
        make_positive_image(sample_okapi(), 0, is_night=index == 0, is_detected=index > 1)
        for index in range(6)
    ]
    # Species 1 and 2 have the same distribution.
    images += [
        make_positive_image(sample_duiker(), species_index, is_night=True)
        for species_index in (1, 2)
        for _ in range(8)
    ]
    images += [make_positive_image(sample_bongo(), 3, taken_at=NOON) for _ in range(9)]
    fit_fold = partial(fit_synthetic_classifier, species_count=4, runtime=cpu_runtime)

    okapi, duiker, _, bongo = cross_validate_classifier(
        images, 4, fit_fold, MAX_FOLDS, ignore_progress
    )

    assert (okapi.missed_count, okapi.prediction_counts) == (2, {0: 4})
    assert (okapi.night_count, okapi.day_count) == (1, 5)
    assert duiker.prediction_counts[2] >= 2
    assert duiker.night_count == duiker.box_count == 8
    assert (bongo.box_count, bongo.day_count, len(bongo.burst_ids)) == (9, 9, 1)
    assert not bongo.prediction_counts


@pytest.mark.parametrize(
    ("predicted_index", "is_accepted", "expected_key"),
    [(0, True, 0), (0, False, None), (1, True, 1), (1, False, 1)],
)
def test_cross_validation_applies_the_score_threshold_only_to_the_correct_species(
    predicted_index, is_accepted, expected_key
):
    sample_okapi = make_species_sampler(0)
    images = [make_positive_image(sample_okapi(), 0) for _ in range(2)]
    images += [make_positive_image(sample_okapi(), 1)]
    predictions = SpeciesPredictions(
        torch.tensor([predicted_index]), torch.ones(1), accepted_mask=torch.tensor([is_accepted])
    )

    okapi, _ = cross_validate_classifier(
        images, 2, lambda _: lambda _: predictions, MAX_FOLDS, ignore_progress
    )

    assert okapi.prediction_counts == {expected_key: 2}
