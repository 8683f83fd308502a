"""Finding and downloading pretrained weights. No other module accesses the network."""

import hashlib
import io
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

lazy import huggingface_hub as hub
lazy from tqdm import tqdm

from detector.errors import DetectorError, WeightsNotFoundError
from detector.utils.atomic_io import write_atomically
from detector.utils.progress import ProgressCallback

DOWNLOAD_STAGE = "Downloading the image network (first use only)"
MAX_TIMEOUT_SECONDS = 3600
# The desktop bundle ships the weights in this directory.
BUNDLED_WEIGHTS_DIRECTORY = Path(__file__).parent


@dataclass(frozen=True)
class PretrainedWeights:
    repository: str
    revision: str
    sha256: str | None  # None for weights that only initialize base training
    size: int  # bytes
    filename: str = "model.safetensors"

    @property
    def local_filename(self) -> str:
        return f"{self.repository.rpartition('/')[2]}.safetensors"

    def verify_checksum(self, path: Path) -> bool:
        with path.open("rb") as file:
            return self.sha256 in (None, hashlib.file_digest(file, "sha256").hexdigest())


def fetch_weights(weights: PretrainedWeights, progress: ProgressCallback) -> Path:
    """Return the path of a verified copy of `weights`, downloading it if there is no local one."""
    if path := find_local_weights(weights):
        return path
    path = _download_weights(weights, progress, force=_find_hub_cache_path(weights) is not None)
    if not weights.verify_checksum(path):
        raise DetectorError(
            f"The image network {weights.repository} arrived damaged: its checksum is wrong. "
            "Check the internet connection and try again."
        )
    return path


def find_local_weights(weights: PretrainedWeights) -> Path | None:
    paths = (
        BUNDLED_WEIGHTS_DIRECTORY / weights.local_filename,
        _find_hub_cache_path(weights),
        _get_imported_path(weights),
    )
    return next(
        (path for path in paths if path and path.is_file() and weights.verify_checksum(path)), None
    )


def import_weights(directory: Path, required_weights: Sequence[PretrainedWeights]) -> None:
    """Copy the files in `directory` that match `required_weights` to the user's cache.

    Raises `WeightsNotFoundError` for weights that are neither there nor installed, after copying
    the others, and if `directory` has none of them.
    """
    paths = [path for path in directory.iterdir() if path.is_file()]
    absent_weights = []
    for weights in required_weights:
        same_size_paths = (path for path in paths if path.stat().st_size == weights.size)
        if source := next(filter(weights.verify_checksum, same_size_paths), None):
            copy_file(source, _get_imported_path(weights))
        else:
            absent_weights.append(weights)
    if len(absent_weights) < len(required_weights):
        absent_weights = [weights for weights in absent_weights if not find_local_weights(weights)]
    if absent_weights:
        filenames = " or ".join(weights.local_filename for weights in absent_weights)
        raise WeightsNotFoundError(f"{directory} contains no valid copy of {filenames}.")


def copy_file(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    with write_atomically(target) as temporary_path:
        shutil.copyfile(source, temporary_path)


def configure_hub_client() -> None:
    """Set the process-wide options of `huggingface_hub`. This runs before each download."""
    # Plain HTTP reports progress on the calling thread, where a download can be canceled.
    hub.constants.HF_HUB_DISABLE_XET = True
    hub.constants.HF_HUB_DISABLE_TELEMETRY = True
    # A timeout of years, set through the environment, overflows the HTTP client's timer.
    hub.constants.HF_HUB_ETAG_TIMEOUT = min(hub.constants.HF_HUB_ETAG_TIMEOUT, MAX_TIMEOUT_SECONDS)
    hub.logging.set_verbosity_error()


def _get_imported_path(weights: PretrainedWeights) -> Path:
    return Path(hub.constants.HF_ASSETS_CACHE, "rarecam", weights.local_filename)


def _find_hub_cache_path(weights: PretrainedWeights) -> Path | None:
    cached = hub.try_to_load_from_cache(
        weights.repository, weights.filename, revision=weights.revision
    )
    return Path(cached) if isinstance(cached, str) else None


def _download_weights(weights: PretrainedWeights, progress: ProgressCallback, force: bool) -> Path:
    class ProgressAdapter(tqdm):  # type: ignore[misc]
        def __init__(self, *, initial: int = 0, **_: Any) -> None:
            super().__init__(file=io.StringIO(), initial=initial, total=weights.size)

        def update(self, n: float | None = 1) -> None:
            super().update(n)
            progress(DOWNLOAD_STAGE, min(int(self.n), weights.size), weights.size)

    configure_hub_client()
    progress(DOWNLOAD_STAGE, 0, weights.size)
    try:
        # Fail early when offline, where `hf_hub_download` would retry for 30 seconds.
        hub.get_hf_file_metadata(
            hub.hf_hub_url(weights.repository, weights.filename, revision=weights.revision),
            token=False,
            timeout=hub.constants.HF_HUB_ETAG_TIMEOUT,
        )
        return Path(
            hub.hf_hub_download(
                weights.repository,
                weights.filename,
                revision=weights.revision,
                force_download=force,
                token=False,
                tqdm_class=ProgressAdapter,
            )
        )
    except Exception as error:
        # The client has no common exception type: it propagates those of its HTTP library.
        raise DetectorError(
            f"Cannot download the image network {weights.repository} ({weights.size / 1e6:.0f} MB, "
            "needed only once). Connect to the internet, check that the disk has room and try "
            "again."
        ) from error
