import os

import pytest

from app.domain.records import SkipReason
from app.errors import UserError
from app.media.discovery import list_media


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes and symlinks")
def test_list_media_reports_skip_reason_for_every_non_image(tmp_path):
    image_paths = ["a/IMG.JPG", "b/ខ្លា.jpeg"]
    other_paths = ["a/clip.MP4", "a/x.HEIC", "a/notes.txt", "a/._IMG.JPG", "a/Thumbs.db"]
    other_paths += [".Trashes/x.jpg", "$RECYCLE.BIN/x.jpg", "survey/marker"]
    for path in image_paths + other_paths:
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).touch()
    (tmp_path / "a" / "loop").symlink_to(tmp_path)
    (tmp_path / "a" / "shortcut").symlink_to(tmp_path / "b")
    os.mkfifo(tmp_path / "a" / "pipe.jpg")
    entries = list_media(tmp_path, "marker")
    system_paths = ["a/._IMG.JPG", "a/Thumbs.db", ".Trashes", "$RECYCLE.BIN"]
    assert {entry.path: getattr(entry, "reason", None) for entry in entries} == {
        **dict.fromkeys(image_paths),
        **dict.fromkeys(system_paths, SkipReason.LITTER),
        **dict.fromkeys(["a/loop", "a/shortcut"], SkipReason.LOOP),
        **dict.fromkeys(["a/notes.txt", "a/pipe.jpg"], SkipReason.NO_PHOTO),
        "a/clip.MP4": SkipReason.VIDEO,
        "a/x.HEIC": SkipReason.FORMAT,
        "survey": SkipReason.PROJECT,
    }


def test_list_media_raises_for_unlistable_root(tmp_path):
    with pytest.raises(UserError, match="cannot be listed"):
        list(list_media(tmp_path / "unplugged", "marker"))
