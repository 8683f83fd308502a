import os
import shutil
from collections import Counter
from dataclasses import replace

import pytest
import torch

from app.domain.records import Box
from app.errors import Cancelled, UserError
from app.reporting.training import (
    build_species_report,
    format_species_report,
    format_training_summary,
)
from app.workflows.annotation.boxes import add_box, list_example_images, list_manual_boxes
from app.workflows.annotation.decisions import confirm_boxes, reject_boxes, relabel_boxes
from app.workflows.annotation.examples import add_example_images
from app.workflows.annotation.species import add_species
from app.workflows.models.loading import load_current_model
from app.workflows.project.images import load_image
from app.workflows.scanning.scan import scan_directories
from app.workflows.training import dataset
from app.workflows.training.train import assess_species, train_base_checkpoint, train_model
from detector import (
    CrossValidationResult,
    compute_model_digest,
    load_model,
    select_diverse_indices,
)
from detector.config.model import OREFSDET, OreFsDetConfig
from detector.config.training import BASE_TRAINING_CONFIGS
from detector.utils.progress import ignore_progress
from tests.support.factories.examples import add_savanna_examples, list_results
from tests.support.factories.surveys import FakeDetection
from tests.support.factories.training_data import write_voc_dataset
from tests.support.helpers import list_single_animal_images, snapshot_directory


def get_top_boxes(project):
    return {
        result.relative_path: result.boxes[0] for result in list_results(project) if result.boxes
    }


def get_top_labels(project):
    return {result.relative_path: result.boxes[0].label for result in list_results(project)}


def list_annotations(project):
    return [list_manual_boxes(project, image.image_id) for image in list_example_images(project)]


def compute_current_digest(project):
    return compute_model_digest(load_current_model(project).model)


def test_imbalanced_training_classifies_both_species_and_examples_are_not_results(
    trained_project, source_directory, cpu_runtime
):
    scan_directories(trained_project, [source_directory], cpu_runtime)
    expected = {path.name: path.stem[:-1] for path in source_directory.iterdir()}
    assert get_top_labels(trained_project) == expected


def test_train_model_reclassifies_only_trained_species(
    project, source_directory, cpu_runtime, crop_network
):
    assert scan_directories(project, [source_directory], cpu_runtime).crops.embedded_count == 4
    add_savanna_examples(project, "zebra", 2)
    add_species(project, "species without boxes")
    annotations = list_annotations(project)
    moved_directory = source_directory.rename(source_directory.with_name("disconnected"))
    assert "in 4 scanned photos" in format_training_summary(train_model(project, cpu_runtime))
    expected = {
        "elephant0.jpg": "animal",
        "elephant1.jpg": "animal",
        "zebra0.jpg": "zebra",
        "zebra1.jpg": "zebra",
    }
    assert get_top_labels(project) == expected
    classifier = load_current_model(project).model.survey_classifier
    assert classifier.get_input_mask(classifier.crop_head, classifier.examples.descriptors).all()
    moved_directory.rename(source_directory)
    assert scan_directories(project, [source_directory], cpu_runtime).scanned_count == 4
    assert get_top_labels(project) == expected
    assert list_annotations(project) == annotations


def test_train_model_is_deterministic_and_overwrites_corrupt_file(trained_project, cpu_runtime):
    original_files = snapshot_directory(trained_project.models_directory)
    for path, data in original_files.items():
        path.write_bytes(data[:1000])
    train_model(trained_project, cpu_runtime)
    assert snapshot_directory(trained_project.models_directory) == original_files
    train_model(trained_project, cpu_runtime, seed=1)
    assert len(snapshot_directory(trained_project.models_directory)) == 2 * len(original_files)
    assert compute_current_digest(trained_project)[:8] not in path.name


def test_cancelled_training_leaves_project_unchanged(trained_project, cpu_runtime):
    def cancel_after_first_step(stage, done, total):
        if stage == "Training" and done == 1:
            raise Cancelled

    shutil.rmtree(trained_project.cache_directory)
    snapshot = snapshot_directory(trained_project.directory)
    with pytest.raises(Cancelled):
        train_model(trained_project, cpu_runtime, cancel_after_first_step, seed=5)
    shutil.rmtree(trained_project.cache_directory)
    assert snapshot_directory(trained_project.directory) == snapshot


def test_train_model_error_names_missing_example(trained_project, cpu_runtime):
    shutil.rmtree(trained_project.examples_directory)
    with pytest.raises(UserError, match=f"copy of {list_example_images(trained_project)[0].name}"):
        train_model(trained_project, cpu_runtime)


def test_feature_cache_decodes_only_new_images_and_does_not_change_model(
    trained_project, cpu_runtime, monkeypatch
):
    loaded_image_ids = []

    def record_image_load(project, image_id):
        loaded_image_ids.append(image_id)
        return load_image(project, image_id)

    path, bbox, _ = list_single_animal_images("zebra")[1]
    (new_image_id,) = add_example_images(trained_project, [path]).image_ids
    add_box(trained_project, new_image_id, "zebra", Box(*bbox))
    monkeypatch.setattr(dataset, "load_image", record_image_load)
    train_model(trained_project, cpu_runtime)
    assert loaded_image_ids == [new_image_id]
    cached_digest = compute_current_digest(trained_project)

    cache_paths = [*trained_project.cache_directory.rglob("*.reading")]
    for cache_path in cache_paths:
        cache_path.write_bytes(cache_path.read_bytes()[:-9])
    os.utime(next(trained_project.examples_directory.iterdir()), (0, 0))
    train_model(trained_project, cpu_runtime)
    assert len(loaded_image_ids) == 1 + len(cache_paths) == 6
    assert compute_current_digest(trained_project) == cached_digest


