"""The model file format: safetensors, with the config and a SHA-256 digest as JSON metadata."""

import hashlib
import json
from dataclasses import asdict
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from detector.config.model import parse_model_config
from detector.errors import ModelFileError, UnsupportedFormatError
from detector.models.few_shot_model import FewShotModel
from detector.utils.atomic_io import write_atomically

# Version 3 may have the tensors of a survey classifier.
FORMAT_VERSION = 3
HEADER_KEY = "rarecam"
MAX_FILE_BYTES = 200_000_000
# Maps a module or buffer attribute to its name in a file's tensor keys, at any depth. The digest
# covers the stored keys, so renaming an attribute without an entry here invalidates saved models.
STORED_NAMES = {
    "backbone": "trunk",
    "std": "deviation",
    "detector": "finder",
    "neck": "pyramid",
    "region_projection": "from_region",
    "backbone_projection": "from_trunk",
    "height_mixer": "along_height",
    "width_mixer": "along_width",
    "reweighting": "weighing",
    "support_conv": "of_support",
    "query_conv": "of_query",
    "joint_conv": "of_both",
    "fine_projection": "from_fine",
    "coarse_projection": "from_coarse",
    "box_refiner": "tightener",
    "background_suppressor": "scenery",
    "species_classifier": "namer",
    "whitening_basis": "nuisances",
    "negative_embeddings": "strangers",
    "negative_mask": "stranger_to",
    "similarity_thresholds": "bars",
    "negative_margins": "leeway",
    "temperatures": "doubts",
    "log_feature_scale": "log_emphasis",
}


def to_stored_key(state_dict_key: str) -> str:
    return ".".join(STORED_NAMES.get(name, name) for name in state_dict_key.split("."))


def get_stored_tensors(model: FewShotModel) -> dict[str, Tensor]:
    return {to_stored_key(key): tensor for key, tensor in model.state_dict().items()}


def compute_model_digest(model: FewShotModel) -> str:
    """Return the SHA-256 of the config and weights of `model`, which also serves as its ID."""
    return compute_state_digest(asdict(model.config), get_stored_tensors(model))


def compute_state_digest(settings: dict[str, object], tensors: dict[str, Tensor]) -> str:
    """Return the SHA-256 of the JSON of `settings`, and of the keys and bytes of `tensors`."""
    checksum = hashlib.sha256(json.dumps(settings, sort_keys=True).encode())
    for key in sorted(tensors):
        checksum.update(key.encode() + tensors[key].cpu().numpy().tobytes())
    return checksum.hexdigest()


def save_model(model: FewShotModel, path: Path) -> None:
    header = {
        "format": FORMAT_VERSION,
        "config": asdict(model.config),
        "sha256": compute_model_digest(model),
        "scientific_names": model.scientific_names,
    }
    tensors = {key: tensor.cpu().contiguous() for key, tensor in get_stored_tensors(model).items()}
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(save(tensors, {HEADER_KEY: json.dumps(header)}))


def load_model(path: Path) -> FewShotModel:
    """Load and validate the model file at `path`, and return it on the CPU in evaluation mode.

    The file is untrusted input: a correct digest shows only that it was not corrupted.
    """
    if path.is_file() and path.stat().st_size > MAX_FILE_BYTES:
        raise ModelFileError(
            f"{path} is larger than {MAX_FILE_BYTES // 10**6} MB, the limit for a model file. "
            "Choose another file."
        )
    try:
        if not path.is_file():
            raise FileNotFoundError(f"{path} is not a regular file")
        with safe_open(path, framework="pt") as file:
            header = json.loads(file.metadata()[HEADER_KEY])
            stored_tensors = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
        if header["format"] > FORMAT_VERSION:
            raise UnsupportedFormatError(
                f"{path} has a newer format (version {header['format']}) than is supported "
                f"(version {FORMAT_VERSION})."
            )
        if (digest := compute_state_digest(header["config"], stored_tensors)) != header["sha256"]:
            raise ValueError(f"the digest is {digest}, but the header has {header['sha256']!r}")
        # The meta device draws no random numbers, which would affect training in another thread.
        with torch.device("meta"):
            model = FewShotModel(parse_model_config(header["config"]))
            has_survey_tensors = any(key.startswith("survey_classifier.") for key in stored_tensors)
            if has_survey_tensors and model.config.species:
                model.survey_classifier = model.create_survey_classifier()
        state_keys = {to_stored_key(key): key for key in model.state_dict()}
        state_dict = {state_keys[key]: tensor for key, tensor in stored_tensors.items()}
        _check_shapes(model, state_dict)
        model.to_empty(device="cpu").load_state_dict(state_dict)
        _check_weights(model)
        model.scientific_names = _parse_scientific_names(
            header.get("scientific_names", []), len(model.config.species)
        )
    except (OSError, SafetensorError, LookupError, TypeError, ValueError, RuntimeError) as error:
        raise ModelFileError(
            f"The model file {path} is missing or damaged. Ask for another copy."
        ) from error
    return model.eval()


def _parse_scientific_names(names: object, species_count: int) -> tuple[str, ...]:
    if not isinstance(names, list) or len(names) not in (0, species_count):
        raise ValueError(
            f"scientific_names must be a list of 0 or {species_count} strings, got {names!r:.200}"
        )
    # Raises for an item that is not a string, and for lone surrogates.
    "".join(names).encode()
    return tuple(names)


def _check_shapes(model: FewShotModel, state_dict: dict[str, Tensor]) -> None:
    """Check the dtype kind and all but the first dimension of each tensor in `state_dict`.

    A resizable buffer allocates as many rows as its stored tensor has, even if that is empty.
    """
    for key, expected in model.state_dict().items():
        actual = state_dict[key]
        is_same_dtype_class = actual.is_floating_point() == expected.is_floating_point()
        if actual.shape[1:] != expected.shape[1:] or not is_same_dtype_class:
            raise ValueError(
                f"{key} is {actual.dtype} {tuple(actual.shape)}, "
                f"expected {expected.dtype} {tuple(expected.shape)}"
            )


def _check_weights(model: FewShotModel) -> None:
    """Reject weights that would load, and fail only after the caller has adopted the model."""
    if key := model.find_non_finite_weight():
        raise ValueError(f"{key} contains NaN or infinity")
    if model.survey_classifier is not None:
        model.survey_classifier.check_shapes()
    if (classifier := model.species_classifier) is not None:
        row_counts = len(classifier.supports), len(classifier.negative_embeddings)
        label_counts = len(classifier.support_species), len(classifier.negative_mask)
        if row_counts != label_counts:
            raise ValueError(
                f"supports and negatives have {row_counts} rows, but {label_counts} labels"
            )
        species_indices = classifier.support_species.unique().tolist()
        if species_indices != [*range(len(model.config.species))]:
            raise ValueError(
                f"support_species must cover {len(model.config.species)} species, "
                f"got {species_indices}"
            )
