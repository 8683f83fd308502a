"""Queries on whether an image is private, because it may hold a person.

Evidence only accumulates: that of models in `ImageInference.person_score`, and that of labels in
`PrivacyLabel.has_person_label`. Only `PrivacyLabel.decision` overrides it.
"""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from sqlalchemy import Boolean, ColumnElement, SQLColumnExpression, exists, func, select, update
from sqlalchemy.orm import Session, aliased

from app.catalogue.queries.common import get_or_create, is_in
from app.catalogue.queries.review import observations
from app.catalogue.tables.annotations import BoxAnnotation, Species
from app.catalogue.tables.detections import Detection, ImageInference
from app.catalogue.tables.files import FileLocation, Image, ScanRoot
from app.catalogue.tables.models import ModelSpecies, SpeciesPrediction
from app.catalogue.tables.privacy import PrivacyLabel
from app.catalogue.tables.project import Setting
from app.domain.people import is_person
from detector.config.model import PRIVACY_SCORE_THRESHOLD

# The `Setting` that lists the `ModelSpecies` whose species was a person when it was deleted.
_DELETED_OUTPUTS_SETTING = "deleted_person_output_ids"


def is_private(image_id: SQLColumnExpression[int | None] | int) -> ColumnElement[bool]:
    """Build the condition that the image `image_id` may hold a person."""
    label, inference = aliased(PrivacyLabel), aliased(ImageInference)
    label_state = select(func.coalesce(label.decision, func.nullif(label.has_person_label, 0)))
    has_person_score = exists().where(
        inference.image_id == image_id, inference.person_score >= PRIVACY_SCORE_THRESHOLD
    )
    return func.coalesce(
        label_state.where(label.image_id == image_id).correlate_except(label).scalar_subquery(),
        has_person_score.correlate_except(inference),
        type_=Boolean,
    )


def is_file_private() -> ColumnElement[bool]:
    """Build `is_private` for a `FileLocation`. A failed one finds its image by its checksum."""
    image = aliased(Image)
    query = select(image.id).where(image.sha256 == FileLocation.sha256).correlate_except(image)
    return is_private(func.coalesce(FileLocation.image_id, query.scalar_subquery()))


def is_image_private(session: Session, image_id: int) -> bool:
    return bool(session.scalar(select(is_private(image_id))))


def set_privacy(session: Session, image_ids: Iterable[int], is_private: bool | None) -> None:
    """Record the reviewer's decision on `image_ids`. None withdraws an earlier decision."""
    for label in _get_or_create_labels(session, image_ids):
        label.decision = is_private


def record_person_labels(
    session: Session, image_ids: Iterable[int], keep_decisions: bool = False
) -> None:
    """Record that a label names a person in each of `image_ids`.

    The label is newer than a decision that the image is not private, and so withdraws it, unless
    `keep_decisions` is set.
    """
    for label in _get_or_create_labels(session, image_ids):
        label.has_person_label = True
        if label.decision is False and not keep_decisions:
            label.decision = None


def record_species_labels(session: Session, species_id: int, image_ids: Iterable[int]) -> None:
    """Call `record_person_labels` if the species `species_id` is a person."""
    if is_person_species(session, species_id):
        record_person_labels(session, image_ids)


def is_person_species(session: Session, species_id: int) -> bool:
    species = session.get_one(Species, species_id)
    return is_person(species.name, species.scientific_name)


@contextmanager
def track_species_change(session: Session, species: Species) -> Iterator[None]:
    """Make the images of `species` private if the block changes its names to those of a person."""
    was_person = is_person_species(session, species.id)
    yield
    if not was_person and is_person_species(session, species.id):
        record_species_as_person(session, species.id)


def record_species_as_person(session: Session, species_id: int) -> None:
    """Make every image private that is labelled, or predicted to be, `species_id`."""
    boxed = select(BoxAnnotation.image_id).filter_by(species_id=species_id)
    predicted = (
        select(ImageInference.image_id)
        .join(Detection)
        .join(SpeciesPrediction, SpeciesPrediction.id == Detection.id)
        .join(ModelSpecies, ModelSpecies.id == SpeciesPrediction.output_id)
        .where(ModelSpecies.species_id == species_id, SpeciesPrediction.is_accepted)
    )
    image_ids = boxed.union(predicted, observations.select_observed_image_ids(species_id))
    record_person_labels(session, session.scalars(image_ids), keep_decisions=True)


def list_person_output_ids(session: Session) -> set[int]:
    """Return the ids of the `ModelSpecies` whose species is a person, or was until its deletion."""
    rows = session.execute(
        select(ModelSpecies.id, Species.name, Species.scientific_name).join(Species)
    )
    output_ids = {output_id for output_id, *names in rows if is_person(*names)}
    if deleted_ids := session.scalar(
        select(Setting.value).filter_by(name=_DELETED_OUTPUTS_SETTING)
    ):
        # Undo leaves settings alone, and gives an output its species again.
        query = select(ModelSpecies.id).filter_by(species_id=None)
        output_ids.update(session.scalars(query.where(is_in(ModelSpecies.id, deleted_ids))))
    return output_ids


def retain_person_outputs(session: Session) -> None:
    """Call this before deleting a species, so that the outputs that name a person still do."""
    output_ids = sorted(list_person_output_ids(session))
    key: dict[str, object] = {"name": _DELETED_OUTPUTS_SETTING}
    get_or_create(session, Setting, key, value=output_ids).value = output_ids


def record_private_detections(session: Session, detection_ids: Iterable[int]) -> None:
    """Make the images of `detection_ids` private, because a classifier has named a person there."""
    inference_ids = select(Detection.finding_id).where(is_in(Detection.id, detection_ids))
    _raise_person_scores(session, ImageInference.id.in_(inference_ids))


def record_private_files(session: Session, root_path: str, paths: Sequence[str]) -> None:
    """Make the images at `paths` in `root_path` private, because a detector found people there."""
    listed_paths = func.json_each(json.dumps(paths)).table_valued("value")
    image_ids = select(FileLocation.image_id).where(
        FileLocation.root_id.in_(select(ScanRoot.id).filter_by(path=root_path)),
        FileLocation.path.in_(select(listed_paths.c.value)),
        ~FileLocation.replaced,
    )
    _raise_person_scores(session, ImageInference.image_id.in_(image_ids))


def _raise_person_scores(session: Session, condition: ColumnElement[bool]) -> None:
    session.connection().execute(
        update(ImageInference)
        .where(condition, ImageInference.person_score < PRIVACY_SCORE_THRESHOLD)
        .values(person_score=PRIVACY_SCORE_THRESHOLD)
    )


def _get_or_create_labels(session: Session, image_ids: Iterable[int]) -> list[PrivacyLabel]:
    new_ids = set(image_ids)
    labels = session.scalars(
        select(PrivacyLabel).where(is_in(PrivacyLabel.image_id, new_ids))
    ).all()
    new_ids.difference_update(label.image_id for label in labels)
    new_labels = [PrivacyLabel(image_id=image_id) for image_id in sorted(new_ids)]
    session.add_all(new_labels)
    return [*labels, *new_labels]
