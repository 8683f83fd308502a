"""Undo and redo for the commands and the window, including a change of the current model."""

from app.catalogue.queries.models import find_current_model_id, register_model
from app.domain.outcomes import Edit
from app.workflows.project.lifecycle import Project
from detector.utils.progress import ProgressCallback, ignore_progress
lazy from app.workflows.models import identification, loading, management, registry


def step_history(
    project: Project,
    is_redo: bool,
    progress: ProgressCallback = ignore_progress,
    applies_answers: bool = False,
) -> Edit:
    """Undo or redo the next edit. If it changed the current model, reclassify the detections.

    `applies_answers` also does so after a change of answers, which the window does in the
    background instead.
    """
    edit = project.history.redo() if is_redo else project.history.undo()
    if edit.affects_model:
        model_id = project.run_query(find_current_model_id) or _register_base_model(project)
        management.reclassify_with_model(project, model_id, progress)
    elif applies_answers and edit.affects_answers and project.run_query(find_current_model_id):
        identification.apply_answers(project, progress)
    return edit


def _register_base_model(project: Project) -> int:
    model = loading.load_base_model(registry.get_default_architecture(project))
    with project.catalogue.begin_write() as session:
        return register_model(session, loading.describe_model(model)).id
