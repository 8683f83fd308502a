"""Models are trained on reviewed synthetic detections, so no test runs a network on an image."""

import shutil
from datetime import datetime, timedelta

import pytest

from app.workflows.annotation.decisions import clear_review, relabel_boxes
from app.workflows.annotation.species import (
    get_scientific_names,
    list_species_counts,
    rename_species,
)
from app.workflows.models.loading import load_current_model
from app.workflows.models.management import export_model, import_model
from app.workflows.models.registry import list_models
from app.workflows.project.lifecycle import create_project
from app.workflows.training.train import train_model
from detector.config.model import AR_FSOD, OREFSDET
from tests.support.factories.examples import list_results
from tests.support.factories.surveys import FakeDetection, SurveyBuilder

SPECIES = ("okapi", "bongo", "duiker")


def create_survey(directory, species, scientific_name=""):
    """Return a project with two bursts of each of `SPECIES`, and one labeled box of `species`."""
    project = create_project(directory)
    builder = SurveyBuilder(project, directory / "cards", [species])
    rename_species(project, 1, species, scientific_name)
    # Each project gets different embeddings of the same clusters.
    builder.image_count = 10 * SPECIES.index(species)
    for index in range(2 * len(SPECIES)):
        time = datetime(2026, 1, 1) + timedelta(hours=index)
        builder.add_image(FakeDetection(cluster=index // 2), time=time)
    relabel_boxes(project, list_results(project)[2 * SPECIES.index(species)].boxes, species)
    shutil.rmtree(builder.directory)
    return project


def list_predicted_labels(project):
    """Return the label of each species' unreviewed burst."""
    return [result.boxes[0].label for result in list_results(project)[1::2]]


def export_current_model(project, path):
    (model,) = (model for model in list_models(project) if model.is_current)
    export_model(project, model.id, path)
    return path


def get_species_id(project, name):
    return next(species.id for species in list_species_counts(project) if species.name == name)


@pytest.fixture(scope="module")
def model_paths(tmp_path_factory, cpu_runtime):
    directory = tmp_path_factory.mktemp("colleagues")
    paths = {}
    for species, scientific_name, architecture in (
        ("bongo", "Tragelaphus eurycerus", AR_FSOD),
        ("duiker", "Cephalophus dorsalis", OREFSDET),
    ):
        project = create_survey(directory / species, species, scientific_name)
        train_model(project, cpu_runtime.to_fp32(), architecture=architecture)
        paths[species] = export_current_model(project, directory / f"{species}.safetensors")
    return paths


@pytest.fixture
def project(tmp_path):
    return create_survey(tmp_path / "project", "okapi", "Okapia johnstoni")


@pytest.fixture
def run_training(project, cpu_runtime):
    return lambda: train_model(project, cpu_runtime.to_fp32(), architecture=AR_FSOD)


@pytest.mark.parametrize(
    "steps",
    [
        ("train", "bongo", "duiker"),
        ("duiker", "bongo", "train"),
    ],
)
def test_every_order_of_training_and_importing_keeps_all_species(
    project, model_paths, run_training, tmp_path, steps
):
    for step in steps:
        run_training() if step == "train" else import_model(project, model_paths[step])
    assert list_predicted_labels(project) == [*SPECIES]
    assert len(load_current_model(project).model.species_classifier.supports) == len(SPECIES)
    assert len(list_models(project)) <= len(steps) + 1

    recipient = create_project(tmp_path / "recipient")
    import_model(recipient, export_current_model(project, tmp_path / "merged.safetensors"))
    assert get_scientific_names(recipient) == get_scientific_names(project)
    assert [get_scientific_names(recipient)[name] for name in SPECIES] == [
        "Okapia johnstoni",
        "Tragelaphus eurycerus",
        "Cephalophus dorsalis",
    ]


def test_renamed_species_survives_training_and_a_second_import(project, model_paths, run_training):
    import_model(project, model_paths["bongo"])
    rename_species(project, get_species_id(project, "bongo"), "mountain bongo", "T. e. isaaci")
    assert "imported model" in run_training().reports[-1].assessment
    import_model(project, model_paths["bongo"])
    assert list_predicted_labels(project) == ["okapi", "mountain bongo", "animal"]
    assert [(row.name, row.scientific_name) for row in list_species_counts(project)[1:]] == [
        ("mountain bongo", "T. e. isaaci")
    ]


def test_training_forgets_withdrawn_examples_and_pools_a_shared_species(
    project, model_paths, run_training
):
    run_training()
    import_model(project, model_paths["bongo"])
    clear_review(project, [list_results(project)[0].image_id])
    relabel_boxes(project, list_results(project)[2].boxes, "bongo")
    run_training()
    assert list_predicted_labels(project) == ["animal", "bongo", "animal"]
    assert load_current_model(project).model.species_classifier.support_species.tolist() == [0, 0]
