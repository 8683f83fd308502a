"""Stations, cameras and their deployments."""

from typing import Any

from sqlalchemy import JSON
from sqlalchemy.orm import Mapped, mapped_column

from app.catalogue.tables.base import Base, create_foreign_key_column


class Station(Base):
    __tablename__ = "stations"
    name: Mapped[str] = mapped_column(unique=True)


class Camera(Base):
    __tablename__ = "cameras"
    name: Mapped[str] = mapped_column(unique=True)


class Deployment(Base):
    """A camera at a station. `folder` is the directory of its first files, less DCF components."""

    __tablename__ = "deployments"
    root_id: Mapped[int] = create_foreign_key_column("roots")
    folder: Mapped[str]
    station_id: Mapped[int] = create_foreign_key_column("stations")
    camera_id: Mapped[int] = create_foreign_key_column("cameras")
    # Seconds added to the camera's timestamps on reading. `Image.taken_at` is never modified.
    clock_offset: Mapped[int] = mapped_column(server_default="0", default=0)
    # True until a finished scan matches it against the field sheet, or the user assigns a station.
    is_new: Mapped[bool] = mapped_column(server_default="0", default=True)
    serial_number: Mapped[str] = mapped_column(server_default="", default="")
    # True until a finished scan has compared it with the other deployments, or the user edits it.
    is_provisional: Mapped[bool] = mapped_column(server_default="0", default=False)


class DeploymentSource(Base):
    """A further directory or serial number of a deployment, from which it takes new files."""

    __tablename__ = "deployment_sources"
    deployment_id: Mapped[int] = create_foreign_key_column("deployments", cascade=True)
    root_id: Mapped[int] = create_foreign_key_column("roots")
    folder: Mapped[str]
    serial_number: Mapped[str]


class IdentityQuestion(Base):
    """Two deployments that are kept apart until the user says whether they are the same."""

    __tablename__ = "deployment_questions"
    deployment_id: Mapped[int] = create_foreign_key_column("deployments", cascade=True)
    other_id: Mapped[int] = create_foreign_key_column("deployments", cascade=True)
    reason: Mapped[str]  # the name of a `QuestionReason` member


class FieldSheetRow(Base):
    """A stored `DeploymentRecord`. Dates are ISO 8601 text, with a time only if one was given."""

    __tablename__ = "placements"
    station_id: Mapped[int] = create_foreign_key_column("stations")
    camera: Mapped[str]
    latitude: Mapped[float | None]
    longitude: Mapped[float | None]
    set_up: Mapped[str | None]
    retrieved: Mapped[str | None]
    downtime: Mapped[list[Any]] = mapped_column(JSON)
    covariates: Mapped[dict[str, str]] = mapped_column(JSON, server_default="{}")
