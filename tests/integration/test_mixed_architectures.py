"""Projects in which one architecture detects and a model of the other architecture classifies."""

import re

from app.workflows.export.results import export_results
from app.workflows.inference.explain import explain_box
from app.workflows.inference.predictor_cache import PredictorCache
from app.workflows.models.loading import load_current_model
from app.workflows.models.management import activate_model, export_model, import_model
from app.workflows.models.registry import get_default_architecture, list_models
from app.workflows.scanning.scan import scan_directories
from app.workflows.training.train import train_model
from detector.config.model import AR_FSOD, OREFSDET
from tests.support.factories.examples import add_savanna_examples, list_results
from tests.support.helpers import read_csv

EXPECTED_LABELS = ["elephant", "elephant", "zebra", "zebra"]


def list_top_labels(project):
    return [result.boxes[0].label for result in list_results(project)]


def get_exported_model_names(project, directory):
    """Return the values of the CSV export's `model` column, without their digests."""
    path = directory / "results.csv"
    export_results(project, path, "csv", overwrite=True)
    return {re.sub("-[0-9a-f]{8}", "", row["model"]) for row in read_csv(path)}


def load_current_models(project):
    return [load_current_model(project, architecture) for architecture in (AR_FSOD, OREFSDET)]


def test_orefsdet_scan_is_classified_by_ar_fsod_model(
    trained_project, source_directory, cpu_runtime, tmp_path
):
    project = trained_project
    scan_directories(project, [source_directory], cpu_runtime, architecture=OREFSDET)
    assert list_top_labels(project) == EXPECTED_LABELS
    assert get_exported_model_names(project, tmp_path) == {"orefsdet-base+ar-fsod"}
    assert get_default_architecture(project) == AR_FSOD
    assert get_default_architecture(project, prefer_last_scan=True) == OREFSDET
    result = list_results(project)[0]
    explanation = explain_box(
        PredictorCache(project), result.boxes[0], result.detector_model_id, "elephant", cpu_runtime
    )
    assert explanation.probability > 0.5
    assert explanation.heatmap.getextrema()[1] == 255
    assert len(set(explanation.examples)) == 3


def test_orefsdet_model_reclassifies_ar_fsod_scan_and_transfers_to_other_project(
    project, trained_project, source_directory, cpu_runtime, tmp_path
):
    scan_directories(project, [source_directory], cpu_runtime)
    for species in ("zebra", "elephant"):
        add_savanna_examples(project, species, 2)
    train_model(project, cpu_runtime, architecture=OREFSDET)
    assert list_top_labels(project) == EXPECTED_LABELS
    assert get_exported_model_names(project, tmp_path) == {"ar-fsod-base+orefsdet"}
    orefsdet_model, _ = list_models(project)
    assert orefsdet_model.name == "Model 1 (Fast)"

    model_path = tmp_path / "model.safetensors"
    export_model(project, orefsdet_model.id, model_path)
    import_model(trained_project, model_path)
    scan_directories(trained_project, [source_directory], cpu_runtime)
    assert list_top_labels(trained_project) == EXPECTED_LABELS
    assert get_exported_model_names(trained_project, tmp_path) == {"orefsdet"}

    imported_model, ar_fsod_model, _ = list_models(trained_project)
    activate_model(trained_project, ar_fsod_model.id)
    assert [len(model.outputs) for model in load_current_models(trained_project)] == [2, 0]
    activate_model(trained_project, imported_model.id)
    assert [len(model.outputs) for model in load_current_models(trained_project)] == [2, 2]
    activate_model(trained_project, None)
    models = load_current_models(trained_project)
    assert [project_model.model.config.species for project_model in models] == [(), ()]
    assert get_default_architecture(trained_project) == OREFSDET
