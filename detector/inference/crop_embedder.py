"""DINOv2-base embeddings of single boxes, which separate species better than the stored ones."""

import gc
import threading

import torch
from torch import Tensor

from detector.backbones.dinov2 import Dinov2Backbone
from detector.backbones.registry import load_pretrained_state_dict
from detector.config.model import CROP_EMBEDDING_SIZE, DINOV2_BASE
from detector.inference.embedding import encode_crops, extract_crops
from detector.inference.engine import move_to_device
from detector.runtime.devices import Runtime
from detector.utils.process import trim_heap
from detector.utils.progress import ProgressCallback, ignore_progress


class CropEmbedder:
    """Computes the embeddings that `CROP_EMBEDDER` identifies. It is thread-safe.

    The network runs in torch on every runtime. It has no int8 calibration, and an unquantized
    OpenVINO graph would be a second copy of 346 MB on disk and in memory.
    """

    def __init__(self, runtime: Runtime, progress: ProgressCallback = ignore_progress) -> None:
        self.runtime = runtime
        self._progress = progress
        self._backbone: Dinov2Backbone | None = None
        self._lock = threading.Lock()

    def load_backbone(self) -> Dinov2Backbone:
        """Return the network, loading or downloading its weights on the first call."""
        with self._lock:
            if self._backbone is None:
                # Converting the detector's graphs leaves 250 MB in reference cycles.
                gc.collect()
                trim_heap()
                state_dict = load_pretrained_state_dict(DINOV2_BASE, self._progress)
                self._backbone = move_to_device(Dinov2Backbone(state_dict), self.runtime)
            return self._backbone

    def embed_boxes(self, image: Tensor, boxes: Tensor) -> Tensor:
        """Embed `boxes` (N, 4), in the pixels of uint8 `image` (3, H, W).

        Returns float16 (N, `CROP_EMBEDDING_SIZE`) on the CPU: each crop's class token, with unit
        length.
        """
        if not len(boxes):
            return torch.zeros(0, CROP_EMBEDDING_SIZE, dtype=torch.float16)
        backbone = self.load_backbone()
        crops = extract_crops(image, boxes.float(), torch.ones(len(boxes), dtype=torch.bool))
        return self.runtime.run_on_device_thread(
            lambda: (
                encode_crops(backbone, self.runtime, crops, with_patch_tokens=False)
                .vectors.flatten(1)
                .half()
                .cpu()
            )
        )
