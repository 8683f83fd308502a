"""Fine-tuning a project's model, assessing the result, and training a base checkpoint."""

import math
import shutil
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from app.catalogue.index.evidence import BurstTable
from app.catalogue.queries.crops import has_crop_embeddings
from app.catalogue.queries.models import set_model_reports
from app.domain.filters import BoolArray
from app.domain.models import (
    NameChanges,
    SpeciesAssessment,
    SupportBox,
    TrainingSummary,
    UpgradeSummary,
)
from app.domain.records import SpeciesReport
from app.errors import UserError
from app.reporting import training as reporting
from app.workflows.annotation.species import list_species_counts
from app.workflows.models import loading, management, merging, registry
from app.workflows.models.crop_embedding import embed_pending_crops, is_crop_embedder_installed
from app.workflows.project.lifecycle import Project
from app.workflows.project.outputs import check_output_file, write_output_file
from app.workflows.project.settings import get_settings
from app.workflows.training.dataset import TrainingSet, build_training_set
from detector import (
    CropEmbedder,
    CrossValidationResult,
    FewShotModel,
    FineTuneResult,
    Predictor,
    Runtime,
    fine_tune,
    read_voc,
    save_model,
    train_base_model,
)
from detector.config.model import ModelConfig
from detector.config.training import BaseTrainingConfig
from detector.errors import DetectorError
from detector.utils.progress import ProgressCallback, ignore_progress

MIN_BURSTS = 3
RECOMMENDED_BURSTS = 5
# An error type is reported if it occurs at least twice, and in this fraction of the boxes.
FREQUENT_ERROR_FRACTION = 0.15


def train_model(
    project: Project,
    runtime: Runtime,
    progress: ProgressCallback = ignore_progress,
    seed: int = 0,
    architecture: str | None = None,
    on_loss: Callable[[float, int], object] = lambda *_: None,
) -> TrainingSummary:
    """Fine-tune the `architecture` base model, make the result current, and reclassify.

    The species of imported models are kept. If there are no others, the current model is only
    fitted to the survey again.
    """
    base_model = loading.load_base_model(architecture or registry.get_default_architecture(project))
    training_set = build_training_set(
        project, base_model.config.embedder, base_model.embedding_size
    )
    reports: dict[str, SpeciesReport] = {}
    network_error = ""
    if training_set is None:
        merged = merging.merge_imported_models(project)
    else:
        result, network_error = _fine_tune_model(
            project, base_model, training_set, runtime, progress, seed, on_loss
        )
        boxes = [SupportBox(box.image_id, box.box) for box in training_set.boxes]
        merged = merging.add_imported_species(
            project,
            result.model.cpu(),
            list(training_set.species_ids.values()),
            [boxes[index] for index in result.support_box_indices],
        )
        names = list(training_set.species_ids)
        reports = {
            name: reporting.build_species_report(assess_species(index, names, validation))
            for index, (name, validation) in enumerate(
                zip(names, result.cross_validation, strict=True)
            )
        }
    if merged is None:
        raise UserError(
            f"The project {project.directory} has no examples to train on. "
            "Draw or import some boxes first."
        )
    model_names = []
    for species in list_species_counts(project):
        if species.id in merged.species_ids:
            model_names.append(species.name)
            reports.setdefault(species.name, reporting.build_imported_report(species.name))
        else:
            reports[species.name] = reporting.build_untrained_report(species.name)
    old_masks = _mask_named_bursts(project, model_names)
    model_id = management.add_current_model(
        project, merged, "Train a model", progress, list(reports.values())
    )
    reclassification = management.reclassify_with_model(project, model_id, progress)
    if not reclassification.is_cancelled:
        for name, mask in _mask_named_bursts(project, model_names).items():
            old_mask = old_masks[name]
            changes = NameChanges(
                *(int(part.sum()) for part in (mask, mask & ~old_mask, old_mask & ~mask))
            )
            reports[name] = reporting.add_name_changes(reports[name], changes)
        with project.catalogue.begin_write() as session:
            set_model_reports(session, model_id, list(reports.values()))
    return TrainingSummary(
        box_count=len(training_set.boxes) if training_set else 0,
        species_count=len(model_names),
        reports=list(reports.values()),
        reclassification=reclassification,
        network_error=network_error,
    )


