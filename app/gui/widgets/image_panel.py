"""A box editor with background image loading and brightness and contrast controls."""

from functools import partial

from PySide6.QtCore import Signal
from PySide6.QtGui import QImage
from PySide6.QtWidgets import QVBoxLayout, QWidget

from app.errors import format_error
from app.gui.common.actions import ActionId, ActionSpec, add_actions, create_action_button
from app.gui.common.factories import (
    create_column,
    create_label,
    create_row,
    create_slider,
    populate_layout,
)
from app.gui.common.workers import LatestTaskRunner
from app.gui.widgets.box_editor import BoxEditor
from app.gui.widgets.image_view import ZOOM_STEP, BoxOverlay
from app.gui.widgets.thumbnails import to_qimage
from app.media.images import DEFAULT_MIN_LONG_SIDE, DecodedImage
from app.media.rendering import adjust_brightness_contrast
from app.workflows.project.images import load_image
from app.workflows.project.lifecycle import Project


class ImagePanel(QWidget):
    """Decodes an image at screen resolution, and at full resolution once the user zooms in."""

    content_changed = Signal()  # A different image, or a message, is now displayed.

    def __init__(self, project: Project, has_controls: bool = True) -> None:
        super().__init__()
        self._project = project
        self.image_id: int | None = None
        self.image: DecodedImage | None = None  # None until `image_id` has loaded
        self._task_runner = LatestTaskRunner(self)
        self._prefetch_runner = LatestTaskRunner(self)
        self._prefetched: tuple[int, DecodedImage] | None = None
        self.editor = editor = BoxEditor()
        editor.zoom_changed.connect(self._request_full_resolution)
        self.brightness_slider = create_slider("Brightness", -100, 100, value=0, width=100)
        self.contrast_slider = create_slider("Contrast", -100, 100, value=0, width=100)
        for slider in (self.brightness_slider, self.contrast_slider):
            slider.valueChanged.connect(self._request_image)
        actions = add_actions(
            self,
            ActionSpec("Zoom in", "+; =", lambda: editor.set_zoom(editor.zoom * ZOOM_STEP)),
            ActionSpec("Zoom out", "-", lambda: editor.set_zoom(editor.zoom / ZOOM_STEP)),
            ActionSpec("Reset view", "R", self._reset_view, id=ActionId.RESET_VIEW),
        )
        controls = create_column(
            create_row(
                create_label("Brightness", "hint", word_wrap=False),
                self.brightness_slider,
                create_label("Contrast", "hint", word_wrap=False),
                self.contrast_slider,
                None,
                create_action_button(actions[ActionId.RESET_VIEW]),
            )
        )
        self.setSizePolicy(editor.sizePolicy())
        populate_layout(QVBoxLayout(self), (editor, controls), stretch_index=0)
        controls.setVisible(has_controls)

    def show_image(
        self,
        image_id: int,
        overlays: dict[int, BoxOverlay],
        selected_key: int | None = None,
        keep_zoom: bool = False,
    ) -> None:
        self._show_overlays = partial(self.editor.show_overlays, overlays, selected_key)
        if image_id == self.image_id and self.image is not None:
            self._show_overlays()
            return
        self.image_id = image_id
        self.image = None
        self.editor.lock_editing()
        if not keep_zoom:
            self.editor.set_zoom(1)
        self._request_image()

    def prefetch_image(self, image_id: int) -> None:
        """Decode `image_id` ahead of `show_image`, which reports any error."""
        self._prefetch_runner.submit(
            partial(load_image, self._project, image_id, self._get_screen_side()),
            partial(self._store_prefetched_image, image_id),
            lambda _: None,
        )

    def show_message(self, message: str) -> None:
        self._task_runner.cancel()
        self.image_id = self.image = None
        self.editor.show_message(message)
        self.content_changed.emit()

    def _store_prefetched_image(self, image_id: int, image: DecodedImage) -> None:
        self._prefetched = image_id, image

    def _get_screen_side(self) -> float:
        screen_side = max(self.editor.width(), self.editor.height()) * self.devicePixelRatioF()
        return max(DEFAULT_MIN_LONG_SIDE, screen_side)

    def _reset_view(self) -> None:
        self.brightness_slider.setValue(0)
        self.contrast_slider.setValue(0)
        self.editor.set_zoom(1)

    def _needs_full_resolution(self) -> bool:
        is_downscaled = self.image is None or self.image.pil_image.width < self.image.width
        return is_downscaled and self.editor.zoom > 1

    def _request_full_resolution(self) -> None:
        if self._needs_full_resolution() and not self._task_runner.is_busy:
            self._request_image()

    def _request_image(self) -> None:
        if (image_id := self.image_id) is None:
            return
        long_side = float("inf") if self.editor.zoom > 1 else self._get_screen_side()
        cached_image = None if self._needs_full_resolution() else self.image
        if self.image is None and self._prefetched and self._prefetched[0] == image_id:
            cached_image = self._prefetched[1]
        brightness = self.brightness_slider.value() / 100
        contrast = self.contrast_slider.value() / 100

        def render_image() -> tuple[DecodedImage, QImage]:
            image = cached_image or load_image(self._project, image_id, long_side)
            return image, to_qimage(
                adjust_brightness_contrast(image.pil_image, brightness, contrast)
            )

        self._task_runner.submit(
            render_image,
            lambda images: self._display_image(*images),
            lambda error: self.show_message(format_error(error)),
        )

    def _display_image(self, image: DecodedImage, rendered_image: QImage) -> None:
        is_new_image = self.image is None
        self.image = image
        self.editor.show_image(rendered_image, (image.width, image.height))
        if is_new_image:
            self.editor.is_locked = False
            self._show_overlays()
            self.content_changed.emit()
        self._request_full_resolution()
