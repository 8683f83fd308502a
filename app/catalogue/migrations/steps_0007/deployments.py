"""Add editable deployments, removed files, and the identity of images with edited metadata."""

import sqlalchemy as sa
from alembic import op


def upgrade() -> None:
    with op.batch_alter_table("deployments") as batch:
        batch.drop_constraint("uq_deployments_root_id_folder", type_="unique")
        batch.add_column(sa.Column("serial_number", sa.String(), nullable=False, server_default=""))
        batch.add_column(
            sa.Column("is_provisional", sa.Boolean(), nullable=False, server_default="0")
        )
    op.add_column("images", sa.Column("content_hash", sa.LargeBinary(), index=True))
    op.add_column(
        "images", sa.Column("serial_number", sa.String(), nullable=False, server_default="")
    )
    op.add_column("roots", sa.Column("changed_ns", sa.Integer()))
    op.add_column("locations", sa.Column("sha256", sa.String()))
    for name in ("is_possible_move", "is_erased"):
        op.add_column(
            "locations", sa.Column(name, sa.Boolean(), nullable=False, server_default="0")
        )
    # A moved file used to be recorded as a second copy. The next scan checks each of those.
    op.execute(
        "UPDATE locations SET is_possible_move = 1 WHERE EXISTS (SELECT 1 FROM locations AS other "
        "WHERE other.image_id = locations.image_id AND other.id < locations.id)"
    )
    _create_table(
        "deployment_sources",
        _create_reference("deployment_id", "deployments", "CASCADE"),
        _create_reference("root_id", "roots"),
        sa.Column("folder", sa.String(), nullable=False),
        sa.Column("serial_number", sa.String(), nullable=False),
    )
    _create_table(
        "deployment_questions",
        _create_reference("deployment_id", "deployments", "CASCADE"),
        _create_reference("other_id", "deployments", "CASCADE"),
        sa.Column("reason", sa.String(), nullable=False),
    )
    _create_table(
        "image_checksums",
        _create_reference("image_id", "images"),
        sa.Column("sha256", sa.String(), nullable=False),
        sa.UniqueConstraint("sha256", name="uq_image_checksums_sha256"),
    )
    _create_table(
        "removed_locations",
        _create_reference("root_id", "roots"),
        sa.Column("path", sa.String(), nullable=False),
        sa.Column("image_id", sa.Integer(), sa.ForeignKey("images.id"), index=True),
        sa.Column("size", sa.Integer(), nullable=False),
        sa.Column("modified_ns", sa.Integer(), nullable=False),
    )
    _create_table(
        "removed_directories",
        _create_reference("root_id", "roots"),
        sa.Column("path", sa.String(), nullable=False),
    )


def _create_table(name: str, *items: sa.schema.SchemaItem) -> None:
    op.create_table(name, sa.Column("id", sa.Integer(), primary_key=True), *items)


def _create_reference(name: str, table: str, on_delete: str | None = None) -> sa.Column[int]:
    foreign_key = sa.ForeignKey(f"{table}.id", ondelete=on_delete)
    return sa.Column(name, sa.Integer(), foreign_key, nullable=False, index=True)
