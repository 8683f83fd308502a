import os
import pickle

import pytest
import torch

from app.domain.filters import ResultFilter
from app.errors import Cancelled, UserError
from app.workflows.annotation.species import list_species_counts, rename_species
from app.workflows.models.management import activate_model, export_model, import_model
from app.workflows.models.registry import list_models
from app.workflows.scanning.scan import scan_directories
from detector.errors import ModelFileError
from tests.support.factories.examples import list_results
from tests.support.factories.model_files import write_model_file
from tests.support.helpers import snapshot_directory

# Each case is (config overrides, tensor overrides).
INVALID_MODELS = {
    "string threshold": ({"threshold": "0.2"}, {}),
    "NaN threshold": ({"threshold": float("nan")}, {}),
    "integer for a boolean": ({"crop_pass": 1}, {}),
    "path as backbone": ({"trunk": "../trunk"}, {}),
    "list as architecture": ({"architecture": []}, {}),
    "unknown config key": ({"__class__": "os.system"}, {}),
    "integer species": ({"species": [1, 2]}, {}),
    "string as species list": ({"species": "ab"}, {}),
    "lone surrogate in species": ({"species": ["okapi", "a\ud800"]}, {}),
    "more species than weights": ({"species": ["a", "b", "c"]}, {}),
    "NaN weights": ({}, {"namer.bars": torch.full([2], torch.nan)}),
    "fewer support labels than supports": ({}, {"namer.support_species": torch.arange(2)}),
    "support label out of range": ({}, {"namer.support_species": torch.arange(4)}),
    "fractional support labels": ({}, {"namer.support_species": torch.tensor([0, 0.5, 1, 1.5])}),
    "wrong support dimension": ({}, {"namer.supports": torch.ones(4, 5)}),
    "scalar for a matrix": ({}, {"scenery.embeddings": torch.tensor(1.0)}),
    "negatives without a mask": ({}, {"namer.strangers": torch.ones(3, 768)}),
    "unknown tensor": ({}, {"extra": torch.ones(1)}),
}


def assert_import_rejected(project, path, error_type=ModelFileError):
    snapshot = snapshot_directory(path.parent)
    with pytest.raises(error_type):
        import_model(project, path)
    assert snapshot_directory(path.parent) == snapshot


@pytest.mark.parametrize("case", INVALID_MODELS)
def test_import_model_rejects_invalid_model_with_valid_checksum(project, tmp_path, case):
    path = write_model_file(tmp_path / "model.safetensors", *INVALID_MODELS[case])
    assert_import_rejected(project, path)


def test_import_model_rejects_reserved_species_name(project, tmp_path):
    path = write_model_file(tmp_path / "model.safetensors", {"species": ["okapi", "Person"]})
    assert_import_rejected(project, path, UserError)


@pytest.mark.parametrize("serialize", [pickle.dump, torch.save])
def test_import_model_does_not_execute_pickle(project, tmp_path, serialize):
    class DirectoryCreator:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "created"),)

    path = tmp_path / "model.safetensors"
    with path.open("wb") as file:
        serialize(DirectoryCreator(), file)
    assert_import_rejected(project, path)


def test_import_model_does_not_use_species_names_as_paths(project, tmp_path):
    species_names = ["../../con", str(tmp_path / "created")]
    path = write_model_file(tmp_path / "model.safetensors", {"species": species_names})
    snapshot = snapshot_directory(tmp_path)
    import_model(project, path)
    assert [species.name for species in list_species_counts(project)] == species_names
    model_paths = [*project.models_directory.iterdir()]
    new_paths = snapshot_directory(tmp_path).keys() - snapshot.keys()
    assert new_paths == {project.models_directory, *model_paths}
    assert not any("con" in model_path.name for model_path in model_paths)


def test_import_model_stays_current_if_reclassification_is_cancelled(
    project, survey_builder, tmp_path
):
    def cancel_job(stage, done, total):
        raise Cancelled

    survey_builder.add_image()
    summary = import_model(project, write_model_file(tmp_path / "model.safetensors"), cancel_job)
    assert summary.species_count == 2
    assert summary.reclassification.is_cancelled
    assert [model.is_current for model in list_models(project)] == [True, False]


def test_exported_model_has_current_species_names(
    trained_project, project, source_directory, cpu_runtime, tmp_path
):
    path = tmp_path / "shared.safetensors"
    rename_species(trained_project, 1, "plains zebra", "")
    export_model(trained_project, list_models(trained_project)[0].id, path)
    scan_directories(project, [source_directory], cpu_runtime)
    import_model(project, path)
    top_labels = [result.boxes[0].label for result in list_results(project)]
    assert top_labels == ["elephant", "elephant", "plains zebra", "plains zebra"]
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(ModelFileError, match="missing or damaged"):
        import_model(project, path)
    assert len(list_models(project)) == 2
    with pytest.raises(UserError, match="built-in"):
        export_model(project, None, path)


def test_activate_model_reproduces_scan_classification(
    trained_project, source_directory, cpu_runtime
):
    scan_directories(trained_project, [source_directory], cpu_runtime)
    expected = list_results(trained_project, ResultFilter(threshold=0))
    trained_model, _ = list_models(trained_project)
    activate_model(trained_project, None)
    assert {result.boxes[0].label for result in list_results(trained_project)} == {"animal"}
    assert activate_model(trained_project, trained_model.id).image_count == 4
    assert list_results(trained_project, ResultFilter(threshold=0)) == expected
