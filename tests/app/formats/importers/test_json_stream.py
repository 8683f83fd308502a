import json
import tracemalloc

import pytest

from app.errors import Cancelled
from app.formats.importers import json_stream
from detector.utils.progress import ignore_progress


def test_stream_json_retains_neither_entries_nor_unknown_keys(tmp_path, monkeypatch):
    monkeypatch.setattr(json_stream, "_CHUNK_CHARACTERS", 10_000)
    entries = [{"id": index, "text": "x" * 1000} for index in range(2000)]
    path = tmp_path / "a.json"
    path.write_text(json.dumps({"other": entries, "images": entries, "info": {"a": {"b": 1}}}))
    ids = []
    tracemalloc.start()
    header = json_stream.stream_json(
        path, {"images": lambda entry: ids.append(entry["id"])}, ["info"], ignore_progress
    )
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (header, ids) == ({"info": {"a": {"b": 1}}}, list(range(2000)))
    assert peak_bytes < path.stat().st_size / 4


@pytest.mark.parametrize("chunk_size", range(40, 53))
def test_stream_json_decodes_escapes_across_chunks(tmp_path, monkeypatch, chunk_size):
    monkeypatch.setattr(json_stream, "_CHUNK_CHARACTERS", chunk_size)
    names = ["\U0001f405", "caf\udce9", "D:\\udc80", "é"] * 5
    path = tmp_path / "a.json"
    path.write_text(json.dumps({"images": [{"file": name} for name in names]}))
    entries = []
    json_stream.stream_json(path, {"images": entries.append}, (), ignore_progress)
    assert [entry["file"] for entry in entries] == [name.replace("\udce9", " ") for name in names]


def test_stream_json_can_be_cancelled_between_chunks(tmp_path, monkeypatch):
    monkeypatch.setattr(json_stream, "_CHUNK_CHARACTERS", 100)
    path = tmp_path / "a.json"
    path.write_text(json.dumps({"images": [{"id": 1}] * 1000}))
    entries = []

    def cancel_after_first_entry(*_):
        if entries:
            raise Cancelled

    with pytest.raises(Cancelled):
        json_stream.stream_json(path, {"images": entries.append}, (), cancel_after_first_entry)
    assert 0 < len(entries) < 20
