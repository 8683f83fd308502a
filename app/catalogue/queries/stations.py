"""Queries on stations, deployments and the stored rows of the field sheet."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from datetime import timedelta
from pathlib import Path

from sqlalchemy import select
from sqlalchemy.orm import Session

from app.catalogue.queries.common import get_or_create
from app.catalogue.queries.deployments.sources import list_sources
from app.catalogue.tables.deployments import Camera, Deployment, FieldSheetRow, Station
from app.catalogue.tables.files import ScanRoot
from app.domain import deployments, survey
from app.domain.text import make_name_key, normalize_name
from app.errors import UserError


def get_or_create_station_name(session: Session, name: str) -> str:
    """Return the stored spelling of `name`, ignoring case and spacing. An exact match wins."""
    names = session.scalars(select(Station.name).order_by(Station.name != name, Station.id)).all()
    matches = (stored for stored in names if make_name_key(stored) == make_name_key(name))
    return next(matches, "") or _get_or_create_station(session, normalize_name(name)).name


def rename_station(session: Session, old_name: str, new_name: str) -> None:
    _get_or_create_station(session, old_name).name = new_name


def get_deployment_sites(session: Session) -> dict[int, deployments.DeploymentSite]:
    query = select(
        Deployment.id, Station.name, Camera.name, Deployment.serial_number, ScanRoot.path
    )
    query = query.join_from(Deployment, Station).join_from(Deployment, Camera)
    query = query.join(ScanRoot, ScanRoot.id == Deployment.root_id)
    return {
        deployment_id: deployments.DeploymentSite(*names)
        for deployment_id, *names in session.execute(query.order_by(Deployment.id))
    }


def list_deployments(session: Session) -> list[deployments.DeploymentSummary]:
    directories = defaultdict(list)
    for source in list_sources(session):
        directories[source.deployment_id].append(Path(source.root_path, source.directory))
    query = select(Deployment, Station.name, Camera.name).join(Station).join(Camera)
    return [
        deployments.DeploymentSummary(
            id=row.id,
            station=station,
            directory=directories[row.id][0],
            clock_offset=timedelta(seconds=row.clock_offset),
            camera=camera,
            serial_number=row.serial_number,
            directories=tuple(dict.fromkeys(directories[row.id])),
        )
        for row, station, camera in session.execute(query.order_by(Station.name, Deployment.id))
    ]


def assign_new_deployments(session: Session, station_names: Mapping[int, str]) -> None:
    """Apply `station_names` to the deployments flagged `is_new` only, and clear all the flags."""
    for row in session.scalars(select(Deployment).filter_by(is_new=True)).all():
        row.is_new = False
        if row.id in station_names:
            row.station_id = _get_or_create_station(session, station_names[row.id]).id


def assign_stations(session: Session, station_names: Mapping[int, str], is_manual: bool) -> None:
    """Move deployments to the exact `station_names`, which are keyed by deployment id.

    If `is_manual`, automatic matching after a scan no longer moves them.
    """
    for deployment_id, name in station_names.items():
        row = session.get_one(Deployment, deployment_id)
        row.station_id = _get_or_create_station(session, name).id
        row.is_new = row.is_new and not is_manual
        row.is_provisional = row.is_provisional and not is_manual


def list_deployment_records(session: Session) -> list[survey.DeploymentRecord]:
    return list(get_records_by_id(session).values())


def get_records_by_id(session: Session) -> dict[int, survey.DeploymentRecord]:
    query = select(FieldSheetRow, Station.name).join(Station).order_by(FieldSheetRow.id)
    return {row.id: _to_deployment_record(row, station) for row, station in session.execute(query)}


def save_record(session: Session, record_id: int | None, record: survey.DeploymentRecord) -> None:
    """Store `record` as the field sheet row `record_id`, or as a new row if that is None."""
    row = _to_field_sheet_row(record, _get_or_create_station(session, record.station).id)
    if record_id is not None:
        row.id = record_id
    session.merge(row)


def delete_records(session: Session, record_ids: Collection[int]) -> None:
    session.delete_all(
        session.scalars(select(FieldSheetRow).where(FieldSheetRow.id.in_(record_ids)))
    )


def replace_field_sheet_rows(
    session: Session, records_by_station: Mapping[str, Sequence[survey.DeploymentRecord]]
) -> None:
    station_ids = {name: _get_or_create_station(session, name).id for name in records_by_station}
    stale_rows = select(FieldSheetRow).where(FieldSheetRow.station_id.in_(station_ids.values()))
    session.delete_all(session.scalars(stale_rows).all())
    session.flush()
    session.add_all(
        _to_field_sheet_row(record, station_ids[name])
        for name, records in records_by_station.items()
        for record in records
    )


def get_cameras_by_row_id(session: Session, station: str) -> dict[int, str]:
    query = select(FieldSheetRow.id, FieldSheetRow.camera).join(Station)
    return dict(session.execute(query.where(Station.name == station)).all())


def move_field_sheet_row(session: Session, row_id: int, station: str, camera: str) -> None:
    row = session.get_one(FieldSheetRow, row_id)
    row.station_id = _get_or_create_station(session, station).id
    row.camera = camera


def delete_field_sheet_rows(session: Session, station: str) -> int:
    """Delete the rows of `station`, ignoring case and spacing, and return their number.

    Rows with a misspelled station would otherwise keep adding trap nights to the effort.
    """
    rows = [
        row
        for row, name in session.execute(select(FieldSheetRow, Station.name).join(Station))
        if make_name_key(name) == make_name_key(station)
    ]
    if not rows:
        raise UserError(f"No field sheet has a station called “{station}”. Check its spelling.")
    session.delete_all(rows)
    return len(rows)


def _get_or_create_station(session: Session, exact_name: str) -> Station:
    return get_or_create(session, Station, {"name": exact_name})


def _to_deployment_record(row: FieldSheetRow, station: str) -> survey.DeploymentRecord:
    return survey.DeploymentRecord(
        station=station,
        camera=row.camera,
        coordinates=(
            None if row.latitude is None or row.longitude is None else (row.latitude, row.longitude)
        ),
        dates=(
            (survey.parse_iso_date(row.set_up), survey.parse_iso_date(row.retrieved))
            if row.set_up and row.retrieved
            else None
        ),
        downtime=tuple(
            (survey.parse_iso_date(start), survey.parse_iso_date(end))
            for start, end in row.downtime
        ),
        covariates=frozendict(row.covariates),
    )


def _to_field_sheet_row(record: survey.DeploymentRecord, station_id: int) -> FieldSheetRow:
    latitude, longitude = record.coordinates or (None, None)
    return FieldSheetRow(
        station_id=station_id,
        camera=record.camera,
        latitude=latitude,
        longitude=longitude,
        set_up=record.dates[0].isoformat() if record.dates else None,
        retrieved=record.dates[1].isoformat() if record.dates else None,
        downtime=[[start.isoformat(), end.isoformat()] for start, end in record.downtime],
        covariates=dict(record.covariates),
    )
