from dataclasses import replace

import pytest
import torch
from torch.nn import functional

from detector import (
    Answers,
    classify_boxes,
    compute_model_digest,
    fit_to_survey,
    group_boxes,
    load_model,
    merge_survey_examples,
    predict_probabilities,
    save_model,
    update_with_answers,
    uses_survey,
)
from detector.config.model import OreFsDetConfig
from detector.config.survey import SURVEY_CONFIG
from detector.errors import ModelFileError
from detector.models.few_shot_model import FewShotModel
from detector.training import survey_statistics

EMBEDDING_SIZE = 768
THRESHOLD = SURVEY_CONFIG.probability_threshold
# Each animal's centers in the stored space and in the crop space. All share one large component.
_vectors = functional.normalize(
    torch.randn(9, 2, EMBEDDING_SIZE, generator=torch.Generator().manual_seed(0)), dim=2
)
CENTERS = _vectors[:8] + 1.5 * _vectors[8]
# Only the crop embedding separates these two animals.
OKAPI, LOOKALIKE = 0, 1
CENTERS[LOOKALIKE, 0] = CENTERS[OKAPI, 0]
BONGO, DUIKER = 2, 3
SURVEY_ANIMALS = torch.arange(160) % len(CENTERS)


def draw_descriptors(animals, seed, has_crops=True):
    centers = CENTERS[animals]
    noise = torch.randn(centers.shape, generator=torch.Generator().manual_seed(seed))
    vectors = functional.normalize(centers + 0.03 * noise, dim=2)
    vectors[:, 1] *= has_crops
    return vectors.flatten(1).half()


def build_model(animals, has_crops=True):
    """Return a model with six examples of each of `animals`, of format 2 unless it `has_crops`."""
    model = FewShotModel(OreFsDetConfig(species=tuple(map(str, animals)))).eval()
    species = torch.arange(len(animals)).repeat_interleave(6)
    descriptors = draw_descriptors(torch.tensor(animals)[species], seed=1)
    classifier = model.species_classifier
    classifier.supports = descriptors[:, :EMBEDDING_SIZE].float()
    classifier.support_species = species
    classifier.classifier.weight.data = CENTERS[animals, 0]
    classifier.similarity_thresholds += 0.72
    classifier.temperatures *= 0.08
    if has_crops:
        labels = 2 * functional.one_hot(species) - 1
        model.survey_classifier = model.create_survey_classifier()
        model.survey_classifier.examples.set_answers(
            Answers(descriptors, torch.arange(len(species)), labels)
        )
    return model


def list_accepted_animals(model, has_crops=True, species_index=0):
    """Return the animals of which new groups are accepted as the species at `species_index`."""
    descriptors = draw_descriptors(torch.arange(len(CENTERS)), 3, has_crops)
    probabilities = predict_probabilities(model, descriptors)[:, species_index]
    return (probabilities >= THRESHOLD).nonzero()[:, 0].tolist()


def build_answers(animals, label, has_crops=True):
    descriptors = draw_descriptors(torch.tensor(animals), 4, has_crops)
    return Answers(descriptors, torch.arange(len(animals)), torch.full((len(animals), 1), label))


@pytest.fixture(scope="module")
def survey():
    return draw_descriptors(SURVEY_ANIMALS, seed=2)


@pytest.fixture(scope="module")
def bongo_model(survey):
    return fit_to_survey(build_model([BONGO]), survey)


def test_crop_embeddings_separate_lookalikes_and_stored_embeddings_still_classify(survey):
    model = fit_to_survey(build_model([OKAPI]), survey)

    assert list_accepted_animals(model) == [OKAPI]
    assert list_accepted_animals(model, has_crops=False) == [OKAPI, LOOKALIKE]


def test_format_2_model_is_unchanged_by_a_fit_that_classifies_from_its_supports(survey):
    model = build_model([BONGO], has_crops=False)
    digest = compute_model_digest(model)

    fitted = fit_to_survey(model, survey)

    assert (uses_survey(model), uses_survey(fitted)) == (False, True)
    assert compute_model_digest(model) == digest
    assert list_accepted_animals(fitted) == [BONGO]


