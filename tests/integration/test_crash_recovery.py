import os
import subprocess
import sys

import pytest

from tests.support.helpers import PROJECT_ROOT


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork and SIGKILL")
def test_jobs_recover_from_sigkill_without_data_loss():
    command = [sys.executable, "-m", "tests.benchmarks.kills", "--kills", "5"]
    process = subprocess.run(command, cwd=PROJECT_ROOT, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    for job in ("scan", "train", "label edits", "migration", "export"):
        assert f"| {job} | 1 |" in process.stdout
