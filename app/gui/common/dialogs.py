"""Message boxes and file dialogs."""

import traceback
from collections.abc import Callable, Sequence
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFileDialog, QMessageBox, QWidget

from app.domain.file_types import LABEL_SUFFIXES
from app.errors import EXPECTED_ERRORS, format_error
from app.log import log_unexpected_error
from app.media.discovery import IMAGE_SUFFIXES
from app.media.paths import sanitize_file_name


def _is_message_visible(parent: QWidget, text: str) -> bool:
    # An error in a paint event recurs on every repaint, and must not stack up message boxes.
    return any(box.isVisible() and box.text() == text for box in parent.findChildren(QMessageBox))


def _create_message_box(parent: QWidget, text: str) -> QMessageBox:
    box = QMessageBox(
        parent, icon=QMessageBox.Icon.Warning, textFormat=Qt.TextFormat.PlainText, text=text
    )
    box.setWindowTitle("RareCam")
    box.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    return box


def show_message(parent: QWidget, text: str, details: str = "") -> None:
    if not _is_message_visible(parent, text):
        box = _create_message_box(parent, text)
        box.setDetailedText(details)
        box.open()


def ask_confirmation(
    parent: QWidget, text: str, accept_text: str, reject_text: str, on_accept: Callable[[], object]
) -> None:
    if not _is_message_visible(parent, text):
        box = _create_message_box(parent, text)
        box.addButton(accept_text, QMessageBox.ButtonRole.AcceptRole).clicked.connect(
            lambda: on_accept()
        )
        box.setDefaultButton(box.addButton(reject_text, QMessageBox.ButtonRole.RejectRole))
        box.open()


def show_error(parent: QWidget, error: BaseException) -> None:
    if isinstance(error, EXPECTED_ERRORS):
        show_message(parent, format_error(error))
    else:
        show_message(
            parent, log_unexpected_error(error), "".join(traceback.format_exception(error))
        )


def ask_directory(
    parent: QWidget, title: str, initial_directory: Path | None = None
) -> Path | None:
    path = QFileDialog.getExistingDirectory(parent, title, str(initial_directory or ""))
    return Path(path) if path else None


def ask_image_paths(parent: QWidget, title: str) -> list[Path]:
    paths, _ = QFileDialog.getOpenFileNames(
        parent, title, "", format_name_filter("Photos", IMAGE_SUFFIXES)
    )
    return [Path(path) for path in paths]


def ask_open_path(parent: QWidget, title: str, name_filter: str) -> Path | None:
    path, _ = QFileDialog.getOpenFileName(parent, title, "", name_filter)
    return Path(path) if path else None


def ask_annotation_path(parent: QWidget) -> Path | None:
    """Ask for an annotation file. For VOC and YOLO (one file per image), return its directory."""
    title = "Choose a COCO or MegaDetector file, or any one in a folder of VOC or YOLO labels"
    path = ask_open_path(parent, title, format_name_filter("Boxes", LABEL_SUFFIXES))
    return path.parent if path and path.suffix.lower() in (".xml", ".txt") else path


def format_name_filter(name: str, suffixes: Sequence[str]) -> str:
    return f"{name} ({' '.join(f'*{suffix} *{suffix.upper()}' for suffix in suffixes)})"


def ask_save_path(parent: QWidget, title: str, default_path: Path) -> Path | None:
    """Ask for an output path, and append the suffix of `default_path` if the user omits it.

    The caller confirms any overwriting, since only it knows whether the project wrote that file.
    """
    suffix = default_path.suffix
    default_path = default_path.with_name(sanitize_file_name(default_path.stem) + suffix)
    name_filter = f"{suffix[1:].upper()} files (*{suffix})" if suffix else ""
    path, _ = QFileDialog.getSaveFileName(
        parent, title, str(default_path), name_filter, "", QFileDialog.Option.DontConfirmOverwrite
    )
    if not path:
        return None
    return Path(path if path.lower().endswith(suffix) else path + suffix)