@pytest.mark.parametrize("sample_size", [0, 7, SURVEY_CONFIG.min_sample_size - 1])
def test_small_survey_keeps_the_predictions_of_the_species_classifier(survey, sample_size):
    model = fit_to_survey(build_model([BONGO]), survey[:sample_size])
    embeddings = survey[:, :EMBEDDING_SIZE]
    groups = group_boxes(torch.arange(len(survey)) // 2, torch.ones(len(survey)), embeddings)

    predictions = classify_boxes(model, embeddings, groups)

    assert torch.equal(predictions.scores, model.species_classifier(embeddings).scores)


@pytest.mark.parametrize("sample_size", [40, 160])
@pytest.mark.parametrize("has_crops", [True, False])
def test_answers_add_an_animal_and_replace_earlier_answers(sample_size, has_crops):
    survey = draw_descriptors(SURVEY_ANIMALS[:sample_size], 2, has_crops)
    model = fit_to_survey(build_model([BONGO]), survey)
    answers = build_answers([DUIKER] * 4, 1, has_crops)

    updated = update_with_answers(model, answers)

    assert {BONGO, DUIKER} <= {*list_accepted_animals(updated, has_crops)}
    assert DUIKER not in list_accepted_animals(model, has_crops)
    assert compute_model_digest(update_with_answers(updated, answers[:0])) == (
        compute_model_digest(model)
    )


def test_negative_answers_remove_a_lookalike_of_a_small_survey(survey):
    model = fit_to_survey(build_model([OKAPI]), survey[:40])
    answers = Answers.concatenate(build_answers([LOOKALIKE] * 4, -1), build_answers([OKAPI], 1))

    assert list_accepted_animals(model) == [OKAPI, LOOKALIKE]
    assert list_accepted_animals(update_with_answers(model, answers)) == [OKAPI]


def test_positive_answer_applies_to_one_group_of_a_mixed_burst(bongo_model):
    answers = replace(build_answers([DUIKER, BONGO] * 4, 1), burst_ids=torch.arange(8) // 2)

    assert list_accepted_animals(update_with_answers(bongo_model, answers)) == [BONGO]


def test_two_species_in_one_burst_both_keep_their_names(survey):
    model = fit_to_survey(build_model([BONGO, DUIKER]), survey)
    embeddings = draw_descriptors(torch.tensor([BONGO, DUIKER, DUIKER, BONGO]), 5, False)
    embeddings = embeddings[:, :EMBEDDING_SIZE]
    groups = group_boxes(torch.zeros(4).long(), torch.tensor([0.9, 0.5, 0.4, 0.8]), embeddings)

    predictions = classify_boxes(model, embeddings, groups)

    assert predictions.species_indices.tolist() == [0, 1, 1, 0]
    assert predictions.accepted_mask.all()


def test_examples_alone_do_not_correct_the_prior(bongo_model):
    assert not bongo_model.survey_classifier.crop_head.kernel_coefficients.any()


def test_rare_species_has_lower_probabilities_than_a_common_one(bongo_model, survey):
    kept_mask = (SURVEY_ANIMALS != BONGO) | (torch.arange(len(survey)) < 3 * len(CENTERS))

    rare_model = fit_to_survey(build_model([BONGO]), survey[kept_mask])

    rare_head, common_head = (m.survey_classifier.crop_head for m in (rare_model, bongo_model))
    assert rare_head.intercepts < common_head.intercepts - 1
    assert list_accepted_animals(rare_model) == [BONGO]


def test_direction_that_predicts_the_detection_score_is_shrunk(survey):
    blur = _vectors[8].roll(1, dims=1).flatten().half()
    blurred_mask = torch.arange(len(survey)) // len(CENTERS) % 2 == 0
    descriptors = survey + blurred_mask[:, None] * blur

    def compute_blur_norm(scores):
        model = fit_to_survey(build_model([BONGO]), descriptors, detection_scores=scores)
        return float((model.survey_classifier.crop_head.basis @ blur.float()).norm())

    norm = compute_blur_norm(None)
    assert compute_blur_norm(torch.full((len(survey),), 0.9)) == pytest.approx(norm, rel=1e-3)
    assert compute_blur_norm(0.9 - 0.5 * blurred_mask) < norm / 2


def test_species_that_is_nearly_the_whole_survey_keeps_its_name():
    survey = draw_descriptors(torch.tensor([BONGO] * 155 + [DUIKER] * 5), seed=2)

    probabilities = predict_probabilities(fit_to_survey(build_model([BONGO]), survey), survey)

    assert (probabilities[:, 0] >= THRESHOLD).tolist() == [True] * 155 + [False] * 5


def test_survey_of_identical_groups_gives_finite_probabilities(survey):
    model = fit_to_survey(build_model([BONGO]), survey[:1].expand(120, -1))

    assert model.find_non_finite_weight() is None
    assert predict_probabilities(model, survey).isfinite().all()


def test_large_survey_has_bounded_landmarks_that_include_the_rare_species(monkeypatch):
    config = replace(SURVEY_CONFIG, max_landmarks=110, uniform_landmark_count=100)
    monkeypatch.setattr(survey_statistics, "SURVEY_CONFIG", config)
    animals = (DUIKER + torch.arange(300) % 7) % len(CENTERS)
    animals[[1, 31, 61, 91]] = BONGO
    survey = draw_descriptors(animals, seed=2)

    model = fit_to_survey(build_model([BONGO]), survey)

    head = model.survey_classifier.crop_head
    assert len(head.landmarks) == 110
    cosines = head.whiten_vectors(survey[animals == BONGO]) @ head.landmarks.T
    assert cosines.amax(dim=1).tolist() == pytest.approx([1] * 4, abs=1e-4)
    assert list_accepted_animals(model) == [BONGO]


def test_prediction_for_a_group_does_not_depend_on_its_batch(bongo_model, survey):
    torch.testing.assert_close(
        predict_probabilities(bongo_model, survey[:3]),
        predict_probabilities(bongo_model, survey)[:3],
        atol=1e-4,
        rtol=0,
    )


def test_merged_examples_classify_the_species_of_both_formats(bongo_model, survey):
    model = build_model([DUIKER, BONGO], has_crops=False)
    sources = [(bongo_model, [1]), (build_model([OKAPI, DUIKER], has_crops=False), [None, 0])]

    merge_survey_examples(model, [*sources, sources[0]])

    assert (model.survey_classifier.examples.labels > 0).sum(dim=0).tolist() == [6, 6]
    fitted = fit_to_survey(model, survey)
    assert [list_accepted_animals(fitted, True, index) for index in (0, 1)] == [[DUIKER], [BONGO]]


def test_saved_fit_loads_with_the_same_digest_and_predictions(bongo_model, survey, tmp_path):
    save_model(bongo_model, tmp_path / "model")

    loaded = load_model(tmp_path / "model")

    assert compute_model_digest(loaded) == compute_model_digest(bongo_model)
    torch.testing.assert_close(
        predict_probabilities(loaded, survey), predict_probabilities(bongo_model, survey)
    )


@pytest.mark.parametrize("name", ["crop_head.basis", "stored_head.landmarks", "examples.labels"])
def test_load_model_rejects_inconsistent_row_counts(survey, tmp_path, name):
    model = fit_to_survey(build_model([BONGO]), survey[:10])
    module_name, buffer_name = name.split(".")
    module = model.survey_classifier.get_submodule(module_name)
    setattr(module, buffer_name, module.get_buffer(buffer_name)[1:])
    save_model(model, tmp_path / "model")

    with pytest.raises(ModelFileError):
        load_model(tmp_path / "model")
