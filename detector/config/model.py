"""The object categories, and the model settings that a checkpoint stores in its header.

The field names and values of `ModelConfig` are part of a model's digest. Adding or renaming a
field invalidates every saved model, so hyperparameters belong in the other config modules.
"""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

from detector.errors import DetectorError

# The coarse classes that a base model detects before it is trained on any species.
CATEGORIES = ("animal", "person", "vehicle")
ANIMAL, PERSON, VEHICLE = range(len(CATEGORIES))
BACKGROUND = len(CATEGORIES)

# The longest interval between two images of one burst, in cross-validation and in review.
MAX_BURST_GAP_SECONDS = 120

AR_FSOD, OREFSDET = "ar-fsod", "orefsdet"
DINOV2, SE_RES2NET = "dinov2-small", "se-res2net50"
MOBILENET, VOVNET = "mobilenetv3", "vovnet19"
DINOV2_BASE = "dinov2-base"
# The identifier and the size of the embeddings of a burst's key boxes.
CROP_EMBEDDER, CROP_EMBEDDING_SIZE = f"{DINOV2_BASE}/crop/1", 768
MAX_SPECIES = 1000
# Detections with a lower score are discarded.
MIN_DETECTION_SCORE = 0.01
# An image is private if the person score of any box reaches this value. It is lower than every
# model's score threshold, and independent of an export's `min_score`.
PRIVACY_SCORE_THRESHOLD = 0.05


@dataclass(frozen=True)
class ModelConfig:
    SUPPORTED_BACKBONES: ClassVar[tuple[str, ...]] = ()

    architecture: str = ""
    # The name of the backbone.
    trunk: str = ""
    # Whether the species classifier adds weighted prototypes to its cosine classifier.
    # Without them, it is trained with FSCE's contrastive loss.
    prototypes: bool = True
    # Whether DINOv2 encodes a crop of each box that is embedded.
    crop_pass: bool = True
    # Whether the zoom pass runs on small objects.
    second_look: bool = True
    # An image is blank if no detection score reaches this value.
    threshold: float = 0.15
    species: tuple[str, ...] = ()

    @property
    def embedding_backbone(self) -> str:
        return DINOV2 if self.crop_pass else self.trunk

    @property
    def uses_crop_embedder(self) -> bool:
        """Whether the key boxes of each burst also get an embedding from `CROP_EMBEDDER`."""
        return self.architecture == AR_FSOD and self.crop_pass

    @property
    def embedder(self) -> str:
        """The identifier of the embedding space. Only embeddings that share it are comparable."""
        return f"{self.embedding_backbone}/{'pooled+crop' if self.crop_pass else 'pooled'}/2"


@dataclass(frozen=True)
class ArFsodConfig(ModelConfig):
    SUPPORTED_BACKBONES = (DINOV2, SE_RES2NET)

    architecture: str = AR_FSOD
    trunk: str = DINOV2
    # These and `prototypes` enable the three contributions of the AR-FSOD paper.
    se_res2net: bool = True
    attention: bool = True


@dataclass(frozen=True)
class OreFsDetConfig(ModelConfig):
    SUPPORTED_BACKBONES = (MOBILENET, VOVNET)

    architecture: str = OREFSDET
    trunk: str = MOBILENET
    # These enable the SM, RG and DSA blocks of the Faster OreFSDet paper.
    support_mining: bool = True
    guidance: bool = True
    dual_scale: bool = True


MODEL_CONFIG_TYPES: dict[str, type[ModelConfig]] = {AR_FSOD: ArFsodConfig, OREFSDET: OreFsDetConfig}


def parse_model_config(values: dict[str, Any]) -> ModelConfig:
    """Build a config from a checkpoint header's `values`.

    Raises TypeError, KeyError or ValueError if they are invalid.
    """
    defaults = MODEL_CONFIG_TYPES[values["architecture"]]()
    species = values["species"]
    config = replace(defaults, **{**values, "species": tuple(species)})
    for name, value in vars(config).items():
        if type(value) is not (default_type := type(getattr(defaults, name))):
            raise TypeError(f"config.{name} must be {default_type.__name__}, got {value!r}")
    if config.trunk not in config.SUPPORTED_BACKBONES:
        raise ValueError(
            f"config.trunk must be one of {config.SUPPORTED_BACKBONES}, got {config.trunk!r}"
        )
    if not 0 < config.threshold < 1:
        raise ValueError(f"config.threshold must be between 0 and 1, got {config.threshold}")
    is_list = isinstance(species, list | tuple) and len(species) <= MAX_SPECIES
    if not is_list or {*map(type, species)} - {str}:
        raise ValueError(
            f"config.species must be a list of at most {MAX_SPECIES} strings, got {species!r:.200}"
        )
    # Rejects lone surrogates, which JSON allows but UTF-8 storage does not.
    "".join(species).encode()
    return config


def create_model_config(
    architecture: str, backbone: str | None = None, **enabled_blocks: bool
) -> ModelConfig:
    """Return the default config of `architecture` with the given backbone and block settings.

    `backbone` defaults to the architecture's. `enabled_blocks` maps config fields to False to
    disable them; True values are ignored, even for another architecture's blocks.
    """
    config = MODEL_CONFIG_TYPES[architecture]()
    if backbone not in (None, *config.SUPPORTED_BACKBONES):
        raise DetectorError(
            f"{architecture} cannot run on {backbone}. "
            f"Choose {' or '.join(config.SUPPORTED_BACKBONES)}."
        )
    disabled: dict[str, Any] = {
        name: False for name, is_enabled in enabled_blocks.items() if not is_enabled
    }
    if unknown := [name.replace("_", "-") for name in disabled if not hasattr(config, name)]:
        raise DetectorError(f"{architecture} has no {unknown[0]} block. Leave that option out.")
    if backbone == SE_RES2NET and "se_res2net" in disabled:
        raise DetectorError(
            f"{backbone} is made of SE-Res2Net blocks, which cannot be disabled. "
            "Leave that option out."
        )
    return replace(config, trunk=backbone or config.trunk, **disabled)
