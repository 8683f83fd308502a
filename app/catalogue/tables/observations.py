"""The user's answers for whole bursts. Scans and training never write these."""

from datetime import datetime
from typing import Any

from sqlalchemy import JSON, false
from sqlalchemy.orm import Mapped, mapped_column

from app.catalogue.tables.base import Base, create_foreign_key_column


class BurstObservation(Base):
    """States that a label is, or is not, in a burst. It has no box."""

    __tablename__ = "observations"
    image_id: Mapped[int] = create_foreign_key_column("images")  # the frame that was answered
    kind: Mapped[str]  # a category, `BLANK` or `UNLABELED`
    species_id: Mapped[int | None] = create_foreign_key_column("species")
    is_present: Mapped[bool]  # False for a blank, for `not LABEL` and for `UNLABELED`
    answered_at: Mapped[datetime]  # the reviewer's local time
    utc_offset_seconds: Mapped[int | None]  # of `answered_at`, if known
    # The model's probability of the species before this answer, if a model knew the species.
    model_probability: Mapped[float | None]
    # The fields of `ObservationDetails`.
    count: Mapped[int | None]
    sex: Mapped[str] = mapped_column(default="")
    life_stage: Mapped[str] = mapped_column(default="")
    behaviour: Mapped[str] = mapped_column(default="")
    individual: Mapped[str] = mapped_column(default="")
    notes: Mapped[str] = mapped_column(default="")
    reviewer: Mapped[str] = mapped_column(default="")
    # Undo steps that predate a column insert rows without it, so these have server defaults.
    is_starred: Mapped[bool] = mapped_column(server_default=false())
    needs_second_opinion: Mapped[bool] = mapped_column(server_default=false())
    field_values: Mapped[dict[str, Any]] = mapped_column(JSON, server_default="{}")


class ObservationField(Base):
    """A field that the project defines. `name` is its key in `BurstObservation.field_values`."""

    __tablename__ = "observation_fields"
    name: Mapped[str] = mapped_column(unique=True)
    value_type: Mapped[str]  # a `FieldType`
    choices: Mapped[list[Any]] = mapped_column(JSON)


class ObservedImage(Base):
    """A frame that the burst had when it was answered.

    Bursts depend on clocks and deployments, which can be edited. These rows do not, so an answer
    never spreads to frames that its author could not see.
    """

    __tablename__ = "observed_images"
    observation_id: Mapped[int] = create_foreign_key_column("observations")
    image_id: Mapped[int] = create_foreign_key_column("images")
