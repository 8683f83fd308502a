"""Fixtures shared by the whole suite.

Project imports are local to each fixture, so that `tests/detector` loads nothing from `app` and
tests that run no network do not load torch.
"""

import os
import shutil
import sys
from importlib.resources import files

import pytest

from detector.config.model import ModelConfig
from detector.utils.process import configure_torch_environment
from tests.support.helpers import assert_single_line_message, list_single_animal_images
from tests.support.shortcuts import disable_disk_flushes, memoize_networks, shorten_fine_tunes

os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
configure_torch_environment()


def apply_network_shortcuts(patch):
    shorten_fine_tunes(patch)
    # Collection has loaded torch by now, unless no selected test module needs it.
    if "torch" in sys.modules:
        memoize_networks(patch)


def create_base_predictor(architecture, runtime):
    from detector.inference.predictor import Predictor
    from detector.models.checkpoint import load_model

    return Predictor(load_model(files("resources") / f"{architecture}-voc.safetensors"), runtime)


@pytest.fixture(autouse=True)
def isolate_state_directory(tmp_path_factory, monkeypatch):
    """Redirect the log file away from the developer's own state directory."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.getbasetemp() / "state"))


@pytest.fixture(scope="session", autouse=True)
def disable_crop_network():
    """Skip DINOv2-base, whose embeddings affect only a survey of hundreds of bursts."""
    original = ModelConfig.uses_crop_embedder
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ModelConfig, "uses_crop_embedder", False)
        yield original


@pytest.fixture
def crop_network(disable_crop_network, monkeypatch):
    """Run DINOv2-base in this test, as the application does."""
    monkeypatch.setattr(ModelConfig, "uses_crop_embedder", disable_crop_network)


@pytest.fixture(scope="session", autouse=True)
def unsynchronized_catalogues():
    with pytest.MonkeyPatch.context() as patch:
        if "app" in sys.modules:
            disable_disk_flushes(patch)
        yield


@pytest.fixture(scope="session", autouse=True)
def network_shortcuts():
    """The `MonkeyPatch` that holds the shortcuts of `tests.support.shortcuts`."""
    with pytest.MonkeyPatch.context() as patch:
        apply_network_shortcuts(patch)
        yield patch


@pytest.fixture
def unmodified_networks(network_shortcuts):
    """Compile, run and fine-tune every network in this test as the application does."""
    network_shortcuts.undo()
    yield
    apply_network_shortcuts(network_shortcuts)


@pytest.fixture
def log_file():
    from app.log import get_log_path

    return get_log_path()


@pytest.fixture(scope="session")
def empty_project_directory(tmp_path_factory):
    from app.workflows.project.lifecycle import create_project

    return create_project(tmp_path_factory.mktemp("empty") / "project").directory


@pytest.fixture
def project(empty_project_directory, tmp_path):
    """A new project. Copying one is ten times faster than running the migrations."""
    from app.workflows.project.lifecycle import open_project

    return open_project(shutil.copytree(empty_project_directory, tmp_path / "project"))


@pytest.fixture(scope="session")
def cpu_runtime():
    from detector.runtime.devices import Runtime

    return Runtime.select_device("cpu")


@pytest.fixture(scope="session")
def ar_fsod_predictor(cpu_runtime):
    return create_base_predictor("ar-fsod", cpu_runtime)


@pytest.fixture(scope="session")
def orefsdet_predictor(cpu_runtime):
    return create_base_predictor("orefsdet", cpu_runtime)


@pytest.fixture(scope="session", params=["ar_fsod_predictor", "orefsdet_predictor"])
def base_predictor(request):
    """The base predictor of each architecture in turn."""
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def trained_project_directory(tmp_path_factory, cpu_runtime):
    from app.workflows.project.lifecycle import create_project
    from app.workflows.training.train import train_model
    from tests.support.factories.examples import add_savanna_examples

    project = create_project(tmp_path_factory.mktemp("trained") / "project")
    add_savanna_examples(project, "zebra", 1)
    add_savanna_examples(project, "elephant", 3)
    train_model(project, cpu_runtime)
    return project.directory


@pytest.fixture
def trained_project(trained_project_directory, tmp_path):
    """A private copy of a project trained on one zebra box and three elephant boxes."""
    from app.workflows.project.lifecycle import open_project

    return open_project(shutil.copytree(trained_project_directory, tmp_path / "trained"))


@pytest.fixture
def source_directory(tmp_path):
    """A directory of four images that no fixture trains on, named after their species."""
    directory = tmp_path / "card"
    directory.mkdir()
    for species in ("zebra", "elephant"):
        for index, (path, _, _) in enumerate(list_single_animal_images(species)[-2:]):
            shutil.copyfile(path, directory / f"{species}{index}.jpg")
    return directory


@pytest.fixture
def survey_builder(project, tmp_path):
    from tests.support.factories.surveys import SurveyBuilder

    return SurveyBuilder(project, tmp_path / "cards")


@pytest.fixture
def run_cli(monkeypatch, capsys):
    """A function that runs a command and returns its stdout, or with `fails` its error message."""
    from app.cli import main

    def run_command(*arguments, fails=False):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["rarecam", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_info:
            main()
        stdout = capsys.readouterr().out
        if fails:
            return assert_single_line_message(exit_info.value.code)
        assert exit_info.value.code == 0
        return stdout

    return run_command


@pytest.fixture(scope="session")
def downloaded_weights_directory(tmp_path_factory):
    from detector import download_required_weights
    from detector.utils.progress import ignore_progress

    directory = tmp_path_factory.mktemp("weights")
    download_required_weights(ignore_progress, output_directory=directory)
    return directory


@pytest.fixture
def weights_directory(downloaded_weights_directory, tmp_path, monkeypatch):
    """A directory as `download --to` fills it. The hub is then offline and its cache is empty.

    Its files are hard links that other tests share, so replace one instead of writing to it.
    """
    from huggingface_hub import constants

    directory = shutil.copytree(
        downloaded_weights_directory, tmp_path / "weights", copy_function=os.link
    )
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_ASSETS_CACHE", str(tmp_path / "assets"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    return directory
