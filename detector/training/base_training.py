"""Base training on VOC: the detector of animals, people and vehicles, then the box refiner."""

import json
import math
import random
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass
from functools import partial
from itertools import batched, groupby
from pathlib import Path

import torch
from safetensors import safe_open
from safetensors.torch import load_file, save
from torch import Tensor
from torchvision.ops import clip_boxes_to_image, generalized_box_iou_loss

from detector.backbones.base import Backbone, FeatureMaps
from detector.backbones.dinov2 import Dinov2Backbone
from detector.backbones.registry import load_pretrained_state_dict
from detector.config.model import ModelConfig
from detector.config.training import BaseTrainingConfig, BoxRefinerTrainingConfig
from detector.data.voc import VocImage
from detector.data.voc_dataset import VocDataset, get_grid_size
from detector.errors import DetectorError
from detector.inference.embedding import compute_crop_windows, encode_crops, extract_crops
from detector.inference.engine import load_dinov2
from detector.layers.boxes import compute_side_lengths
from detector.models.box_refiner import BoxRefiner
from detector.models.few_shot_model import FewShotModel
from detector.runtime.devices import Runtime
from detector.structures import Targets
from detector.training.episodes import build_batch_supports
from detector.training.losses import Losses, compute_detection_losses
from detector.training.optimization import OptimizationLoop
from detector.utils.atomic_io import write_atomically
from detector.utils.progress import ProgressCallback

_FEATURE_KEY_PREFIX = "features"


@dataclass(frozen=True)
class FeatureCache:
    """The frozen backbone layers' outputs and the targets for each view, on disk.

    There is one file per view, so an interrupted run keeps every view that it completed.
    """

    directory: Path

    def cache_views(
        self,
        dataset: VocDataset,
        view_count: int,
        run_frozen_layers: Callable[[Tensor], FeatureMaps],
        runtime: Runtime,
        progress: ProgressCallback,
    ) -> None:
        def cache_view(index: int) -> None:
            image, targets = dataset.generate_view(index)
            with torch.no_grad():
                features = runtime.run_network(run_frozen_layers, image[None].to(runtime.device))
            tensors = {
                f"{_FEATURE_KEY_PREFIX}{stage}": (
                    feature_map[0].permute(1, 2, 0).to("cpu", torch.float16).contiguous()
                )
                for stage, feature_map in enumerate(features)
            }
            with write_atomically(self._get_path(index)) as temporary_path:
                temporary_path.write_bytes(save({**tensors, **vars(targets)}))

        self.directory.mkdir(parents=True, exist_ok=True)
        missing = [index for index in range(view_count) if not self._get_path(index).exists()]
        with closing(runtime.map_in_parallel(cache_view, missing)) as results:
            for cached_count, _ in enumerate(results, start=view_count - len(missing) + 1):
                progress("Reading VOC", cached_count, view_count)

    def load_batch(
        self, indices: Sequence[int], device: torch.device
    ) -> tuple[FeatureMaps, list[Targets]]:
        """Load the feature maps (B, C, h, w) and targets of B views of equal size."""
        views = [load_file(self._get_path(index)) for index in indices]
        features = [
            torch.stack([view.pop(key) for view in views]).to(device).float().permute(0, 3, 1, 2)
            for key in sorted(key for key in views[0] if key.startswith(_FEATURE_KEY_PREFIX))
        ]
        return features, [Targets(**view).to(device) for view in views]

    def is_background_view(self, index: int) -> bool:
        with safe_open(self._get_path(index), framework="pt") as view:
            return not len(view.get_tensor("boxes")) and not len(view.get_tensor("ignored_boxes"))

    def _get_path(self, index: int) -> Path:
        return self.directory / f"{index:06d}.safetensors"


