"""The experiments of the VOC benchmark, and the training and caching of their models."""

from dataclasses import dataclass, field, replace

import torch

from detector.config.model import AR_FSOD, MIN_DETECTION_SCORE, create_model_config
from detector.config.training import BASE_TRAINING_CONFIGS, FINE_TUNE_CONFIGS, FineTuneConfig
from detector.data.voc import CLASSES
from detector.data.voc_dataset import VocDataset
from detector.inference.embedding import EmbeddingRequest
from detector.inference.predictor import Predictor
from detector.models.checkpoint import load_model, save_model
from detector.training.base_training import FeatureCache
from detector.training.classifier_fit import BaseClassStatistics
from detector.training.fine_tune import fine_tune
from tests.benchmarks.caching import load_or_compute, override_config
from tests.benchmarks.voc_protocol import load_or_train_base_model, sample_shots

TRAINING_CONFIG = replace(
    BASE_TRAINING_CONFIGS[AR_FSOD], view_count=6000, epochs=2, plain_views=True
)
BASE_CLASS_VIEW_COUNT = 1000
# The paper's blocks that are disabled in each base model.
DISABLED_BLOCKS = {"se": {"attention": False}, "fsce": {"attention": False, "se_res2net": False}}


@dataclass(frozen=True)
class Experiment:
    name: str
    split: int = 1
    shots: int = 10
    base_name: str = "full"
    # `ModelConfig` fields that differ from the app's defaults.
    overrides: dict = field(default_factory=dict)
    uses_base_class_statistics: bool = True
    base_seed: int = 0
    fine_tune_config: FineTuneConfig = FINE_TUNE_CONFIGS[AR_FSOD]


MAIN_EXPERIMENTS = [
    Experiment(f"{shots} shots", split, shots, overrides={"crop_pass": False})
    for split in (1, 2, 3)
    for shots in (1, 2, 3, 5, 10)
]
_NO_PROTOTYPES = {"crop_pass": False, "prototypes": False}
ABLATION_EXPERIMENTS = [
    Experiment("FSCE", base_name="fsce", overrides=_NO_PROTOTYPES),
    Experiment("+ SE-Res2Net", base_name="se", overrides=_NO_PROTOTYPES),
    Experiment("+ attention", overrides=_NO_PROTOTYPES),
    Experiment("+ prototypes", overrides={"crop_pass": False}),
    Experiment("+ crop pass"),
    Experiment("- base classes", uses_base_class_statistics=False),
]
# A second seed measures the noise. These run last, so they reuse the first seed's cached views.
ABLATION_EXPERIMENTS += [
    replace(experiment, name=f"{experiment.name}, seed 1", base_seed=1)
    for experiment in ABLATION_EXPERIMENTS[:3]
]


class ModelStore:
    """Trains the models of an `Experiment` on demand, and caches them in a directory per split."""

    def __init__(self, trainval_images, work_directory, runtime, progress):
        self.trainval_images = trainval_images
        self.work_directory = work_directory
        self.runtime = runtime
        self.progress = progress

    def get_split_directory(self, experiment):
        return self.work_directory / f"split-{experiment.split}"

    def get_base_predictor(self, experiment, **overrides):
        model = load_or_train_base_model(
            f"{experiment.base_name}-{experiment.base_seed}",
            create_model_config(AR_FSOD, **DISABLED_BLOCKS.get(experiment.base_name, {})),
            replace(TRAINING_CONFIG, split=experiment.split, seed=experiment.base_seed),
            self.trainval_images,
            self.get_split_directory(experiment),
            self.runtime,
            self.progress,
        )
        return Predictor(override_config(model, **overrides | experiment.overrides), self.runtime)

    def get_fine_tuned_model(self, experiment):
        path = self.get_split_directory(experiment) / experiment.name / "model.safetensors"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            save_model(self._fine_tune_model(experiment), path)
        model = load_model(path)
        # A model file does not store hyperparameters.
        model.species_classifier.config = experiment.fine_tune_config.classifier
        return model

    def get_base_class_statistics(self, experiment, predictor):
        """Return cached statistics, which depend only on the split and on the embedder."""
        embedding_type = predictor.model.config.embedder.split("/")[1]
        path = self.get_split_directory(experiment) / f"base-classes-{embedding_type}.pt"
        fields = load_or_compute(
            path, lambda: vars(self.compute_base_class_statistics(experiment, predictor))
        )
        return BaseClassStatistics(**fields)

    def compute_base_class_statistics(self, experiment, predictor):
        feature_spec = predictor.feature_spec
        cache = FeatureCache(self.get_split_directory(experiment) / "views")
        dataset = VocDataset(
            self.trainval_images,
            TRAINING_CONFIG.seed,
            feature_spec.grid_stride,
            experiment.split,
            plain=True,
        )

        def embed_view(index):
            features, (targets,) = cache.load_batch([index], self.runtime.device)
            boxes = targets.boxes.cpu()
            request = EmbeddingRequest(
                dataset.generate_view(index)[0],
                feature_spec.get_embedding_features(features),
                boxes,
                torch.zeros(len(boxes)).bool(),
            )
            return predictor.embedder.compute_embeddings([request])[0], targets.classes

        results = self.runtime.map_in_parallel(embed_view, range(BASE_CLASS_VIEW_COUNT))
        embeddings, classes = zip(*results, strict=True)
        return BaseClassStatistics.from_embeddings(torch.cat(embeddings), torch.cat(classes))

    def _fine_tune_model(self, experiment):
        # The paper has no zoom pass, which would more than double the time. Every box is
        # classified, because 11-point AP drops by a step when recall falls short of a tenth.
        predictor = self.get_base_predictor(
            experiment, second_look=False, threshold=MIN_DETECTION_SCORE
        )
        base_classes = None
        if experiment.uses_base_class_statistics:
            base_classes = self.get_base_class_statistics(experiment, predictor)
        # The protocol allows no annotation of an image other than its shots.
        images = [
            replace(image, ignored_boxes=image.ignored_boxes[:0])
            for image in sample_shots(self.trainval_images, experiment.shots)
        ]
        config = experiment.fine_tune_config
        return fine_tune(predictor, images, CLASSES, base_classes=base_classes, config=config).model
