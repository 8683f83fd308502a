from contextlib import nullcontext
from pathlib import Path

import pytest

from detector.utils import atomic_io


@pytest.mark.parametrize(("failure_count", "expected_text"), [(2, "new"), (3, "old")])
def test_write_atomically_retries_rename_after_permission_error(
    tmp_path, monkeypatch, failure_count, expected_text
):
    path = tmp_path / "model"
    path.write_text("old")
    original_replace = Path.replace
    failed_sources = []

    def replace_locked_file(source, target):
        if len(failed_sources) < failure_count:
            failed_sources.append(source)
            raise PermissionError
        return original_replace(source, target)

    monkeypatch.setattr(atomic_io, "RETRY_DELAYS_SECONDS", (0, 0))
    monkeypatch.setattr(Path, "replace", replace_locked_file)
    expectation = nullcontext() if expected_text == "new" else pytest.raises(PermissionError)
    with expectation, atomic_io.write_atomically(path) as temporary_path:
        temporary_path.write_text("new")
    assert [file.read_text() for file in tmp_path.iterdir()] == [expected_text]
