"""The container of all trained modules of a model."""

from dataclasses import replace

from torch import nn

from detector.backbones.convolutional import ConvolutionalBackbone
from detector.backbones.registry import BACKBONE_TYPES
from detector.config.model import AR_FSOD, OREFSDET, ModelConfig
from detector.models.ar_fsod.model import ArFsod
from detector.models.box_refiner import BoxRefiner
from detector.models.orefsdet.model import OreFsDet
from detector.models.species_classifier import BackgroundSuppressor, SpeciesClassifier
from detector.models.survey_classifier import SurveyClassifier
from detector.models.two_stage import TwoStageDetector

DETECTOR_TYPES: dict[str, type[TwoStageDetector]] = {AR_FSOD: ArFsod, OREFSDET: OreFsDet}


class FewShotModel(nn.Module):
    """A detector and the modules that operate on its boxes. A `Predictor` runs it on images.

    `backbone` is None for DINOv2, which is frozen and loaded separately. Only a fine-tuned model
    has a `species_classifier` and `base_heads`, a copy of the heads from before fine-tuning, which
    preserves every detection of the base model.
    """

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.config = config
        # One per species, or none. They are saved with the model, but not covered by its digest.
        self.scientific_names: tuple[str, ...] = ()
        backbone_type = BACKBONE_TYPES[config.trunk]
        detector_type = DETECTOR_TYPES[config.architecture]
        self.backbone = (
            backbone_type() if issubclass(backbone_type, ConvolutionalBackbone) else None
        )
        self.detector = detector_type(config, backbone_type.FEATURE_SPEC)
        self.base_heads = (
            detector_type(replace(config, species=()), backbone_type.FEATURE_SPEC, heads_only=True)
            if config.species
            else None
        )
        channels = BACKBONE_TYPES[config.embedding_backbone].FEATURE_SPEC.embedding_channels
        self.embedding_size = channels * (2 if config.crop_pass else 1)
        # DINOv2 crops improve the boxes of a convolutional backbone, but not those of DINOv2.
        self.box_refiner = (
            BoxRefiner(channels) if self.backbone is not None and config.crop_pass else None
        )
        self.background_suppressor = BackgroundSuppressor(self.embedding_size)
        self.species_classifier = (
            SpeciesClassifier(self.embedding_size, len(config.species), config.prototypes)
            if config.species
            else None
        )
        # None in a base model and in format 2.
        self.survey_classifier: SurveyClassifier | None = None

    def create_survey_classifier(self) -> SurveyClassifier:
        """Return an empty survey classifier for this model's embeddings and species."""
        return SurveyClassifier(
            self.embedding_size, len(self.config.species), self.config.prototypes
        )

    def find_non_finite_weight(self) -> str | None:
        """Return the name of the first parameter or buffer that contains NaN or infinity."""
        return next(
            (name for name, tensor in self.state_dict().items() if not tensor.isfinite().all()),
            None,
        )
