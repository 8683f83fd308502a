"""A small, read-only view of one image, for the side of a file list."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QLabel

from app.gui.widgets.thumbnails import ThumbnailLoader


class ImagePreview(QLabel):
    def __init__(self, thumbnails: ThumbnailLoader, width: int) -> None:
        super().__init__(alignment=Qt.AlignmentFlag.AlignCenter, wordWrap=True)
        self._thumbnails = thumbnails
        self._image_id: int | None = None
        self.setProperty("role", "photo")
        self.setFixedWidth(width)
        thumbnails.loaded.connect(self._update_content)

    def show_image(self, image_id: int | None) -> None:
        """Display `image_id`, which is 0 for a failed file and None for no file."""
        self._image_id = image_id
        self._update_content()

    def _update_content(self) -> None:
        if not self._image_id:
            self.setText("" if self._image_id is None else "This file could not be read.")
        elif (pixmap := self._thumbnails.get_pixmap((self._image_id, None), self.width())) is None:
            self.setText("Loading…")
        elif pixmap.isNull():
            self.setText("This photo is out of reach. Connect its drive.")
        else:
            self.setPixmap(pixmap)
