"""Queries on the directories from which deployments take files, and on identity questions."""

from collections.abc import Collection
from typing import NamedTuple

from sqlalchemy import delete, select
from sqlalchemy.orm import Session, aliased

from app.catalogue.queries.common import get_or_create
from app.catalogue.tables.deployments import (
    Camera,
    Deployment,
    DeploymentSource,
    IdentityQuestion,
    Station,
)
from app.catalogue.tables.files import ScanRoot
from app.domain.deployments import DeploymentQuestion, QuestionReason


class SourceRecord(NamedTuple):
    """A directory from which a deployment takes the files of one camera."""

    deployment_id: int
    camera_id: int
    is_provisional: bool
    root_id: int
    root_path: str
    directory: str  # relative to `root_path`, without DCF components
    serial_number: str  # empty if unknown


def list_sources(session: Session, displaced_root_ids: Collection[int] = ()) -> list[SourceRecord]:
    """Return the sources of all deployments by deployment id, each deployment's first one first."""
    columns = Deployment.id, Deployment.camera_id, Deployment.is_provisional
    root_columns = ScanRoot.id, ScanRoot.path
    first_sources = select(
        *columns, *root_columns, Deployment.folder, Deployment.serial_number
    ).join_from(Deployment, ScanRoot)
    further_sources = (
        select(*columns, *root_columns, DeploymentSource.folder, DeploymentSource.serial_number)
        .join_from(DeploymentSource, Deployment)
        .join(ScanRoot, ScanRoot.id == DeploymentSource.root_id)
        .order_by(DeploymentSource.id)
    )
    sources = [
        SourceRecord(*row)
        for query in (first_sources, further_sources)
        for row in session.execute(query.where(ScanRoot.id.not_in(displaced_root_ids)))
    ]
    return sorted(sources, key=lambda source: source.deployment_id)


def add_source(
    session: Session, deployment_id: int, root_id: int, directory: str, serial_number: str
) -> None:
    """Add a source to `deployment_id`, which takes `serial_number` if it has none."""
    deployment = session.get_one(Deployment, deployment_id)
    deployment.serial_number = deployment.serial_number or serial_number
    key = {"root_id": root_id, "folder": directory, "serial_number": serial_number}
    is_first_source = (deployment.root_id, deployment.folder) == (root_id, directory)
    if not is_first_source or serial_number not in ("", deployment.serial_number):
        get_or_create(session, DeploymentSource, {"deployment_id": deployment_id, **key})


def delete_source(session: Session, source: SourceRecord) -> None:
    """Delete `source`. Its deployment must have another, which replaces a deleted first source."""
    deployment = session.get_one(Deployment, source.deployment_id)
    query = select(DeploymentSource).filter_by(deployment_id=deployment.id)
    key = source.root_id, source.directory
    further_sources = session.scalars(query.order_by(DeploymentSource.id.desc())).all()
    session.delete_all(row for row in further_sources if (row.root_id, row.folder) == key)
    if (deployment.root_id, deployment.folder) == key:
        successor = next(row for row in further_sources if (row.root_id, row.folder) != key)
        deployment.root_id, deployment.folder = successor.root_id, successor.folder
    session.flush()


def copy_sources(session: Session, source_id: int, target_id: int) -> None:
    deployment = session.get_one(Deployment, source_id)
    further_sources = session.scalars(select(DeploymentSource).filter_by(deployment_id=source_id))
    for row in (deployment, *further_sources):
        add_source(session, target_id, row.root_id, row.folder, row.serial_number)


def set_serial_number(session: Session, deployment_id: int, serial_number: str) -> None:
    """Set `serial_number`. Files that carry the previous one still belong to `deployment_id`."""
    deployment = session.get_one(Deployment, deployment_id)
    previous, deployment.serial_number = deployment.serial_number, serial_number
    if serial_number:
        add_source(session, deployment_id, deployment.root_id, deployment.folder, previous)


def create_provisional_deployment(
    session: Session, root_id: int, directory: str, serial_number: str, name: str
) -> int:
    deployment = Deployment(
        root_id=root_id,
        folder=directory,
        serial_number=serial_number,
        station_id=get_or_create(session, Station, {"name": name}).id,
        camera_id=get_or_create(session, Camera, {"name": name}).id,
        is_provisional=True,
    )
    session.add(deployment)
    session.flush()
    return deployment.id


def confirm_deployment(session: Session, deployment_id: int) -> None:
    session.get_one(Deployment, deployment_id).is_provisional = False


def has_deployment(session: Session, deployment_id: int) -> bool:
    return session.get(Deployment, deployment_id) is not None


def set_camera(session: Session, deployment_id: int, name: str) -> int:
    camera_id = get_or_create(session, Camera, {"name": name}).id
    session.get_one(Deployment, deployment_id).camera_id = camera_id
    return camera_id


def add_question(
    session: Session, deployment_id: int, other_id: int, reason: QuestionReason
) -> None:
    session.add(
        IdentityQuestion(deployment_id=deployment_id, other_id=other_id, reason=reason.name)
    )


def delete_questions(session: Session, question_ids: Collection[int]) -> None:
    session.execute(delete(IdentityQuestion).where(IdentityQuestion.id.in_(question_ids)))


def transfer_questions(session: Session, source_id: int, target_id: int) -> None:
    """Make the questions about `source_id` refer to `target_id`, and delete those between them."""
    for question in session.scalars(select(IdentityQuestion)).all():
        if {question.deployment_id, question.other_id} == {source_id, target_id}:
            session.delete(question)
        elif question.deployment_id == source_id:
            question.deployment_id = target_id
        elif question.other_id == source_id:
            question.other_id = target_id


def list_questions(session: Session) -> list[DeploymentQuestion]:
    """Return the open questions. Putting both deployments at one station answers a question."""
    other, other_station = aliased(Deployment), aliased(Station)
    query = (
        select(IdentityQuestion, Station.name, other_station.name)
        .join(Deployment, Deployment.id == IdentityQuestion.deployment_id)
        .join(Station, Station.id == Deployment.station_id)
        .join(other, other.id == IdentityQuestion.other_id)
        .join(other_station, other_station.id == other.station_id)
        .where(Station.id != other_station.id)
        .order_by(IdentityQuestion.id)
    )
    return [
        DeploymentQuestion(
            row.id, row.deployment_id, station, row.other_id, other_name, QuestionReason[row.reason]
        )
        for row, station, other_name in session.execute(query)
    ]
