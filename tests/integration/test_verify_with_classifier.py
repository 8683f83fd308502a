"""The Verify page with a real classifier. It knows cluster 0, and cluster 1 is a new pose of it."""

import shutil

import pytest
import torch

from app.reporting.models import OUTDATED_MODEL_NOTICE
from app.workflows.inference.explain import compute_box_probabilities
from app.workflows.models.loading import load_current_model
from app.workflows.models.management import import_model
from app.workflows.project.lifecycle import create_project, open_project
from detector.config.survey import SURVEY_CONFIG
from tests.support.factories.answers import list_labels
from tests.support.factories.bursts import add_burst, write_cluster_model
from tests.support.factories.examples import list_results
from tests.support.factories.surveys import SurveyBuilder

CLUSTER_COUNT = 10
BURST_COUNT = SURVEY_CONFIG.min_sample_size
NEW_POSE_INDICES = range(1, BURST_COUNT, CLUSTER_COUNT)


@pytest.fixture(scope="module")
def template_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("survey")
    project = create_project(directory / "project")
    builder = SurveyBuilder(project, directory / "cards")
    for index in range(BURST_COUNT):
        add_burst(builder, index, [(index % CLUSTER_COUNT, 0.9)])
    import_model(project, write_cluster_model(directory / "model.safetensors", {"okapi": 0}))
    return project.directory


@pytest.fixture
def project(template_directory, tmp_path):
    return open_project(shutil.copytree(template_directory, tmp_path / "project"))


def test_answers_rerank_and_rename_and_undo_on_another_page_restores_names(driver, project):
    page = driver.show_project(project, "Verify")
    original_labels = list_labels(project)
    *answered_indices, unanswered_index = NEW_POSE_INDICES
    assert original_labels[unanswered_index] == "animal"
    assert page.candidate_list.ranking.is_trained

    page.grid.tile_model.set_keys(answered_indices)
    page.grid.selectAll()
    driver.press_keys("Y")
    assert page.candidate_list.ranking.probabilities[unanswered_index] > 0.5
    assert list_labels(project)[unanswered_index] == "okapi"
    assert page.completeness_label.text().startswith("9 visits confirmed, 11 named but unverified")

    driver.open_page("Results")
    driver.press_keys("Ctrl+Z")
    assert list_labels(project) == original_labels


def test_outdated_model_is_offered_the_upgrade(driver, project, run_cli, monkeypatch, tmp_path):
    load_current_model(project).fit_path.unlink()
    warnings = []
    monkeypatch.setattr("app.commands.review.print_warning", warnings.append)
    run_cli("candidates", project.directory, "okapi", tmp_path / "list.csv")
    assert warnings == [OUTDATED_MODEL_NOTICE]
    page = driver.show_project(project, "Train")
    assert driver.view.job_bar.status_label.text() == OUTDATED_MODEL_NOTICE
    assert page.upgrade_banner.isVisible()


def test_explanation_recomputes_the_probability_that_the_results_store(project):
    for result in list_results(project)[:3]:
        (box,) = result.boxes
        embedding = torch.zeros(768)  # used only for a box that has no stored embedding
        (probability,) = compute_box_probabilities(project, box.classifier_model_id, box, embedding)
        assert float(probability) == pytest.approx(box.species_score, abs=1e-3)
