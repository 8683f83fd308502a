"""On-disk caches whose entries are invalidated by any change to the detector's code."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path

import timm
import torch
from safetensors import SafetensorError
from safetensors.torch import load, save

from detector.utils.atomic_io import write_atomically

PACKAGE_DIRECTORY = Path(__file__).parents[1]


@dataclass(frozen=True)
class DiskCache[Value]:
    """A cache with one file per entry, in a directory that may be deleted at any time."""

    directory: Path
    suffix: str
    encode: Callable[[Value], bytes]
    decode: Callable[[bytes], Value]
    # What `encode` and `decode` raise, besides OSError, for an entry that they cannot process.
    codec_errors: tuple[type[Exception], ...]
    # If set, each write evicts the least recently used files beyond this count.
    max_entries: int | None = None
    _used_paths: set[Path] = field(default_factory=set, init=False)

    def get_or_create(self, key: str, create: Callable[[], Value]) -> Value:
        """Return the entry for `key`. If it is missing or corrupt, call `create` and store that.

        `key` must cover every input of `create` other than the code. Write errors are ignored.
        """
        path = self.directory / f"{hash_cache_key(key)}{self.suffix}"
        self._used_paths.add(path)
        with suppress(OSError, *self.codec_errors):
            value = self.decode(path.read_bytes())
            if self.max_entries:
                with suppress(OSError):
                    path.touch()
            return value
        value = create()
        with suppress(OSError, *self.codec_errors):
            data = self.encode(value)
            # A miss must equal later hits: a serialized int8 graph rounds unlike the original.
            value = self.decode(data)
            self.directory.mkdir(parents=True, exist_ok=True)
            with write_atomically(path) as temporary_path:
                temporary_path.write_bytes(data)
            if self.max_entries:
                paths = sorted(self.directory.iterdir(), key=lambda entry: entry.stat().st_mtime)
                for stale_path in paths[: -self.max_entries]:
                    stale_path.unlink()
        return value

    def delete_unused_entries(self) -> None:
        """Delete the entries that were not requested from this instance."""
        with suppress(OSError):
            for path in set(self.directory.glob(f"*{self.suffix}")) - self._used_paths:
                path.unlink()


# Existing caches have this suffix. With another, their stale entries would never be deleted.
TensorCache = partial(
    DiskCache[dict[str, torch.Tensor]],
    suffix=".reading",
    encode=save,
    decode=load,
    codec_errors=(SafetensorError,),
)


def hash_cache_key(key: str) -> str:
    """Return a file stem that depends on `key`, the package's code and torch and timm versions."""
    return hashlib.sha256(
        f"{key} {_compute_code_checksum(PACKAGE_DIRECTORY)}".encode()
    ).hexdigest()[:32]


@cache
def _compute_code_checksum(directory: Path) -> str:
    checksum = hashlib.sha256(f"{torch.__version__} {timm.__version__}".encode())
    for path in sorted(directory.rglob("*")):
        # Bundled pretrained weights are skipped: they are large, and the code has their SHA-256.
        if path.name.endswith((".py", "-ranges.safetensors")):
            checksum.update(path.read_bytes())
    return checksum.hexdigest()
