"""The PyInstaller spec for all platforms. build.py stages its inputs and runs it."""

import sys
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

import contents
import notices
from PyInstaller.building.api import COLLECT, EXE, PYZ
from PyInstaller.building.build_main import Analysis
from PyInstaller.building.osx import BUNDLE
from PyInstaller.utils.hooks import collect_data_files, collect_submodules, copy_metadata

# `rarecam doctor` reads these versions.
metadata_packages = ["rarecam", "torchvision", "timm", "PySide6-Essentials", "SQLAlchemy", "pillow"]
metadata_packages += ["openvino"] if find_spec("openvino") else []
analysis = Analysis(
    [str(contents.PROJECT_ROOT / "main.py")],
    pathex=[str(contents.PROJECT_ROOT)],
    binaries=contents.list_shared_libraries(),
    datas=contents.list_data_files()
    + collect_data_files("chardet")
    + [entry for name in metadata_packages for entry in copy_metadata(name)],
    # The compiled modules of chardet hide their imports, and so does rapidjson.
    hiddenimports=[
        *contents.list_project_modules(),
        *collect_submodules("chardet"),
        "decimal",
        "uuid",
    ],
    excludes=contents.EXCLUDED_MODULES,
)
# direct_url.json would leak the path or URL that the package was installed from.
analysis.datas = [entry for entry in analysis.datas if Path(entry[0]).name != "direct_url.json"]
notices.write_notices(
    contents.NOTICES_PATH,
    module_paths=[Path(source) for _, source, _ in analysis.pure + analysis.datas],
    library_paths=[Path(source) for _, source, _ in analysis.binaries],
)

modules = PYZ(analysis.pure)
executables = [
    EXE(
        modules,
        analysis.scripts,
        name=name,
        console=name == contents.CLI_EXECUTABLE,
        icon=None if sys.platform == "linux" else str(contents.ICON_PATH),
        exclude_binaries=True,
        upx=False,
    )
    for name in (contents.GUI_EXECUTABLE, contents.CLI_EXECUTABLE)
]
collection = COLLECT(*executables, analysis.binaries, analysis.datas, name="RareCam", upx=False)
if sys.platform == "darwin":
    BUNDLE(
        collection,
        [(contents.NOTICES_PATH.name, str(contents.NOTICES_PATH), "DATA")],
        name="RareCam.app",
        icon=str(contents.ICON_PATH),
        version=version("rarecam"),
        # PyInstaller marks an app that contains a console executable as background-only.
        info_plist={"CFBundleExecutable": contents.GUI_EXECUTABLE, "LSBackgroundOnly": False},
    )
