"""Checks of what is on disk now at the paths of recorded files."""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from enum import Enum, auto
from pathlib import Path

from app.catalogue.queries.files import FileFingerprint
from app.media import identity, images
from app.media.paths import to_os_path
from app.media.timestamps import read_timestamp


class FileState(Enum):
    PRESENT = auto()  # the same image, though its metadata may have been edited
    OVERWRITTEN = auto()
    UNAVAILABLE = auto()


def is_missing(path: Path) -> bool:
    """Return whether there is certainly no file at `path`. An I/O error is not certainty."""
    try:
        to_os_path(path).stat()
    except OSError as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    return False


def is_same_image(data: bytes, sha256: str | None, content_hash: bytes | None) -> bool:
    """Return whether the file contents `data` have the checksum `sha256`, or `content_hash`."""
    if images.compute_sha256(data) == sha256:
        return True
    with suppress(images.UnreadableImageError):
        return content_hash is not None and identity.compute_content_hash(data) == content_hash
    return False


def check_file(path: Path, fingerprint: FileFingerprint, trust_mtime: bool = True) -> FileState:
    """Compare the file at `path` with `fingerprint`.

    With `trust_mtime`, a file of the recorded size and modification time is not read.
    """
    try:
        status = to_os_path(path).stat()
        is_unchanged = (status.st_size, status.st_mtime_ns) == (
            fingerprint.size,
            fingerprint.modified_ns,
        )
        if trust_mtime and is_unchanged:
            return FileState.PRESENT
        data = images.read_image_bytes(path)
    except OSError, images.UnreadableImageError:
        return FileState.UNAVAILABLE
    if is_same_image(data, fingerprint.sha256, fingerprint.content_hash):
        return FileState.PRESENT
    # Without a content hash, a tagged file can be recognized only by its size and time.
    is_tagged = (
        fingerprint.content_hash is None
        and fingerprint.taken_at is not None
        and identity.is_plausible_original_size(data, fingerprint.size)
        and read_timestamp(data) == fingerprint.taken_at
    )
    return FileState.PRESENT if is_tagged else FileState.OVERWRITTEN


def count_file_states(fingerprints: Iterable[FileFingerprint]) -> Counter[FileState]:
    return Counter(check_file(Path(file.root_path, file.path), file) for file in fingerprints)


def is_intact(fingerprints: Iterable[FileFingerprint]) -> bool:
    """Return whether the directory of `fingerprints` still holds them, unlike a reused card.

    Missing files count for neither, because users delete blank images.
    """
    counts = count_file_states(fingerprints)
    return counts[FileState.PRESENT] > counts[FileState.OVERWRITTEN]