def train_base_model(
    images: list[VocImage],
    model_config: ModelConfig,
    config: BaseTrainingConfig,
    work_directory: Path,
    runtime: Runtime,
    progress: ProgressCallback,
) -> FewShotModel:
    """Train a base model on `images`, resuming any interrupted run in `work_directory`."""
    torch.manual_seed(config.seed)
    model = FewShotModel(model_config).to(runtime.device)
    groups = [{"params": model.detector.parameters(), "lr": config.learning_rate}]
    backbone: Backbone
    if model.backbone is None:
        backbone = load_dinov2(runtime, progress)
    else:
        model.backbone.load_pretrained_weights(
            load_pretrained_state_dict(model_config.trunk, progress)
        )
        groups.append({"params": model.backbone.parameters(), "lr": config.backbone_learning_rate})
        backbone = model.backbone.fuse_batch_norms()
    _prepare_work_directory(
        work_directory, json.dumps([asdict(model_config), asdict(config), len(images)])
    )
    cache = FeatureCache(work_directory / "views")
    dataset = VocDataset(
        images, config.seed, backbone.FEATURE_SPEC.grid_stride, config.split, config.plain_views
    )
    cache.cache_views(dataset, config.view_count, backbone.run_frozen_layers, runtime, progress)

    batches = _plan_batches(config)
    loop = OptimizationLoop(groups, len(batches), runtime, config.weight_decay)
    state_path = work_directory / "state.safetensors"
    # The final weights are the mean after these one-based steps, from the end of the first epoch.
    # Later epochs improve localization, but overfit to classifying faint animals unlike VOC's as
    # background. The mean retains most of both qualities.
    averaged_steps = range(
        len(batches), len(batches) // config.epochs - 1, -config.checkpoint_interval
    )
    sums = {name: torch.zeros_like(tensor) for name, tensor in model.state_dict().items()}
    first_step = _load_training_state(state_path, model, sums, loop) if state_path.exists() else 0
    backgrounds = _group_views_by_grid_size(
        filter(cache.is_background_view, range(config.view_count))
    )
    model.train()
    for step in range(first_step, len(batches)):
        # Seeding every step makes a resumed run identical to an uninterrupted one.
        torch.manual_seed(config.seed * len(batches) + step)
        features, targets = cache.load_batch(batches[step], runtime.device)
        if candidates := backgrounds.get(get_grid_size(batches[step][0])):
            samples = torch.randint(len(candidates), (len(targets),)).tolist()
            background, _ = cache.load_batch([candidates[i] for i in samples], runtime.device)
            features = mix_background_features(features, background, config.max_background_mix)
        loop.run_step(partial(_compute_episode_losses, model, features, targets, config))
        if step + 1 in averaged_steps:
            sums = {name: sums[name] + tensor for name, tensor in model.state_dict().items()}
        if (step + 1) % config.checkpoint_interval == 0:
            _save_training_state(state_path, model, sums, loop, step + 1)
        progress("Training", step + 1, len(batches))
    model.load_state_dict({name: total / len(averaged_steps) for name, total in sums.items()})
    if model.box_refiner is not None:
        _train_box_refiner(
            model.box_refiner, dataset, load_dinov2(runtime, progress), config, runtime, progress
        )
    return model.cpu().eval()


def mix_background_features(
    features: FeatureMaps, background_features: FeatureMaps, max_weight: float
) -> FeatureMaps:
    """Blend background into a random half of the views, preserving each location's norm.

    This simulates haze or vegetation in front of an animal, and varies cached views across epochs.

    Args:
        features: Feature maps, each (B, C, h, w).
        background_features: Feature maps of the same shapes, from views without objects.
        max_weight: The upper bound of the background's random weight.

    Returns:
        Feature maps of the same shapes.
    """
    weights = max_weight * (2 * torch.rand(len(features[0]), 1, 1, 1) - 1).relu()

    def mix_stage(foreground: Tensor, background: Tensor) -> Tensor:
        mixed = torch.lerp(foreground, background, weights.to(foreground.device))
        squared_norms = mixed.square().sum(1, keepdim=True).clamp_min(1e-6)
        return mixed * (foreground.square().sum(1, keepdim=True) / squared_norms).sqrt()

    return [*map(mix_stage, features, background_features, strict=True)]


def _compute_episode_losses(
    model: FewShotModel, features: FeatureMaps, targets: list[Targets], config: BaseTrainingConfig
) -> Losses:
    """Return a batch's losses from the frozen layers' `features`, each (B, C, h, w)."""
    if model.backbone is not None:
        features = model.backbone.run_trainable_layers(features)
    levels = model.detector.neck(features)
    return compute_detection_losses(
        model.detector,
        features,
        levels,
        build_batch_supports(model.detector, levels, targets, config),
        targets,
        config.loss,
    )


def _plan_batches(config: BaseTrainingConfig) -> list[tuple[int, ...]]:
    rng = random.Random(config.seed)
    batches = []
    for _ in range(config.epochs):
        # A batch holds the indices of views of one size, so that their features can be stacked.
        epoch_batches: list[tuple[int, ...]] = []
        for indices in _group_views_by_grid_size(range(config.view_count)).values():
            rng.shuffle(indices)
            epoch_batches += batched(indices, config.batch_size, strict=False)
        rng.shuffle(epoch_batches)
        batches += epoch_batches
    return batches


def _group_views_by_grid_size(view_indices: Iterable[int]) -> dict[tuple[int, int], list[int]]:
    return {
        grid_size: list(group)
        for grid_size, group in groupby(sorted(view_indices, key=get_grid_size), get_grid_size)
    }


def _prepare_work_directory(directory: Path, settings: str) -> None:
    settings_path = directory / "settings.json"
    if settings_path.exists() and settings_path.read_text() != settings:
        raise DetectorError(
            f"Cannot resume training in {directory}: it holds an unfinished run with other "
            "settings. Repeat that run's command or delete the folder."
        )
    directory.mkdir(parents=True, exist_ok=True)
    with write_atomically(settings_path) as temporary_path:
        temporary_path.write_text(settings)


