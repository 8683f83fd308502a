"""Queries on which models produced the current results, and at what score thresholds."""

from collections.abc import Sequence

from sqlalchemy import exists, select
from sqlalchemy.orm import Session

from app.catalogue.queries.models import list_trained_models
from app.catalogue.tables.detections import ImageInference
from app.catalogue.tables.models import ModelRecord, ModelSpecies
from app.domain.outcomes import ModelProvenance
from app.domain.records import DETECTOR_TITLES


def get_model_provenance(
    session: Session, output_ids: Sequence[int], threshold: float | None
) -> ModelProvenance:
    """Return the models that have a current inference, or a species output among `output_ids`.

    `threshold`, if given, overrides the score threshold of every detector.
    """
    is_detector = exists().where(
        ImageInference.model_id == ModelRecord.id, ImageInference.is_current
    )
    is_classifier = exists().where(
        ModelSpecies.model_id == ModelRecord.id, ModelSpecies.id.in_(output_ids)
    )
    detectors = session.execute(select(ModelRecord.name, ModelRecord.threshold).where(is_detector))
    return ModelProvenance(
        detector_thresholds={
            name: default if threshold is None else threshold for name, default in detectors
        },
        classifier_names=list(session.scalars(select(ModelRecord.name).where(is_classifier))),
        titles=_get_model_titles(session),
    )


def _get_model_titles(session: Session) -> dict[str, str]:
    """Return the window's name of each model, by its stored name. An external detector has none."""
    trained_titles = {model.id: model.name for model in list_trained_models(session)}
    titles = {}
    for row in session.execute(select(ModelRecord.id, ModelRecord.name, ModelRecord.architecture)):
        if row.id in trained_titles:
            titles[row.name] = trained_titles[row.id]
        elif row.name.startswith(f"{row.architecture}-base-"):
            titles[row.name] = f"Built-in model ({DETECTOR_TITLES[row.architecture]})"
    return titles


def get_latest_threshold(session: Session) -> float:
    return session.scalar(select(ModelRecord.threshold).order_by(ModelRecord.id.desc())) or 0
