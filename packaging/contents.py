"""Files and modules of the bundle that PyInstaller cannot find by following imports."""

import re
from importlib.util import find_spec
from pathlib import Path

PROJECT_ROOT = Path(__file__).resolve().parent.parent
STAGING_DIRECTORY = PROJECT_ROOT / "build" / "bundle"
ICON_PATH = STAGING_DIRECTORY / "rarecam.png"
WEIGHTS_DIRECTORY = STAGING_DIRECTORY / "weights"
NOTICES_PATH = STAGING_DIRECTORY / "THIRD-PARTY-NOTICES.txt"
# File names are case-insensitive on Windows and macOS, where "rarecam" would equal "RareCam".
GUI_EXECUTABLE = "RareCam"
CLI_EXECUTABLE = "rarecam-cli"

EXCLUDED_MODULES = [
    *("triton", "openvino_telemetry", "hf_xet"),  # Disabled at run time.
    "readline",  # GPL-licensed.
    # Optional imports of the bundled libraries.
    *("IPython", "cv2", "hypothesis", "jax", "matplotlib", "mypy", "pandas", "pytest", "scipy"),
    *("tensorflow", "tkinter", "transformers", "ultralytics"),
]
_SHARED_LIBRARY_PATTERN = re.compile(r"\.(so(\.\d+)*|dylib|dll|pyd)$")
_UNUSED_PLUGIN_PATTERN = re.compile(r"openvino_intel_[gn]pu")

# PyInstaller's (source path, destination directory) pairs.
type BundleEntries = list[tuple[str, str]]


def list_project_modules() -> list[str]:
    """Return every source module, because the GUI and the CLI import some dynamically."""
    packages = ("app", "detector", "resources")
    paths = (path for package in packages for path in _list_source_files(package))
    names = (".".join(path.relative_to(PROJECT_ROOT).with_suffix("").parts) for path in paths)
    return [name.removesuffix(".__init__") for name in names if ".versions." not in name]


def list_data_files() -> BundleEntries:
    """Return the project's files that are read at run time, and the staged backbone weights."""
    paths = [
        *_list_source_files("app/catalogue/migrations"),  # Alembic loads these by path.
        *_list_source_files("detector"),  # Cache keys include a checksum of these.
        *PROJECT_ROOT.glob("detector/backbones/*.safetensors"),
        *PROJECT_ROOT.glob("resources/*.safetensors"),
        *PROJECT_ROOT.glob("resources/*.md"),
        *PROJECT_ROOT.glob("docs/*.md"),
        *PROJECT_ROOT.glob("docs/pictures/*.png"),
    ]
    weights = [
        (str(path), "detector/backbones") for path in WEIGHTS_DIRECTORY.glob("*.safetensors")
    ]
    return _to_bundle_entries(paths, PROJECT_ROOT) + weights


def list_shared_libraries() -> BundleEntries:
    """Return the dynamically loaded libraries of torchvision, OpenVINO and CUDA."""
    entries: BundleEntries = []
    for package in ("torchvision", "openvino", "nvidia"):
        spec = find_spec(package)
        for directory in map(Path, (spec and spec.submodule_search_locations) or []):
            paths = [
                path
                for path in sorted(directory.rglob("*"))
                if _SHARED_LIBRARY_PATTERN.search(path.name)
                and not _UNUSED_PLUGIN_PATTERN.search(path.name)
            ]
            entries += _to_bundle_entries(paths, directory.parent)
    return entries


def _list_source_files(directory: str) -> list[Path]:
    return sorted((PROJECT_ROOT / directory).rglob("*.py"))


def _to_bundle_entries(paths: list[Path], base_directory: Path) -> BundleEntries:
    return [(str(path), path.parent.relative_to(base_directory).as_posix()) for path in paths]
