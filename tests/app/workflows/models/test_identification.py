"""The survey has `CLUSTER_COUNT` kinds of animal. The model knows the first two."""

import shutil
from copy import copy
from datetime import timedelta
from unittest.mock import patch

import numpy as np
import pytest
from sqlalchemy import update

from app.catalogue.index.chunks import refresh_chunks
from app.catalogue.tables.files import Image
from app.domain.records import BLANK
from app.domain.review.answers import Answer
from app.workflows.annotation.decisions import confirm_boxes, reject_boxes, relabel_boxes
from app.workflows.models import burst_boxes, reclassify, registry
from app.workflows.models.identification import apply_answers, identify_species, score_bursts
from app.workflows.models.loading import ProjectModel, load_base_model, load_current_model
from app.workflows.models.management import activate_model, export_model, import_model
from app.workflows.models.reclassify import reclassify_detections
from app.workflows.models.survey_fit import load_answers
from app.workflows.project.lifecycle import create_project, open_project
from app.workflows.training.train import upgrade_project
from app.workflows.verification.answers import record_answers
from detector import compute_model_digest, load_model, uses_survey
from detector.config.model import OREFSDET
from detector.config.survey import SURVEY_CONFIG
from detector.utils.progress import ignore_progress
from tests.support.factories.bursts import START_TIME, add_burst, write_cluster_model
from tests.support.factories.examples import list_results
from tests.support.factories.surveys import SurveyBuilder

CLUSTER_COUNT = 12
BURST_COUNT = SURVEY_CONFIG.min_sample_size // 2 + CLUSTER_COUNT
LABELS = ["okapi", "bongo"] + ["animal"] * (CLUSTER_COUNT - 2)


def list_clusters(burst_index):
    return [(burst_index + offset) % CLUSTER_COUNT for offset in (0, 1)]


EXPECTED_LABELS = [[LABELS[key] for key in list_clusters(index)] for index in range(BURST_COUNT)]


def list_labels(project):
    return [[box.label for box in result.boxes] for result in list_results(project)]


def list_predictions(project):
    return [
        [(box.label, box.species_score) for box in result.boxes] for result in list_results(project)
    ]


@pytest.fixture(scope="module")
def model_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.safetensors"
    return write_cluster_model(path, {"okapi": 0, "bongo": 1})


@pytest.fixture(scope="module")
def finish_scan(cpu_runtime):
    model = load_base_model(OREFSDET)
    return lambda project: identify_species(project, model, [], cpu_runtime, ignore_progress)


@pytest.fixture(scope="module")
def template_builder(tmp_path_factory, model_path, finish_scan):
    """The builder of a project that imported the model before its survey, and has lost its cards.

    Each burst is one image of two kinds of animal.
    """
    directory = tmp_path_factory.mktemp("survey")
    project = create_project(directory / "project")
    builder = SurveyBuilder(project, directory / "cards")
    import_model(project, model_path)
    assert not uses_survey(load_current_model(project).classifier_model)
    for index in range(BURST_COUNT):
        add_burst(builder, index, [*zip(list_clusters(index), (0.9, 0.8), strict=True)])
    finish_scan(project)
    shutil.rmtree(builder.directory)
    return builder


@pytest.fixture
def project(template_builder, tmp_path):
    return open_project(shutil.copytree(template_builder.project.directory, tmp_path / "project"))


@pytest.fixture
def builder(template_builder, project, tmp_path):
    builder = copy(template_builder)
    builder.project, builder.directory = project, tmp_path / "cards"
    return builder


def test_first_scan_fits_the_model_and_two_species_in_a_burst_keep_their_names(project, model_path):
    project_model = load_current_model(project)
    assert uses_survey(project_model.classifier_model)
    assert list_labels(project) == EXPECTED_LABELS
    # The detector's identity decides whether a scan resumes or starts again.
    assert compute_model_digest(project_model.model) == compute_model_digest(load_model(model_path))