def upgrade_project(
    project: Project, runtime: Runtime, progress: ProgressCallback = ignore_progress
) -> UpgradeSummary:
    """Embed the crops of every burst that lacks them and can be read, and train again.

    Repeating the call resumes it.
    """
    base_model = loading.load_base_model(registry.get_default_architecture(project))
    crops = embed_pending_crops(project, base_model, runtime, progress)
    if crops.network_error:
        raise UserError(crops.network_error)
    is_trained = registry.find_current_trained_model_id(project, None) is not None
    training = train_model(project, runtime, progress) if is_trained else None
    return UpgradeSummary(crops, training, registry.count_bursts_without_crops(project)[0])


def _fine_tune_model(
    project: Project,
    base_model: FewShotModel,
    training_set: TrainingSet,
    runtime: Runtime,
    progress: ProgressCallback,
    seed: int,
    on_loss: Callable[[float, int], object],
) -> tuple[FineTuneResult, str]:
    """Return the result, and the error if it had to do without the crop embedder's weights."""

    def run_fine_tune(uses_crops: bool, runtime: Runtime) -> FineTuneResult:
        return fine_tune(
            Predictor(base_model, runtime, progress),
            training_set.images,
            list(training_set.species_ids),
            unlabeled_embeddings=training_set.unlabeled_embeddings,
            feedback=training_set.feedback,
            crop_embedder=CropEmbedder(runtime, progress) if uses_crops else None,
            seed=seed,
            cache_directory=project.cache_directory / base_model.config.architecture,
            progress=progress,
            on_loss=on_loss,
        )

    network_error = ""
    if base_model.config.uses_crop_embedder or project.run_query(has_crop_embeddings):
        try:
            return runtime.retry_on_out_of_memory(partial(run_fine_tune, True), progress), ""
        except DetectorError as error:
            if is_crop_embedder_installed():
                raise
            network_error = str(error)
    return runtime.retry_on_out_of_memory(partial(run_fine_tune, False), progress), network_error


def _mask_named_bursts(project: Project, names: Sequence[str]) -> dict[str, BoolArray]:
    """Mask the bursts that have each of `names`. Return nothing if there is no survey."""
    snapshot = project.snapshot_cache.get_snapshot()
    table = BurstTable(snapshot, get_settings(project).threshold)
    return {
        name: table.get_named_mask(snapshot.label_codes.get(name, -1))
        for name in names
        if snapshot.bursts.count
    }


def assess_species(
    species_index: int, species_names: Sequence[str], result: CrossValidationResult
) -> SpeciesAssessment:
    counts = result.prediction_counts
    burst_count = len(result.burst_ids)
    evaluated_count = result.missed_count + counts.total() if burst_count >= MIN_BURSTS else 0
    min_errors = max(2, FREQUENT_ERROR_FRACTION * evaluated_count) if evaluated_count else math.inf
    return SpeciesAssessment(
        name=species_names[species_index],
        box_count=result.box_count,
        burst_count=burst_count,
        evaluated_count=evaluated_count,
        correct_count=counts[species_index],
        confused_species=tuple(
            species_names[index]
            for index, count in counts.most_common()
            if index is not None and index != species_index and count >= min_errors
        ),
        is_often_unidentified=counts[None] >= min_errors,
        is_often_missed=result.missed_count >= min_errors,
        needs_more_bursts=burst_count < RECOMMENDED_BURSTS,
        is_day_only=result.day_count == result.box_count,
        is_night_only=result.night_count == result.box_count,
    )


def train_base_checkpoint(
    voc_directory: Path,
    output_path: Path,
    model_config: ModelConfig,
    training_config: BaseTrainingConfig,
    runtime: Runtime,
    progress: ProgressCallback,
    overwrite: bool = False,
) -> None:
    """Train a base model on Pascal VOC2007, and save it to `output_path`.

    Until it finishes, resumable state is kept in the sibling directory `<output_path>.training`.
    """
    images = read_voc(voc_directory, "trainval")
    check_output_file(None, output_path, overwrite)
    work_directory = output_path.with_name(f"{output_path.name}.training")
    if any(work_directory.glob("*")) and not (work_directory / "settings.json").is_file():
        raise UserError(
            f"Cannot keep the training state in {work_directory}: it holds other files. "
            "Choose another output name."
        )
    model = train_base_model(
        images, model_config, training_config, work_directory, runtime, progress
    )
    with write_output_file(None, output_path, overwrite) as temporary_path:
        save_model(model, temporary_path)
    shutil.rmtree(work_directory)
