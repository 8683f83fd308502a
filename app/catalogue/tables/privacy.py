"""What people have said about whether an image holds a person."""

from sqlalchemy.orm import Mapped, mapped_column

from app.catalogue.tables.base import Base, create_foreign_key_column


class PrivacyLabel(Base):
    """Outlives the annotation that caused it. Scans and training never write these."""

    __tablename__ = "privacy_labels"
    image_id: Mapped[int] = create_foreign_key_column("images", unique=True)
    # A box, a burst answer or a label file has named a person in the image.
    has_person_label: Mapped[bool] = mapped_column(default=False)
    # The reviewer's decision that the image is or is not private, which overrides all evidence.
    decision: Mapped[bool | None]
