"""Background loading and caching of the thumbnails of images and crops."""

from functools import partial

from PIL import Image
from PySide6.QtCore import QObject, Signal
from PySide6.QtGui import QImage, QPixmap, QPixmapCache

from app.domain.records import Box
from app.errors import EXPECTED_ERRORS
from app.gui.common.workers import LatestTaskRunner
from app.workflows.project.images import create_thumbnail
from app.workflows.project.lifecycle import Project

# An image id, and the box to crop or None for the whole image.
type ThumbnailSource = tuple[int, Box | None]
type _Request = tuple[ThumbnailSource, int]

CACHE_LIMIT_KILOBYTES = 64 * 1024
# Older requests come from tiles that have scrolled out of view. A repaint renews them.
MAX_PENDING_REQUESTS = 150


def to_qimage(rgb_image: Image.Image) -> QImage:
    data = rgb_image.tobytes()
    image = QImage(data, *rgb_image.size, 3 * rgb_image.width, QImage.Format.Format_RGB888)
    return image.convertToFormat(QImage.Format.Format_RGB32)


class ThumbnailLoader(QObject):
    loaded = Signal(object)  # the `ThumbnailSource`

    def __init__(self, project: Project, parent: QObject) -> None:
        super().__init__(parent)
        self._project = project
        self._pending_requests: dict[_Request, None] = {}  # an insertion-ordered set
        self._failed_requests: set[_Request] = set()
        self._task_runner = LatestTaskRunner(self)
        QPixmapCache.clear()
        QPixmapCache.setCacheLimit(CACHE_LIMIT_KILOBYTES)

    @property
    def is_busy(self) -> bool:
        return bool(self._pending_requests)

    def get_pixmap(self, source: ThumbnailSource, size: int) -> QPixmap | None:
        """Return the thumbnail of `source`: None while it loads, a null pixmap if unreadable."""
        request = (source, size)
        pixmap = QPixmap()
        if request in self._failed_requests or QPixmapCache.find(repr(request), pixmap):
            return pixmap
        self._pending_requests[request] = None
        if len(self._pending_requests) > MAX_PENDING_REQUESTS:
            del self._pending_requests[next(iter(self._pending_requests))]
        if not self._task_runner.is_busy:
            self._submit_next_request()
        return None

    def retry_failed_requests(self) -> None:
        self._failed_requests.clear()

    def _submit_next_request(self) -> None:
        request = next(iter(self._pending_requests))
        self._task_runner.submit(
            partial(self._load_thumbnail, *request), partial(self._store_thumbnail, request)
        )

    def _load_thumbnail(self, source: ThumbnailSource, size: int) -> QImage | None:
        try:
            return to_qimage(create_thumbnail(self._project, *source, size))
        except EXPECTED_ERRORS:
            return None

    def _store_thumbnail(self, request: _Request, image: QImage | None) -> None:
        self._pending_requests.pop(request, None)
        if image is None:
            self._failed_requests.add(request)
        else:
            QPixmapCache.insert(repr(request), QPixmap.fromImage(image))
        if self._pending_requests:
            self._submit_next_request()
        self.loaded.emit(request[0])
