"""Collection of the versions, hardware and offline status that `rarecam doctor` reports."""

import platform
from importlib.metadata import PackageNotFoundError, version

import torch

from app.domain.models import Diagnostics
from app.errors import UserError
from app.log import get_log_path
from app.workflows.models.loading import load_base_model
from detector import REQUIRED_WEIGHTS, Runtime, find_local_weights
from detector.config.model import MODEL_CONFIG_TYPES

LIBRARIES = ("torchvision", "timm", "openvino", "PySide6-Essentials", "SQLAlchemy", "pillow")


def collect_diagnostics(runtime: Runtime) -> Diagnostics:
    return Diagnostics(
        base_model_error=_find_base_model_error(),
        missing_weight_sizes=[
            weights.size for weights in REQUIRED_WEIGHTS if find_local_weights(weights) is None
        ],
        device=runtime.description,
        precision=runtime.precision,
        cpu_reason=runtime.cpu_fallback_reason,
        platform=platform.platform(),
        core_count=runtime.core_count,
        versions={
            "rarecam": _get_package_version("rarecam"),
            "python": platform.python_version(),
            "torch": torch.__version__,
            "cuda": torch.version.cuda,
        },
        library_versions={name: _get_package_version(name) for name in LIBRARIES},
        log_path=get_log_path(),
    )


def _find_base_model_error() -> str | None:
    try:
        for architecture in MODEL_CONFIG_TYPES:
            load_base_model(architecture)
    except UserError as error:
        return str(error)
    return None


def _get_package_version(name: str) -> str | None:
    try:
        return version(name)
    except PackageNotFoundError:
        return None
