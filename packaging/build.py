"""Build the desktop bundle for this system, in dist/.

python -m pip install ".[bundle]"
python packaging/build.py
"""

import os
import shutil
import sys
from pathlib import Path

from contents import ICON_PATH, NOTICES_PATH, PROJECT_ROOT, STAGING_DIRECTORY, WEIGHTS_DIRECTORY

PACKAGING_DIRECTORY = Path(__file__).resolve().parent
BUNDLE_DIRECTORY = PROJECT_ROOT / "dist" / "RareCam"


def stage_resources() -> None:
    import icon

    from detector.backbones.registry import download_required_weights
    from detector.utils.progress import ignore_progress

    shutil.rmtree(WEIGHTS_DIRECTORY, ignore_errors=True)
    download_required_weights(ignore_progress, output_directory=WEIGHTS_DIRECTORY)
    icon.write_icon(ICON_PATH)


def run_pyinstaller() -> None:
    import PyInstaller.__main__

    # PyInstaller may import OpenVINO, which sends telemetry unless CI is set.
    os.environ["CI"] = "true"
    path_options = [
        "--workpath",
        str(STAGING_DIRECTORY),
        "--distpath",
        str(BUNDLE_DIRECTORY.parent),
    ]
    PyInstaller.__main__.run(
        [str(PACKAGING_DIRECTORY / "rarecam.spec"), "--noconfirm", "--clean", *path_options]
    )


def copy_top_level_files() -> None:
    """Copy the notices, and on Linux the desktop entry, next to the executables."""
    shutil.copy(NOTICES_PATH, BUNDLE_DIRECTORY)
    if sys.platform == "linux":
        for path in (
            ICON_PATH,
            PACKAGING_DIRECTORY / "rarecam.desktop",
            PACKAGING_DIRECTORY / "add-to-menu.sh",
        ):
            shutil.copy(path, BUNDLE_DIRECTORY)
        (BUNDLE_DIRECTORY / "add-to-menu.sh").chmod(0o755)


if __name__ == "__main__":
    # Take precedence over an installed RareCam, which may be older than this checkout.
    sys.path.insert(1, str(PROJECT_ROOT))
    stage_resources()
    run_pyinstaller()
    copy_top_level_files()
    print(f"Built {BUNDLE_DIRECTORY}.")
