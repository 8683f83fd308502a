"""Install RareCam into .venv if necessary, then start it or run its tests.

python3 packaging/start.py                  open the window
python3 packaging/start.py test [ARGS]      run the tests
python3 packaging/start.py COMMAND [ARGS]   run a rarecam command
"""

import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

PROJECT_ROOT = Path(__file__).resolve().parent.parent
VENV_DIRECTORY = PROJECT_ROOT / ".venv"
VENV_PYTHON = VENV_DIRECTORY / ("Scripts/python.exe" if os.name == "nt" else "bin/python")

# The shared libraries that Qt's wheels link to, and one font.
DEBIAN_PACKAGES = [
    *("libdbus-1-3", "libegl1", "libfontconfig1", "libgl1", "libglib2.0-0", "libx11-xcb1"),
    *("libxcb-cursor0", "libxcb-icccm4", "libxcb-image0", "libxcb-keysyms1", "libxcb-randr0"),
    *("libxcb-render-util0", "libxcb-shape0", "libxcb-xkb1", "libxkbcommon-x11-0"),
    *("libwayland-client0", "libwayland-cursor0", "fonts-dejavu-core"),
]


def install_system_libraries() -> None:
    if not shutil.which("apt-get"):
        return
    query = ["dpkg-query", "--show", "--showformat=${db:Status-Status} ${Package} ${Provides}\n"]
    listing = subprocess.run(query, check=True, capture_output=True, text=True).stdout
    installed = [line for line in listing.splitlines() if line.startswith("installed ")]
    installed_names = set(" ".join(installed).replace(",", " ").split())
    missing = [package for package in DEBIAN_PACKAGES if package not in installed_names]
    if find_spec("ensurepip") is None:
        missing.append("python3-venv")
    if missing:
        print("Installing system libraries:", *missing, flush=True)
        apt = ["apt-get"] if os.geteuid() == 0 else ["sudo", "apt-get"]
        subprocess.run([*apt, "update", "-qq"], check=False)
        subprocess.run([*apt, "install", "-y", "-qq", *missing], check=True)


def install_environment(for_tests: bool) -> None:
    """Install once for each version of pyproject.toml, so that later starts work offline."""
    expected_stamp = f"{PROJECT_ROOT}\n".encode() + (PROJECT_ROOT / "pyproject.toml").read_bytes()
    stamp_path = VENV_DIRECTORY / ("installed-for-tests" if for_tests else "installed")
    if stamp_path.exists() and stamp_path.read_bytes() == expected_stamp:
        return
    install_system_libraries()
    print("Installing RareCam. The first time, this downloads several gigabytes.", flush=True)
    subprocess.run([sys.executable, "-m", "venv", VENV_DIRECTORY], check=True)
    target = ".[dev]" if for_tests else "."
    subprocess.run(
        [VENV_PYTHON, "-m", "pip", "install", "--editable", target], cwd=PROJECT_ROOT, check=True
    )
    # Download both networks now, because the first scan or training run may be offline.
    subprocess.run([VENV_PYTHON, PROJECT_ROOT / "main.py", "download"], check=False)
    for path in {stamp_path, VENV_DIRECTORY / "installed"}:
        path.write_bytes(expected_stamp)


def main(arguments: list[str]) -> "int | str":
    if sys.version_info < (3, 15):
        return f"Python {sys.version.split()[0]} is too old for RareCam. Install 3.15 or newer."
    for_tests = arguments[:1] == ["test"]
    try:
        install_environment(for_tests)
    except (subprocess.CalledProcessError, OSError):
        return f"Cannot install into {VENV_DIRECTORY}. Fix the error above and try again."
    if for_tests:
        xdist_options = ["--numprocesses", "2", "--dist", "worksteal"]
        return subprocess.call(
            [VENV_PYTHON, "-m", "pytest", *xdist_options, *arguments[1:]], cwd=PROJECT_ROOT
        )
    return subprocess.call([VENV_PYTHON, PROJECT_ROOT / "main.py", *arguments])


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
