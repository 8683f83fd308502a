"""Empty the columnar index, whose blobs embed field names that differ from this revision's.

The index is derived from the other tables, and is rebuilt when the project is opened.
"""

from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.execute("DELETE FROM sheets")
