"""A read-only view of one burst, which can play its frames."""

from collections.abc import Sequence
from functools import partial
from typing import Protocol

from PySide6.QtCore import Qt, QTimer
from PySide6.QtGui import QHideEvent
from PySide6.QtWidgets import QVBoxLayout, QWidget

from app.domain.records import ImageResult, ResultBox
from app.gui.common.actions import ActionSpec
from app.gui.common.factories import create_label, format_tooltip, populate_layout
from app.gui.widgets.image_panel import ImagePanel
from app.gui.widgets.image_view import BoxOverlay
from app.gui.widgets.thumbnails import ThumbnailLoader
from app.gui.widgets.tile_view import Tile, TileListModel, TileView
from app.workflows.project.lifecycle import Project

FRAME_TILE_SIZE = 56
PLAYBACK_INTERVAL_MILLISECONDS = 300


class FrameSource(Protocol):
    """The part of `Workspace` that a `BurstViewer` needs."""

    project: Project
    thumbnails: ThumbnailLoader

    def load_frames(self, image_ids: Sequence[int]) -> list[ImageResult | None]: ...

    def create_overlay(self, result_box: ResultBox) -> BoxOverlay: ...


class BurstViewer(QWidget):
    """Shows one frame with its boxes. Unless `is_compact`, a strip of the frames lies below it."""

    def __init__(self, source: FrameSource, is_compact: bool = False) -> None:
        super().__init__()
        self._source = source
        self.image_panel = ImagePanel(source.project, has_controls=not is_compact)
        self.image_panel.content_changed.connect(self.image_panel.editor.lock_editing)
        self.image_panel.editor.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.frame_strip = strip = TileView(
            TileListModel(source.load_frames, _create_frame_tile),
            source.thumbnails,
            FRAME_TILE_SIZE,
        )
        strip.setWrapping(False)
        strip.setFixedHeight(FRAME_TILE_SIZE + 18)
        strip.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        strip.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        strip.setAccessibleName("The frames of this burst")
        strip.current_changed.connect(self._show_frame)
        self._loaded_result: ImageResult | None = None
        self._playback_timer = QTimer(self, interval=PLAYBACK_INTERVAL_MILLISECONDS)
        self._playback_timer.timeout.connect(self._advance_playback)
        self.caption_label = create_label(role="hint")
        populate_layout(
            QVBoxLayout(self), (self.image_panel, strip, self.caption_label), stretch_index=0
        )
        strip.setVisible(not is_compact)

    @property
    def is_playing(self) -> bool:
        return self._playback_timer.isActive()

    def create_action_specs(self) -> list[ActionSpec]:
        return [
            ActionSpec("Play or pause the burst", "Space", self.toggle_playback),
            ActionSpec("Next frame", ".", partial(self.step_frame, 1)),
            ActionSpec("Previous frame", ",; Shift+Space", partial(self.step_frame, -1)),
        ]

    def show_burst(self, frame_ids: Sequence[int], result: ImageResult) -> None:
        """Show `result`, one of `frame_ids`. The other frames are read only when displayed."""
        self._playback_timer.stop()
        self._loaded_result = result
        self.image_panel.editor.set_zoom(1)
        self.frame_strip.tile_model.set_keys(frame_ids)
        self.frame_strip.select_row(self.frame_strip.tile_model.find_row(result.image_id) or 0)

    def show_message(self, text: str) -> None:
        self._playback_timer.stop()
        self.frame_strip.tile_model.set_keys([])
        self.image_panel.show_message(text)
        self.caption_label.clear()

    def toggle_playback(self) -> None:
        if self.is_playing:
            self._playback_timer.stop()
        elif len(self.frame_strip.tile_model.keys) > 1:
            self.step_frame(1)
            self._playback_timer.start()

    def step_frame(self, offset: int) -> None:
        self._playback_timer.stop()
        self._select_frame(offset)

    def reload_frame(self, result: ImageResult | None = None) -> None:
        """Show the current frame as it is now. If that is `result`, nothing is read."""
        self._loaded_result = result
        self.frame_strip.reload_items()
        self._show_frame()

    def hideEvent(self, event: QHideEvent) -> None:
        self._playback_timer.stop()

    def _advance_playback(self) -> None:
        # A frame that is still loading would be skipped.
        if self.image_panel.image is not None or self.image_panel.image_id is None:
            self._select_frame(1)

    def _select_frame(self, offset: int) -> None:
        if frame_count := len(self.frame_strip.tile_model.keys):
            self.frame_strip.select_row(
                (self.frame_strip.currentIndex().row() + offset) % frame_count
            )

    def _show_frame(self) -> None:
        strip, result = self.frame_strip, self._loaded_result
        if result is None or result.image_id != strip.get_current_key():
            result = strip.get_current_item()
        if result is None:
            return
        overlays = dict(enumerate(map(self._source.create_overlay, result.boxes)))
        self.image_panel.show_image(result.image_id, overlays, keep_zoom=True)
        self.caption_label.setText(
            f"Frame {strip.currentIndex().row() + 1:,} of {len(strip.tile_model.keys):,}  ·  "
            f"station {result.station}  ·  {result.timestamp or 'date unknown'}"
        )
        self.caption_label.setToolTip(format_tooltip(result.relative_path))


def _create_frame_tile(result: ImageResult | None) -> Tile:
    return Tile("", thumbnail=(result.image_id, None) if result else None)
