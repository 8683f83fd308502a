"""Queries on species. Names are compared by `make_name_key`, which ignores case and spacing."""

from collections.abc import Container

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from app.catalogue.queries import privacy
from app.catalogue.queries.common import get_or_create
from app.catalogue.queries.review import observations
from app.catalogue.tables.annotations import BoxAnnotation, NegativeLabel, Species
from app.catalogue.tables.models import ModelSpecies
from app.catalogue.tables.observations import BurstObservation
from app.domain.records import PERSON, SpeciesCount
from app.domain.text import make_name_key, normalize_name
from app.errors import UserError


def get_or_create_species_id(session: Session, name: str, scientific_name: str = "") -> int:
    """Return the id of the species `name`. A non-empty `scientific_name` replaces the old one."""
    species = get_or_create(
        session, Species, {"key": make_name_key(name)}, name=normalize_name(name)
    )
    with privacy.track_species_change(session, species):
        species.scientific_name = normalize_name(scientific_name) or species.scientific_name
    return species.id


def get_or_create_imported_species_id(session: Session, name: str, scientific_name: str) -> int:
    """Like `get_or_create_species_id`, but a stored scientific name is never replaced."""
    stored_name = session.scalar(select(Species.scientific_name).filter_by(key=make_name_key(name)))
    return get_or_create_species_id(session, name, stored_name or scientific_name)


def resolve_species_id(session: Session, name: str | None) -> int | None:
    if name is None:
        return None
    species_id = session.scalar(select(Species.id).filter_by(key=make_name_key(name)))
    if species_id is None:
        raise UserError(f"The project has no species called “{name}”. Check its spelling.")
    return species_id


def list_species_counts(session: Session) -> list[SpeciesCount]:
    box_count = select(func.count()).where(
        BoxAnnotation.species_id == Species.id, ~BoxAnnotation.rejected
    )
    query = select(Species.id, Species.name, Species.scientific_name, box_count.scalar_subquery())
    return [SpeciesCount(*row) for row in session.execute(query.order_by(Species.id))]


def rename_species(session: Session, species_id: int, name: str, scientific_name: str) -> None:
    existing = session.scalar(select(Species).filter_by(key=make_name_key(name)))
    if existing is not None and existing.id != species_id:
        raise UserError(
            f"There is already a species called “{existing.name}”. Choose another name, or merge "
            "the two."
        )
    species = session.get_one(Species, species_id)
    with privacy.track_species_change(session, species):
        species.name, species.key = normalize_name(name), make_name_key(name)
        species.scientific_name = normalize_name(scientific_name)


def merge_species(session: Session, species_id: int, target_id: int) -> None:
    # A negative label holds for the merged species only on images that had it for both.
    image_ids = session.scalars(select(NegativeLabel.image_id).filter_by(species_id=species_id))
    _delete_negative_feedback(session, target_id, excluded_image_ids=set(image_ids))
    if privacy.is_person_species(session, target_id):
        privacy.record_species_as_person(session, species_id)
    delete_species(session, species_id, replacement_id=target_id)


def delete_species(session: Session, species_id: int, replacement_id: int | None = None) -> None:
    """Delete `species_id`, and relabel its boxes and outputs as `replacement_id` or `animal`.

    The boxes and observations of a species that is a person become `person` instead, and its
    outputs go on making images private.
    """
    is_person = replacement_id is None and privacy.is_person_species(session, species_id)
    privacy.retain_person_outputs(session)
    if is_person:
        query = select(BurstObservation).filter_by(species_id=species_id, is_present=True)
        for observation in session.scalars(query):
            observation.kind = PERSON
    observations.replace_species(session, species_id, replacement_id)
    _delete_negative_feedback(session, species_id)
    for annotation in session.scalars(select(BoxAnnotation).filter_by(species_id=species_id)):
        annotation.species_id = replacement_id
        annotation.kind = PERSON if is_person else annotation.kind
    for output in session.scalars(select(ModelSpecies).filter_by(species_id=species_id)):
        output.species_id = replacement_id
    session.flush()
    session.delete(session.get_one(Species, species_id))


def _delete_negative_feedback(
    session: Session, species_id: int, excluded_image_ids: Container[int] = ()
) -> None:
    """Delete the image-level and box-level statements that something is not `species_id`.

    The negative labels of `excluded_image_ids` are retained.
    """
    session.delete_all(
        label
        for label in session.scalars(select(NegativeLabel).filter_by(species_id=species_id)).all()
        if label.image_id not in excluded_image_ids
    )
    for annotation in session.scalars(
        select(BoxAnnotation).filter_by(denied_species_id=species_id)
    ):
        annotation.denied_species_id = None
