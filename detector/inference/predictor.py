"""The entry point for inference, which maps images to detections with embeddings."""

from collections.abc import Sequence
from copy import deepcopy
from typing import NamedTuple

import torch
from torch import Tensor
from torchvision.ops import batched_nms

from detector.config.inference import INFERENCE_CONFIGS, InferenceConfig
from detector.config.model import PRIVACY_SCORE_THRESHOLD
from detector.errors import CompilationError
from detector.inference.categories import apply_category_predictions
from detector.inference.embedding import Embedder, EmbeddingRequest, blend_refined_boxes
from detector.inference.engine import InferenceEngine
from detector.inference.fusion import transfer_person_scores
from detector.inference.multiscale import MultiScaleInference, MultiScaleResult, ViewFeatures
from detector.models.category_classifier import load_category_classifier
from detector.models.few_shot_model import FewShotModel
from detector.runtime.devices import Runtime
from detector.structures import Detections, EmbeddedDetections
from detector.utils.progress import ProgressCallback, ignore_progress


class BoxSelection(NamedTuple):
    """The C detections of an image that get a crop."""

    indices: Tensor  # (C,) into the detections
    # The first this many keep their embeddings. The others are cropped only to check for a person.
    stored_count: int
    request: EmbeddingRequest


class _BoxOutputs(NamedTuple):
    """The outputs for C selected boxes, as matrices, so that they can be concatenated."""

    embeddings: Tensor  # (C, D)
    score_factors: Tensor  # (C, 1) from the background suppressor
    refined_boxes: Tensor  # (C, 4) from the box refiner, or (C, 0) if the model has none
    species_flags: Tensor  # (C, 1) 1 where the species classifier accepts the box, otherwise 0


