"""Undo and redo. Each edit is committed immediately, together with the rows that it changed."""

from app.catalogue.history.recording import mark_images_changed
from app.catalogue.history.stack import History

__all__ = ["History", "mark_images_changed"]
