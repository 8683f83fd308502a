import os
import shutil
from pathlib import Path

import pytest
import torch

import detector
from detector.utils import disk_cache
from detector.utils.disk_cache import DiskCache, TensorCache, hash_cache_key


def get_cached_value(cache, key, value):
    """Return the number stored for `key`, which is `value` on a cache miss."""
    return cache.get_or_create(key, lambda: {"value": torch.tensor([value])})["value"].item()


def test_get_or_create_reuses_entry_across_instances(tmp_path):
    assert get_cached_value(TensorCache(tmp_path / "cache"), "a", 1) == 1
    assert get_cached_value(TensorCache(tmp_path / "cache"), "a", 2) == 1
    assert get_cached_value(TensorCache(tmp_path / "cache"), "b", 3) == 3


def test_get_or_create_returns_the_same_value_on_miss_and_hit_with_a_lossy_codec(tmp_path):
    cache = DiskCache(
        tmp_path, ".txt", encode=lambda value: b"%.1f" % value, decode=float, codec_errors=()
    )

    assert [cache.get_or_create("a", lambda: 0.123) for _ in range(2)] == [0.1, 0.1]


def test_get_or_create_replaces_corrupt_entry(tmp_path):
    cache = TensorCache(tmp_path)
    get_cached_value(cache, "a", 1)
    (path,) = tmp_path.iterdir()
    path.write_bytes(path.read_bytes()[:-1])

    assert [get_cached_value(cache, "a", value) for value in (2, 3)] == [2, 2]


def test_get_or_create_ignores_unwritable_directory(tmp_path):
    (tmp_path / "file").touch()
    cache = TensorCache(tmp_path / "file")

    assert [get_cached_value(cache, "a", value) for value in (1, 2)] == [1, 2]


def test_get_or_create_evicts_least_recently_used_entry(tmp_path):
    cache = TensorCache(tmp_path, max_entries=2)
    for mtime, key in enumerate("ab", start=1):
        get_cached_value(cache, key, 1)
        os.utime(tmp_path / f"{hash_cache_key(key)}{cache.suffix}", (mtime, mtime))

    get_cached_value(cache, "a", 2)
    get_cached_value(cache, "c", 1)

    assert [get_cached_value(cache, key, 2) for key in "acb"] == [1, 1, 2]


def test_delete_unused_entries_keeps_requested_entries_and_other_files(tmp_path):
    for key in "ab":
        get_cached_value(TensorCache(tmp_path), key, 1)
    (tmp_path / "notes.txt").touch()
    cache = TensorCache(tmp_path)
    get_cached_value(cache, "a", 2)

    cache.delete_unused_entries()

    assert [get_cached_value(cache, key, 2) for key in "ab"] == [1, 2]
    assert (tmp_path / "notes.txt").exists()


@pytest.mark.parametrize(
    "changed_file",
    ["errors.py", "models/ar_fsod/model.py", "backbones/dinov2-small-ranges.safetensors"],
)
def test_hash_cache_key_covers_whole_package(tmp_path, monkeypatch, changed_file):
    original_hash = hash_cache_key("a")
    for name in ("unchanged", "changed"):
        shutil.copytree(Path(detector.__file__).parent, tmp_path / name)
    with (tmp_path / "changed" / changed_file).open("ab") as file:
        file.write(b"\n")

    monkeypatch.setattr(disk_cache, "PACKAGE_DIRECTORY", tmp_path / "unchanged")
    assert hash_cache_key("a") == original_hash
    monkeypatch.setattr(disk_cache, "PACKAGE_DIRECTORY", tmp_path / "changed")
    assert hash_cache_key("a") != original_hash
