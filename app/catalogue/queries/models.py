"""Queries on the models that a project has trained, imported or scanned with."""

from collections.abc import Iterable, Sequence
from dataclasses import astuple
from datetime import datetime

from sqlalchemy import ColumnElement, func, select
from sqlalchemy.orm import Session

from app.catalogue.queries.common import get_or_create
from app.catalogue.tables.annotations import Species
from app.catalogue.tables.detections import ImageInference
from app.catalogue.tables.models import ModelRecord, ModelSpecies
from app.domain.models import ModelIdentity, OutputSpecies, SupportBox
from app.domain.records import DETECTOR_TITLES, Box, ModelInfo, SpeciesReport


def find_current_model_id(session: Session, architecture: str | None = None) -> int | None:
    """Return the id of the model that was last made current, among those of `architecture`.

    None means that no model has been made current, so the base model applies.
    """
    query = (
        select(ModelRecord.id).where(ModelRecord.run.is_not(None)).order_by(ModelRecord.run.desc())
    )
    return session.scalar(query.filter_by(architecture=architecture) if architecture else query)


def find_last_scan_model_id(session: Session) -> int | None:
    return session.scalar(
        select(ImageInference.model_id)
        .where(ImageInference.is_current)
        .order_by(ImageInference.id.desc())
        .limit(1)
    )


def get_model_identity(session: Session, model_id: int) -> ModelIdentity:
    row = session.get_one(ModelRecord, model_id)
    return ModelIdentity(row.digest, row.name, row.architecture, row.threshold, row.file)


def get_support_boxes(session: Session, model_id: int) -> list[SupportBox | None]:
    """Return the box of each classifier support of `model_id`, or None if it was imported.

    The list is empty for an imported model, whose example images are all in another project.
    """
    supports = session.get_one(ModelRecord, model_id).supports or ()
    return [SupportBox(row[0], Box(*row[1:])) if row else None for row in supports]


def get_source_model_ids(session: Session, model_id: int) -> list[int]:
    """Return the ids of the imported models whose species `model_id` includes, newest first."""
    return session.get_one(ModelRecord, model_id).sources or []


def get_output_species(session: Session, model_id: int) -> dict[int, OutputSpecies | None]:
    """Map each output id of `model_id`, in output order, to its species (None if deleted)."""
    rows = session.execute(
        select(ModelSpecies.id, Species)
        .outerjoin(Species)
        .where(ModelSpecies.model_id == model_id)
        .order_by(ModelSpecies.position)
    )
    return {
        output_id: OutputSpecies(species.name, species.key, species.id, species.scientific_name)
        if species
        else None
        for output_id, species in rows
    }


def list_trained_models(session: Session) -> list[ModelInfo]:
    current_id = find_current_model_id(session)
    query = select(ModelRecord).where(_is_selectable()).order_by(ModelRecord.id)
    return [
        ModelInfo(
            id=row.id,
            name=f"Model {ordinal} ({DETECTOR_TITLES[row.architecture]})",
            created_at=row.made_at,
            species=tuple(
                species.name for species in get_output_species(session, row.id).values() if species
            ),
            reports=tuple(
                SpeciesReport(name, assessment, tuple(advice))
                for name, assessment, advice in row.reports or ()
            ),
            is_current=row.id == current_id,
        )
        for ordinal, row in enumerate(session.scalars(query).all(), start=1)
    ]


def register_model(session: Session, identity: ModelIdentity) -> ModelRecord:
    columns = identity._asdict()
    return get_or_create(session, ModelRecord, {"digest": columns.pop("digest")}, **columns)


def _is_selectable() -> ColumnElement[bool]:
    """Build the condition that excludes base models, and imports that were only merged in."""
    return ModelRecord.file.is_not(None) & ModelRecord.run.is_not(None)


def _set_current_model(session: Session, model: ModelRecord) -> None:
    model.run = (session.scalar(select(func.max(ModelRecord.run))) or 0) + 1


def add_model(session: Session, identity: ModelIdentity, species_ids: Iterable[int | None]) -> int:
    """Register a trained or imported model whose outputs are `species_ids`, and return its id."""
    model = register_model(session, identity)
    model.made_at = datetime.now()
    # The links may exist already, because the same boxes and seed reproduce a registered model.
    for position, species_id in enumerate(species_ids):
        key: dict[str, object] = {"model_id": model.id, "position": position}
        get_or_create(session, ModelSpecies, key).species_id = species_id
    return model.id


def set_model_origins(
    session: Session,
    model_id: int,
    source_ids: Sequence[int],
    support_boxes: Sequence[SupportBox | None] = (),
) -> None:
    """Record where the examples of `model_id` are from. Empty `support_boxes` change nothing."""
    model = session.get_one(ModelRecord, model_id)
    model.sources = list(source_ids)
    if support_boxes:
        model.supports = [
            support and (support.image_id, *support.box.xywh) for support in support_boxes
        ]


def set_model_reports(session: Session, model_id: int, reports: Sequence[SpeciesReport]) -> None:
    session.get_one(ModelRecord, model_id).reports = [astuple(report) for report in reports]


def make_model_current(session: Session, model_id: int) -> None:
    _set_current_model(session, session.get_one(ModelRecord, model_id))


def revert_to_model(
    session: Session, identity: ModelIdentity, other_base_models: Iterable[ModelIdentity]
) -> int:
    """Make the model `identity` current, and return its id.

    Each architecture in `other_base_models` reverts to the last model trained before that one,
    or else to its base model. If `identity` is a base model, all revert to their base models.
    """
    model = register_model(session, identity)
    for base_model in other_base_models:
        previous_model = session.scalar(
            select(ModelRecord)
            .where(ModelRecord.architecture == base_model.architecture)
            .where(_is_selectable())
            .where(ModelRecord.id < (model.id if identity.file else 0))
            .order_by(ModelRecord.id.desc())
        )
        _set_current_model(session, previous_model or register_model(session, base_model))
    _set_current_model(session, model)
    return model.id