def _save_training_state(
    path: Path,
    model: FewShotModel,
    sums: dict[str, Tensor],
    loop: OptimizationLoop,
    completed_steps: int,
) -> None:
    parts = {"model": model.state_dict(), "sums": sums, "optimizer": loop.get_optimizer_state()}
    tensors = {
        f"{prefix}/{name}": tensor.contiguous()
        for prefix, part in parts.items()
        for name, tensor in part.items()
    }
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(save({**tensors, "steps": torch.tensor(completed_steps)}))


def _load_training_state(
    path: Path, model: FewShotModel, sums: dict[str, Tensor], loop: OptimizationLoop
) -> int:
    tensors = load_file(path)
    completed_steps = int(tensors["steps"])
    model_state, saved_sums, optimizer_state = (
        {
            name.removeprefix(prefix): tensor.clone()
            for name, tensor in tensors.items()
            if name.startswith(prefix)
        }
        for prefix in ("model/", "sums/", "optimizer/")
    )
    model.load_state_dict(model_state)
    sums.update({name: tensor.to(sums[name]) for name, tensor in saved_sums.items()})
    loop.load_optimizer_state(optimizer_state, completed_steps)
    return completed_steps


def _train_box_refiner(
    refiner: BoxRefiner,
    dataset: VocDataset,
    backbone: Dinov2Backbone,
    config: BaseTrainingConfig,
    runtime: Runtime,
    progress: ProgressCallback,
) -> None:
    """Train `refiner` in place, on crops whose box errors imitate those of a light backbone."""
    refiner_config = config.box_refiner
    view_count = math.ceil(refiner_config.view_fraction * config.view_count)
    encoded_views = []
    with closing(
        runtime.map_in_parallel(
            partial(_encode_noisy_crops, dataset, backbone, refiner_config, runtime),
            range(view_count),
        )
    ) as results:
        for encoded_view in results:
            encoded_views.append(encoded_view)
            progress("Reading crops", len(encoded_views), view_count)
    patch_features, target_boxes = map(torch.cat, zip(*encoded_views, strict=True))
    step_count = refiner_config.epochs * len(patch_features) // refiner_config.batch_size
    loop = OptimizationLoop(
        [{"params": refiner.parameters(), "lr": refiner_config.learning_rate}],
        step_count,
        runtime,
        config.weight_decay,
    )

    def compute_losses() -> Losses:
        indices = torch.randint(len(patch_features), (refiner_config.batch_size,))
        boxes = refiner(patch_features[indices].to(runtime.device).float())
        return Losses(
            regression=generalized_box_iou_loss(
                boxes, target_boxes[indices].to(runtime.device), reduction="mean"
            )
        )

    torch.manual_seed(dataset.seed)
    refiner.train()
    for step in range(step_count):
        loop.run_step(compute_losses)
        progress("Training on crops", step + 1, step_count)


def _encode_noisy_crops(
    dataset: VocDataset,
    backbone: Dinov2Backbone,
    config: BoxRefinerTrainingConfig,
    runtime: Runtime,
    view_index: int,
) -> tuple[Tensor, Tensor]:
    """Perturb the ground-truth boxes of one view, and encode their crops.

    Returns:
        Patch features (N, C, 12, 12), and ground-truth boxes (N, 4) as fractions of each crop.
    """
    image, target = dataset.generate_view(view_index)
    generator = torch.Generator().manual_seed(view_index)
    large_mask = compute_side_lengths(target.boxes).amin(dim=1) >= config.min_box_pixels
    gt_boxes = target.boxes[large_mask][: config.max_crops_per_view]
    outlier_draws, outlier_sizes, detail_draws = torch.rand(3, *gt_boxes.shape, generator=generator)
    noise = config.edge_noise_std * torch.randn(gt_boxes.shape, generator=generator)
    outliers = (
        config.max_edge_outlier * outlier_sizes * (outlier_draws < config.edge_outlier_fraction)
    )
    offsets = (noise + outliers) * torch.tensor([-1, -1, 1, 1])
    noisy_boxes = clip_boxes_to_image(
        gt_boxes + offsets * compute_side_lengths(gt_boxes), (image.shape[1], image.shape[2])
    )
    crops = extract_crops(image, noisy_boxes, detail_draws[:, 0] < config.detailed_crop_fraction)
    patch_features = encode_crops(backbone, runtime, crops, with_patch_tokens=True).patch_features
    windows = compute_crop_windows(image, noisy_boxes)
    relative_boxes = (gt_boxes - windows[:, :2].repeat(1, 2)) / compute_side_lengths(windows)
    return patch_features.half().cpu(), relative_boxes