class Predictor:
    """Runs `model` on `runtime`, with `config` or else the defaults of the model's architecture.

    Each stage processes a whole batch, so a GPU synchronizes per batch and not per box. If OpenVINO
    cannot compile the networks, they run in torch fp32.
    """

    def __init__(
        self,
        model: FewShotModel,
        runtime: Runtime,
        progress: ProgressCallback = ignore_progress,
        config: InferenceConfig | None = None,
    ) -> None:
        # The caller's model stays on the CPU, so its classifier cannot run out of GPU memory.
        model = deepcopy(model) if runtime.is_cuda else model
        self.model = model.to(runtime.device).eval()
        self.config = config or INFERENCE_CONFIGS[model.config.architecture]
        self.feature_spec = model.detector.feature_spec
        try:
            self.engine = InferenceEngine(model, runtime, self.config, progress)
        except CompilationError:
            progress("The fast form of the networks does not run here, so they will be slow", 0, 0)
            runtime = runtime.to_fp32()
            self.engine = InferenceEngine(model, runtime, self.config, progress)
        self.runtime = runtime
        self.multiscale = MultiScaleInference(model, runtime, self.engine, self.config)
        self.embedder = Embedder(
            runtime,
            self.engine.dinov2 if model.config.crop_pass else None,
            pools_crops=model.backbone is not None,
        )
        self.category_classifier = load_category_classifier() if model.config.crop_pass else None

    @torch.inference_mode()
    def detect_objects(self, images: Sequence[Tensor]) -> list[EmbeddedDetections]:
        """Detect objects in uint8 `images` (3, H, W), which may differ in size.

        The results are on the CPU, in the pixels of each image.
        """
        if not images:
            return []
        return self.runtime.run_on_device_thread(
            lambda: self.embed_detections(images, self.multiscale(images))
        )

    @torch.no_grad()
    def embed_detections(
        self, images: Sequence[Tensor], results: Sequence[MultiScaleResult]
    ) -> list[EmbeddedDetections]:
        """Embed, classify and refine the best boxes in the `results` of `images` (3, H, W)."""
        selections = [*map(self.select_boxes, images, results, strict=True)]
        embeddings, patch_features = self.embedder.compute_embeddings(
            [selection.request for selection in selections]
        )
        refiner, classifier = self.model.box_refiner, self.model.species_classifier
        outputs = _BoxOutputs(
            embeddings,
            self.model.background_suppressor(embeddings)[:, None],
            refiner(patch_features) if refiner else embeddings[:, :0],
            classifier(embeddings).accepted_mask[:, None].float()
            if classifier
            else torch.zeros_like(embeddings[:, :1]),
        )
        # The outputs are concatenated so that one copy transfers them from the GPU.
        counts = [len(selection.indices) for selection in selections]
        packed_by_image = torch.cat(outputs, dim=1).cpu().split(counts)
        widths = [output.shape[1] for output in outputs]
        return [
            self._finalize_detections(
                result.detections, selection, _BoxOutputs(*packed.split(widths, 1))
            )
            for result, selection, packed in zip(results, selections, packed_by_image, strict=True)
        ]

    def extract_embedding_features(self, image: Tensor, full_view: ViewFeatures) -> Tensor:
        """Return the feature map (C, h, w) of `image` (3, H, W) from the embedding backbone.

        If that is also the detector's backbone, the map is taken from `full_view`.
        """
        backbone = self.embedder.crop_backbone
        if backbone is None or not self.embedder.pools_crops:
            return self.feature_spec.get_embedding_features(full_view.features)
        return backbone.FEATURE_SPEC.get_embedding_features(
            self.multiscale.extract_full_view_features(
                backbone, backbone.FEATURE_SPEC.grid_stride, image
            )
        )

    def embed_box(self, image: Tensor, box: Tensor) -> Tensor:
        """Return the embedding (D,) of `box` (4,) in `image` (3, H, W)."""
        return self.runtime.run_on_device_thread(lambda: self.embed_boxes(image, box[None])[0])

    @torch.no_grad()
    def embed_boxes(self, image: Tensor, boxes: Tensor) -> Tensor:
        """Return the embeddings (N, D) of externally detected `boxes` (N, 4) in `image` (3, H, W).

        `boxes` must be in descending order of score, because the first get high-resolution crops.
        """
        features = self.multiscale.extract_full_view_features(
            self.engine.backbone, self.feature_spec.grid_stride, image
        )
        request = EmbeddingRequest(
            image,
            self.feature_spec.get_embedding_features(features),
            boxes,
            detailed_mask=torch.arange(len(boxes)) < max(self.config.max_detailed_crops, 1),
        )
        return self.embedder.compute_embeddings([request])[0]

    def select_boxes(
        self, image: Tensor, result: MultiScaleResult, max_stored_count: int | None = None
    ) -> BoxSelection:
        """Select the detections to crop from `image` (3, H, W)."""
        scores = result.detections.scores
        ranks = torch.arange(len(scores))
        is_top = (ranks < self.config.max_low_score_crops) & (
            scores >= self.config.crop_score_threshold
        )
        is_stored = (scores >= self.model.config.threshold) | is_top
        if max_stored_count is not None:
            is_stored &= ranks < max_stored_count
        indices = is_stored.nonzero()[:, 0]
        if self.category_classifier is not None:
            person_scores = result.detections.person_scores.masked_fill(is_stored, 0)
            order = person_scores.argsort(descending=True, stable=True)
            candidates = order[person_scores[order] >= PRIVACY_SCORE_THRESHOLD]
            indices = torch.cat([indices, candidates[: self.config.max_person_crops]])
        is_detailed = (ranks < self.config.max_detailed_crops) & (
            scores >= self.config.detail_score_threshold
        )
        request = EmbeddingRequest(
            image,
            self.feature_spec.get_embedding_features(result.views[0].features),
            result.detections.boxes[indices],
            is_detailed[indices],
        )
        return BoxSelection(indices, int(is_stored.sum()), request)

    def _finalize_detections(
        self, detections: Detections, selection: BoxSelection, outputs: _BoxOutputs
    ) -> EmbeddedDetections:
        """Apply the `outputs` for `selection` to `detections`, and sort them again."""
        if self.category_classifier is not None:
            detections = apply_category_predictions(
                detections,
                selection.indices,
                self.category_classifier(outputs.embeddings),
                outputs.species_flags[:, 0].bool(),
                self.model.config.threshold,
                self.config,
            )
        stored = slice(selection.stored_count)
        embedded_indices = selection.indices[stored]
        boxes, scores = detections.boxes.clone(), detections.scores.clone()
        person_scores = detections.person_scores
        scores[embedded_indices] *= outputs.score_factors[stored, 0]
        if self.model.box_refiner:
            boxes[embedded_indices] = blend_refined_boxes(
                selection.request.image,
                boxes[embedded_indices],
                outputs.refined_boxes[stored],
                self.config.refined_box_weight,
            )
            # Refinement can move two boxes onto the same animal.
            order = batched_nms(boxes, scores, detections.categories, self.config.nms_iou_threshold)
            person_scores = transfer_person_scores(boxes, person_scores, order)
        else:
            order = scores.argsort(descending=True, stable=True)
        sorted_indices, embedding_rows = (order[:, None] == embedded_indices).nonzero().T
        return EmbeddedDetections(
            **vars(Detections(boxes, scores, detections.categories, person_scores)[order]),
            embedded_indices=sorted_indices,
            embeddings=outputs.embeddings.half()[embedding_rows],
        )
