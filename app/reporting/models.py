"""User-facing text for model management and diagnostics."""

from pathlib import Path

from app.domain.models import (
    CropEmbeddingSummary,
    Diagnostics,
    ExplanationSummary,
    ModelImportSummary,
    ReclassificationSummary,
)
from app.domain.text import format_count
from detector.config.inference import Precision

_BACKEND_DESCRIPTIONS = {
    Precision.FP32: "PyTorch in fp32",
    Precision.FP16: "PyTorch in fp16",
    Precision.INT8: "OpenVINO in int8 and fp32",
    Precision.INT8_BF16: "OpenVINO in int8 and bf16",
}

OUTDATED_MODEL_NOTICE = (
    "The model is from an earlier version of RareCam. For more accurate names, choose Upgrade "
    "under Train, or run `rarecam upgrade`."
)


def format_model_activation(summary: ReclassificationSummary) -> str:
    return f"Changed the model. {format_reclassification(summary)}"


def format_model_import(summary: ModelImportSummary) -> str:
    return (
        f"Imported a model of {format_count(summary.species_count, 'species', 'species')}. "
        f"{format_reclassification(summary.reclassification)}"
    )


def format_model_export(output_path: Path) -> str:
    return f"Saved the model to {output_path}."


def format_reclassification(summary: ReclassificationSummary) -> str:
    if summary.is_cancelled:
        return "Some scanned photos still have their old names; scan again to finish."
    if summary.image_count:
        return f"Sorted the animals in {format_count(summary.image_count, 'scanned photo')} again."
    return "The results are unchanged." if summary.has_scan_roots else "Next, scan a folder."


def format_crop_embedding(summary: CropEmbeddingSummary) -> list[str]:
    """Return the sentences that a scan's summary needs about the naming of its bursts."""
    bursts = format_count(summary.failed_count, "burst")
    sentences = {
        f"The species in {bursts} are named less accurately for now. {summary.network_error}": (
            summary.network_error
        ),
        f"The species in {bursts} are named less accurately, because a photo could not be read "
        "again.": summary.failed_count and not summary.network_error,
        OUTDATED_MODEL_NOTICE: summary.has_outdated_model,
        "Earlier cards keep the names that they got while the survey was small. Train again to "
        "name them more accurately.": summary.has_outgrown_fit,
    }
    return [sentence for sentence, applies in sentences.items() if applies]


def format_explanation(summary: ExplanationSummary, output_path: Path) -> str:
    caveat = ", which counts as blank" if summary.is_below_threshold else ""
    return (
        f"Saved the heatmap for {summary.label} (score {summary.score:.2f}{caveat}) "
        f"to {output_path}."
    )


def format_diagnostics(diagnostics: Diagnostics) -> dict[str, str]:
    versions = diagnostics.versions
    build = f"built for CUDA {versions['cuda']}" if versions["cuda"] else "built without CUDA"
    return {
        "RareCam": versions["rarecam"] or "not installed",
        "Offline use": _format_offline_status(diagnostics),
        "Device": f"{diagnostics.device}, through {_BACKEND_DESCRIPTIONS[diagnostics.precision]}",
        "Why": diagnostics.cpu_reason or "An NVIDIA graphics card was found, and it answered.",
        "System": f"{diagnostics.platform}, {format_count(diagnostics.core_count, 'core')} in use",
        "Python": str(versions["python"]),
        "PyTorch": f"{versions['torch']}, {build}",
        "Libraries": ", ".join(
            f"{name} {version or 'not installed'}"
            for name, version in diagnostics.library_versions.items()
        ),
        "Log": str(diagnostics.log_path),
    }


def _format_offline_status(diagnostics: Diagnostics) -> str:
    if diagnostics.base_model_error:
        return f"Not ready. {diagnostics.base_model_error}"
    if not (sizes := diagnostics.missing_weight_sizes):
        return "Ready. Both detectors and both image networks are on this computer."
    subject = "One image network has" if len(sizes) == 1 else "The image networks have"
    return (
        f"Not ready. {subject} still to be downloaded, or taken from a folder "
        f"({sum(sizes) / 1e6:.0f} MB)."
    )
