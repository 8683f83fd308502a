"""Predictors cached for the lifetime of an open project. Importing this does not load torch."""

from functools import lru_cache, partial

from app.workflows.project.lifecycle import Project
lazy from app.workflows.models.loading import load_current_model, load_registered_model
lazy from detector import Predictor, Runtime, SpeciesClassifier


class PredictorCache:
    """Thread-safe cache of the last predictor used for suggestions, and the last for Grad-CAM.

    They are cached separately because Grad-CAM needs fp32, and callers alternate between the two.
    """

    def __init__(self, project: Project) -> None:
        self.project = project
        self.get_predictor = lru_cache(maxsize=1)(partial(_load_predictor, project))
        self.get_explainer = lru_cache(maxsize=1)(partial(_load_explainer, project))

    def close(self) -> None:
        """Release the cached models."""
        self.get_predictor.cache_clear()
        self.get_explainer.cache_clear()


def _load_predictor(
    project: Project, model_id: int | None, architecture: str | None, runtime: Runtime
) -> Predictor:
    """Load a predictor for `model_id`, or for the current `architecture` model if it is None."""
    project_model = (
        load_registered_model(project, model_id)
        if model_id
        else load_current_model(project, architecture)
    )
    return Predictor(project_model.model, runtime)


def _load_explainer(
    project: Project,
    detector_model_id: int | None,
    classifier_model_id: int | None,
    runtime: Runtime,
) -> tuple[Predictor, SpeciesClassifier | None]:
    predictor = _load_predictor(project, detector_model_id, None, runtime.to_fp32())
    if classifier_model_id is None:
        return predictor, None
    return predictor, load_registered_model(project, classifier_model_id).get_classifier(predictor)
