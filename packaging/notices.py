"""Generating the third-party notices from the files in a bundle."""

import platform
import re
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from importlib.metadata import Distribution, distributions
from pathlib import Path

PREFACE_PATH = Path(__file__).with_name("notices-preface.txt")
_LICENSE_FILE_PATTERN = re.compile(r"licen[cs]e|copying|notice|third.party", re.IGNORECASE)
_LICENSE_SUFFIXES = ("", ".txt", ".md", ".rst", ".apache", ".apache2", ".bsd", ".mit", ".psf")
# Debian's copyright files refer to these texts, and Qt's wheels omit the LGPL.
_COMMON_LICENSES_DIRECTORY = Path("/usr/share/common-licenses")

type Section = tuple[str, str]


def write_notices(
    output_path: Path, module_paths: Iterable[Path], library_paths: Iterable[Path]
) -> None:
    """Write the licenses of the packages that own `module_paths` and `library_paths`."""
    unowned_paths = {path for path in library_paths if path.is_absolute()}
    bundled = {*module_paths, *unowned_paths}
    sections = [_build_python_section()]
    for package in sorted(distributions(), key=lambda package: package.name.lower()):
        package_files = {Path(str(file.locate())) for file in package.files or []}
        # PyInstaller contributes the bootloader, which is not among the paths.
        if package.name == "pyinstaller" or (package_files & bundled and package.name != "rarecam"):
            sections.append(_build_package_section(package))
        unowned_paths -= package_files
    sections += _build_system_sections(unowned_paths)
    sections += [(path.name, _read_text(path)) for path in _list_common_licenses()]
    parts = [f"{'=' * 80}\n{title}\n{'=' * 80}\n\n{text.strip()}\n" for title, text in sections]
    output_path.write_text("\n".join([_read_text(PREFACE_PATH), *parts]), encoding="utf-8")


def _build_python_section() -> Section:
    directories = sysconfig.get_path("stdlib"), sys.base_prefix
    paths = (Path(directory, "LICENSE.txt") for directory in directories)
    text = next((_read_text(path) for path in paths if path.is_file()), "Licence: PSF-2.0")
    return f"Python {platform.python_version()}", text


def _build_package_section(package: Distribution) -> Section:
    fields = ("License-Expression", "License", "Classifier", "Home-page", "Project-URL")
    lines = [
        f"{field}: {value}"
        for field in fields
        for value in package.metadata.get_all(field) or []
        if field != "Classifier" or value.startswith("License")
    ]
    for file in package.files or []:
        path = Path(str(file.locate()))
        has_license_name = (
            _LICENSE_FILE_PATTERN.search(file.name) and file.suffix.lower() in _LICENSE_SUFFIXES
        )
        is_declared = file.parts[0].endswith(".dist-info") and "licenses" in file.parts
        if (has_license_name or is_declared) and path.is_file():
            lines.append(f"\n--- {file} ---\n\n{_read_text(path)}")
    return f"{package.name} {package.version}", "\n".join(lines)


def _build_system_sections(paths: set[Path]) -> Iterator[Section]:
    by_owner: dict[str, list[str]] = {}
    for path in sorted(paths):
        by_owner.setdefault(_find_debian_package(path), []).append(path.name)
    unpackaged_names = by_owner.pop("", [])
    for owner, names in sorted(by_owner.items()):
        notice = Path("/usr/share/doc", owner, "copyright")
        yield f"{owner} ({', '.join(names)})", _read_text(notice) if notice.is_file() else ""
    if unpackaged_names:
        yield "Other files from Python and the system that built this", "\n".join(unpackaged_names)


def _find_debian_package(path: Path) -> str:
    if not shutil.which("dpkg-query"):
        return ""
    # The package may list it under /lib or /usr/lib, which are the same directory.
    real_path = path.resolve()
    query = ["dpkg-query", "--search", str(real_path), str(real_path).removeprefix("/usr")]
    return subprocess.run(query, capture_output=True, text=True).stdout.partition(":")[0]


def _list_common_licenses() -> list[Path]:
    return sorted(path for path in _COMMON_LICENSES_DIRECTORY.glob("*") if not path.is_symlink())


def _read_text(path: Path) -> str:
    return path.read_text(encoding="utf-8", errors="replace")
