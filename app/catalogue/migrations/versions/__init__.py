"""One Alembic migration per catalogue revision."""