def test_model_after_scan_equals_scan_after_model_in_any_batches(project, model_path, monkeypatch):
    expected = list_predictions(project)
    activate_model(project, None)
    assert {label for labels in list_labels(project) for label in labels} == {"animal"}
    monkeypatch.setattr(burst_boxes, "BATCH_BOX_COUNT", 25)
    import_model(project, model_path)
    assert list_labels(project) == EXPECTED_LABELS
    scores = [[score for _, score in row] for row in list_predictions(project)]
    np.testing.assert_allclose(scores, [[score for _, score in row] for row in expected], atol=1e-4)


def test_renaming_adds_no_work_towards_a_backup(project):
    work_count = project.catalogue.get_work_count()
    base_model = ProjectModel(load_base_model(OREFSDET), {})
    assert reclassify_detections(project, base_model, ignore_progress) == BURST_COUNT
    assert project.catalogue.get_work_count() == work_count


def test_more_cards_are_named_and_change_no_earlier_result(project, builder, finish_scan):
    expected = list_predictions(project)
    add_burst(builder, BURST_COUNT, [(0, 0.9)], [(0, 0.8)], [(0, 0.7), (5, 0.6)])
    finish_scan(project)
    assert list_predictions(project)[:BURST_COUNT] == expected
    assert list_labels(project)[BURST_COUNT:] == [["okapi"], ["okapi"], ["okapi", "animal"]]


def add_card(builder, finish_scan, first_index, clusters):
    for index, cluster in enumerate(clusters, first_index):
        add_burst(builder, index, [(cluster, 0.9)])
    return finish_scan(builder.project)


def get_sample_size(project):
    return load_current_model(project).classifier_model.survey_classifier.sample_size


def test_later_card_is_classified_as_after_training_and_earlier_cards_are_unchanged(
    project, builder, finish_scan, model_path
):
    first_predictions = list_predictions(project)

    assert add_card(builder, finish_scan, BURST_COUNT, [0, 0, 0, 5] * 4).has_outgrown_fit
    assert not finish_scan(project).has_outgrown_fit

    predictions = list_predictions(project)
    assert predictions[:BURST_COUNT] == first_predictions
    assert get_sample_size(project) == 2 * BURST_COUNT + 16
    import_model(project, model_path)
    refitted_predictions = list_predictions(project)
    assert refitted_predictions[:BURST_COUNT] != first_predictions
    np.testing.assert_allclose(
        *(
            [row[0][1] for row in rows[BURST_COUNT:]]
            for rows in (predictions, refitted_predictions)
        ),
        atol=1e-4,
    )


def test_many_small_cards_cause_a_refit_and_change_no_earlier_result(project, builder, finish_scan):
    for index in range(BURST_COUNT, BURST_COUNT + 9, 3):
        expected = list_predictions(project)
        add_card(builder, finish_scan, index, [0, 1, 5])
        assert list_predictions(project)[:index] == expected
    assert get_sample_size(project) > 2 * BURST_COUNT


def test_scan_cancelled_after_its_refit_changes_no_earlier_result(project, builder, finish_scan):
    expected = list_predictions(project)
    with (
        patch.object(reclassify, "classify_boxes", side_effect=KeyboardInterrupt),
        pytest.raises(KeyboardInterrupt),
    ):
        add_card(builder, finish_scan, BURST_COUNT, [0] * 10)

    finish_scan(project)

    assert list_predictions(project)[:BURST_COUNT] == expected
    assert list_labels(project)[BURST_COUNT:] == [["okapi"]] * 10


def test_bursts_that_are_merged_and_split_again_regain_their_names(project, finish_scan):
    def set_capture_time(image_id, hour):
        with project.catalogue.begin_write() as session:
            time = START_TIME + timedelta(hours=hour)
            session.execute(update(Image).filter_by(id=image_id).values(taken_at=time))
            refresh_chunks(session, [image_id])
        finish_scan(project)

    set_capture_time(2, 0)
    assert all(score is not None for row in list_predictions(project) for _, score in row)
    set_capture_time(2, 1)
    assert list_labels(project) == EXPECTED_LABELS


