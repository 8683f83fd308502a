"""The class and the pretrained weights of each backbone name."""

from pathlib import Path

from safetensors.torch import load_file
from torch import Tensor

from detector.backbones.base import Backbone
from detector.backbones.convolutional import MobileNetBackbone, SeRes2NetBackbone, VoVNetBackbone
from detector.backbones.dinov2 import Dinov2Backbone
from detector.backbones.download import PretrainedWeights, copy_file, fetch_weights, import_weights
from detector.config.model import DINOV2, DINOV2_BASE, MOBILENET, SE_RES2NET, VOVNET
from detector.utils.progress import ProgressCallback

BACKBONE_TYPES: dict[str, type[Backbone]] = {
    DINOV2: Dinov2Backbone,
    SE_RES2NET: SeRes2NetBackbone,
    MOBILENET: MobileNetBackbone,
    VOVNET: VoVNetBackbone,
}
PRETRAINED_WEIGHTS = {
    DINOV2: PretrainedWeights(
        repository="facebook/dinov2-small",
        revision="ed25f3a31f01632728cabb09d1542f84ab7b0056",
        sha256="ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
        size=88_249_960,
    ),
    DINOV2_BASE: PretrainedWeights(
        repository="facebook/dinov2-base",
        revision="f9e44c814b77203eaa57a6bdbbd535f21ede1415",
        sha256="d73036b56966966d07975d696bde331762f37297e2f095de8cea0040c3aa0841",
        size=346_345_912,
    ),
    SE_RES2NET: PretrainedWeights(
        repository="timm/res2net50_26w_4s.in1k", revision="main", sha256=None, size=103_000_000
    ),
    MOBILENET: PretrainedWeights(
        repository="timm/mobilenetv3_large_100.ra_in1k",
        revision="96f46a1c52932f27492dff66c72378eb99b443a7",
        sha256="f425af34cc1cead2b5d6211f789a1f30b94835dc32f9c0fcc5a916e4fd2dde85",
        size=22_058_321,
    ),
    VOVNET: PretrainedWeights(
        repository="timm/ese_vovnet19b_dw.ra_in1k", revision="main", sha256=None, size=26_000_000
    ),
}
CROP_EMBEDDER_WEIGHTS = PRETRAINED_WEIGHTS[DINOV2_BASE]
# The weights that inference needs. The others only initialize base training.
REQUIRED_WEIGHTS = (PRETRAINED_WEIGHTS[DINOV2], CROP_EMBEDDER_WEIGHTS)


def download_required_weights(
    progress: ProgressCallback,
    source_directory: Path | None = None,
    output_directory: Path | None = None,
) -> None:
    """Install `REQUIRED_WEIGHTS` from `source_directory` or else from the Hugging Face Hub.

    If `output_directory` is given, also copy the files there.
    """
    if source_directory is not None:
        import_weights(source_directory, REQUIRED_WEIGHTS)
    for weights in REQUIRED_WEIGHTS:
        path = fetch_weights(weights, progress)
        if output_directory is not None:
            copy_file(path, output_directory / weights.local_filename)


def load_pretrained_state_dict(backbone_name: str, progress: ProgressCallback) -> dict[str, Tensor]:
    return load_file(fetch_weights(PRETRAINED_WEIGHTS[backbone_name], progress))
