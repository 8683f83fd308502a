"""Checks of the packaging scripts that need no built bundle."""

import os
import shutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

from app.cli import main
from tests.support.helpers import PROJECT_ROOT

PACKAGING_DIRECTORY = PROJECT_ROOT / "packaging"


@pytest.fixture(autouse=True)
def add_packaging_to_path(monkeypatch):
    monkeypatch.syspath_prepend(PACKAGING_DIRECTORY)


def test_bundle_includes_dynamically_loaded_files():
    contents = import_module("contents")
    entries = [*contents.list_data_files(), *contents.list_shared_libraries()]
    paths = [Path(directory, Path(source).name) for source, directory in entries]
    for pattern in (
        "app/catalogue/migrations/env.py",
        "app/catalogue/migrations/versions/0001_*.py",
        "detector/runtime/quantization.py",
        "detector/backbones/dinov2-small-ranges.safetensors",
        "resources/ar-fsod-voc.safetensors",
        "resources/orefsdet-voc.safetensors",
        "docs/first-survey.md",
        "docs/pictures/results.png",
        "torchvision/_C*",
    ):
        assert any(path.match(pattern) for path in paths), pattern
    assert {"app.workflows.scanning.scan", "resources"} <= {*contents.list_project_modules()}


def test_notices_list_only_bundled_packages(tmp_path):
    (tmp_path / "libstray.so").touch()
    module_paths = [Path(import_module("sqlalchemy").__file__)]
    import_module("notices").write_notices(
        tmp_path / "notices", module_paths, [tmp_path / "libstray.so"]
    )
    text = (tmp_path / "notices").read_text(encoding="utf-8")
    assert all(name in text for name in ("DINOv2", "SQLAlchemy authors", "libstray.so"))
    assert "\npytest " not in text


def test_every_dependency_has_a_lower_bound():
    pins = subprocess.check_output(
        [sys.executable, PACKAGING_DIRECTORY / "lowest.py"], text=True
    ).splitlines()
    assert pins
    assert all("==" in pin.partition(";")[0] for pin in pins)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has desktop entries")
def test_desktop_entry_escapes_the_install_directory(tmp_path):
    directory = tmp_path / 'My "$5" kit'
    directory.mkdir()
    for name in ("add-to-menu.sh", "rarecam.desktop"):
        shutil.copy(PACKAGING_DIRECTORY / name, directory)
    environment = os.environ | {"XDG_DATA_HOME": str(tmp_path)}
    subprocess.run(["sh", directory / "add-to-menu.sh"], env=environment, check=True)
    lines = (tmp_path / "applications" / "rarecam.desktop").read_text().splitlines()
    assert rf'Exec="{tmp_path}/My \\"\\$5\\" kit/RareCam"' in lines
    assert f"Icon={directory}/rarecam.png" in lines


def test_main_replaces_missing_standard_streams(project, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "stdout", None)
    monkeypatch.setattr(sys, "stderr", None)
    arguments = ["export", str(project.directory), str(tmp_path / "results.csv")]
    monkeypatch.setattr(sys, "argv", ["rarecam", *arguments])
    with pytest.raises(SystemExit):
        main()
    with sys.stdout, sys.stderr:
        assert sys.stderr.write("ខ្លា")