def test_answers_rename_other_bursts_without_training_and_can_be_undone(project, tmp_path):
    """Cluster 5 stands for a pose of okapi that the examples lack."""
    burst_ids = np.array([index + 1 for index in range(BURST_COUNT) if 5 in list_clusters(index)])
    unanswered_id = burst_ids[-1]
    old_probability = score_bursts(project, burst_ids)[1][-1]
    answers = [Answer(int(key), "okapi") for key in burst_ids[:-1]]
    answers += [Answer(key, "okapi", is_present=False) for key in (4, 7, 16, 19)]
    record_answers(project, answers, "Answer")
    assert old_probability < 0.5 < score_bursts(project, burst_ids)[1][-1]
    assert list_labels(project)[unanswered_id - 1] == ["animal", "animal"]

    assert apply_answers(project).image_count > 0
    assert "okapi" in list_labels(project)[unanswered_id - 1]
    assert apply_answers(project).image_count == 0
    assert not any(box.is_reviewed for result in list_results(project) for box in result.boxes)

    export_model(project, registry.list_models(project)[0].id, tmp_path / "shared.safetensors")
    recipient = create_project(tmp_path / "recipient")
    import_model(recipient, tmp_path / "shared.safetensors")
    examples = load_current_model(recipient).classifier_model.survey_classifier.examples
    assert len(examples.labels) > 10 + len(answers)

    project.history.undo()
    apply_answers(project)
    assert list_labels(project) == EXPECTED_LABELS


def test_load_answers_covers_answers_and_reviewed_boxes(project):
    results = list_results(project)
    confirm_boxes(project, results[0].boxes[:1])
    relabel_boxes(project, results[1].boxes[:1], "animal")
    reject_boxes(project, results[2].boxes)
    reject_boxes(project, results[3].boxes[:1])
    answers = [Answer(5, "bongo"), Answer(6, "okapi", False), Answer(7, BLANK, False)]
    record_answers(project, [*answers, Answer(8, "duiker"), Answer(9, "animal")], "Answer")
    project_model = load_current_model(project)
    loaded = load_answers(project, project_model.model, project_model.species_ids)
    labels = dict(zip(loaded.burst_ids.tolist(), loaded.labels.tolist(), strict=True))
    assert sorted(labels.values()) == sorted(
        [[1, 0], [0, -1], [-1, -1], [0, 1], [-1, 0], [-1, -1], [-1, -1]]
    )


def test_box_confirmed_as_animal_gets_an_unverified_species(project, model_path):
    activate_model(project, None)
    confirm_boxes(project, list_results(project)[0].boxes[:1])
    import_model(project, model_path)
    box = list_results(project)[0].boxes[0]
    assert (box.label, box.is_reviewed, box.is_confirmed) == ("okapi", True, False)


def test_older_model_is_left_alone_until_it_is_upgraded(project, finish_scan, cpu_runtime):
    load_current_model(project).fit_path.unlink()
    assert finish_scan(project).has_outdated_model
    assert list_labels(project) == EXPECTED_LABELS
    assert registry.find_upgrade_offer(project) == (BURST_COUNT, True)
    assert upgrade_project(project, cpu_runtime).remaining_count == BURST_COUNT
    assert uses_survey(load_current_model(project).classifier_model)
    assert list_labels(project) == EXPECTED_LABELS


def test_damaged_fit_is_replaced_by_the_next_scan(project, finish_scan):
    load_current_model(project).fit_path.write_bytes(b"damaged")
    finish_scan(project)
    assert uses_survey(load_current_model(project).classifier_model)


def test_answering_one_of_two_species_leaves_the_other_named(project):
    image_ids = [index + 1 for index in range(BURST_COUNT) if list_clusters(index) == [0, 1]]
    record_answers(project, [Answer(image_id, "okapi") for image_id in image_ids], "Answer")
    apply_answers(project)
    assert list_labels(project) == EXPECTED_LABELS
