import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.helpers import PROJECT_ROOT

# Mounts in this namespace are invisible to other processes, and are removed when it exits.
UNSHARE_COMMAND = ("unshare", "--map-root-user", "--mount")


def test_small_disk_cases_pass_in_mount_namespace(tmp_path):
    if not shutil.which("unshare"):
        pytest.skip("mounting a tmpfs requires Linux's unshare")
    probe = subprocess.run(
        [*UNSHARE_COMMAND, "mount", "-t", "tmpfs", "tmpfs", tmp_path],
        capture_output=True,
        text=True,
    )
    if probe.returncode:
        pytest.skip(f"cannot mount a tmpfs: {probe.stderr.strip()}")
    cases_path = Path(__file__).with_name("small_disk_cases.py")
    options = "-q", "--tb=short", "-p", "no:cacheprovider", f"--basetemp={tmp_path / 'cases'}"
    process = subprocess.run(
        [*UNSHARE_COMMAND, sys.executable, "-m", "pytest", cases_path, *options],
        cwd=PROJECT_ROOT,
        env={**os.environ, "MOUNTS_ARE_PRIVATE": "1"},
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stdout + process.stderr
    assert "skipped" not in process.stdout