def test_feature_cache_replaces_entry_of_edited_image(trained_project, cpu_runtime):
    old_paths = set(trained_project.cache_directory.rglob("*.reading"))
    image_id = list_example_images(trained_project)[0].image_id
    add_box(trained_project, image_id, "zebra", Box(1, 1, 40, 40))
    train_model(trained_project, cpu_runtime)
    new_paths = set(trained_project.cache_directory.rglob("*.reading"))
    assert len(new_paths - old_paths) == len(old_paths - new_paths) == 1


def test_train_model_learns_from_relabeled_box_without_source_images(
    project, source_directory, cpu_runtime
):
    scan_directories(project, [source_directory], cpu_runtime)
    add_species(project, "zebra")
    relabel_boxes(project, [get_top_boxes(project)["zebra0.jpg"]], "zebra")
    shutil.rmtree(source_directory)
    train_model(project, cpu_runtime)
    assert list(get_top_labels(project).values()) == ["animal", "animal", "zebra", "zebra"]


def test_review_decisions_persist_after_training_and_rescan(
    trained_project, source_directory, cpu_runtime
):
    project = trained_project
    scan_directories(project, [source_directory], cpu_runtime)
    top_boxes = get_top_boxes(project)
    confirm_boxes(project, [top_boxes["zebra0.jpg"]])
    relabel_boxes(project, [top_boxes["zebra1.jpg"]], "animal")
    reject_boxes(project, list_results(project)[0].boxes)
    train_model(project, cpu_runtime)
    assert scan_directories(project, [source_directory], cpu_runtime).scanned_count == 4
    assert {path: (box.label, box.is_reviewed) for path, box in get_top_boxes(project).items()} == {
        "elephant1.jpg": ("elephant", False),
        "zebra0.jpg": ("zebra", True),
        "zebra1.jpg": ("animal", True),
    }
    model = load_current_model(project).model
    assert model.species_classifier.negative_mask[-1].tolist() == [True, False]
    # The rejected box was on an elephant, so it must not be learned as background.
    assert len(model.background_suppressor.embeddings) == 0


def test_boxes_in_one_image_count_as_one_burst(project, survey_builder, cpu_runtime):
    survey_builder.add_image(
        *(
            FakeDetection((60 * index, 0, 50, 50), species="okapi", cluster=index)
            for index in range(5)
        )
    )
    confirm_boxes(project, list_results(project)[0].boxes)
    assert "5 boxes from 1 burst" in train_model(project, cpu_runtime).reports[0].assessment


def test_select_diverse_indices_returns_no_duplicates():
    assert sorted(select_diverse_indices(torch.ones(3, 4) / 2, 5)) == [0, 1, 2]


def test_assess_species_reports_errors_per_species():
    names = ["okapi", "red duiker", "bay duiker", "bongo"]

    def format_report(species_index, burst_count, prediction_counts, **counts):
        result = CrossValidationResult(
            burst_ids=set(range(burst_count)),
            prediction_counts=Counter(prediction_counts),
            **counts,
        )
        assessment = assess_species(species_index, names, result)
        return format_species_report(build_species_report(assessment))

    okapi = format_report(0, 6, {0: 4}, box_count=6, night_count=1, day_count=5, missed_count=2)
    assert "Among the examples alone, it recognised 4 of 6" in okapi
    assert "Often missed" in okapi
    assert not any(text in okapi for text in ("confused", "No night", "No day", "other visits"))
    assert "can still miss visits" in format_report(0, 5, {0: 5}, box_count=5)
    duiker = format_report(1, 8, {1: 3, 2: 2, None: 2, 3: 1}, box_count=8, night_count=8)
    assert "Often confused with bay duiker" in duiker
    assert "bongo" not in duiker
    assert "Often left unidentified" in duiker
    assert "No day example" in duiker
    bongo = format_report(3, 1, {}, box_count=9, day_count=9)
    assert "Too few examples to say how well it does: 9 boxes from 1 burst." in bongo
    assert "other visits" in bongo
    assert "No night example" in bongo


def test_train_base_checkpoint_saves_model_and_deletes_work_directory(tmp_path, cpu_runtime):
    voc_directory = write_voc_dataset(tmp_path)
    config = replace(BASE_TRAINING_CONFIGS[OREFSDET], view_count=3, epochs=1)

    def train_checkpoint(output_path):
        train_base_checkpoint(
            voc_directory, output_path, OreFsDetConfig(), config, cpu_runtime, ignore_progress
        )

    with pytest.raises(UserError, match="is a folder"):
        train_checkpoint(tmp_path)
    with pytest.raises(UserError, match="does not exist"):
        train_checkpoint(tmp_path / "missing" / "base")
    train_checkpoint(tmp_path / "base")
    assert load_model(tmp_path / "base").config.architecture == OREFSDET
    assert not (tmp_path / "base.training").exists()
