"""The bundle's icon: the application's paw logo on a rounded square."""

from pathlib import Path

from PySide6.QtCore import QMargins, Qt
from PySide6.QtGui import QColor, QImage, QPainter
from PySide6.QtWidgets import QApplication

from app.gui.common.theme import LOGO_COLOR, create_icon

ICON_SIZE = 512


def write_icon(path: Path) -> None:
    _application = QApplication.instance() or QApplication(["icon", "-platform", "offscreen"])
    image = QImage(ICON_SIZE, ICON_SIZE, QImage.Format.Format_ARGB32)
    image.fill(Qt.GlobalColor.transparent)
    background_rect = image.rect().marginsRemoved(QMargins() + ICON_SIZE // 16)
    with QPainter(image) as painter:
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(QColor(LOGO_COLOR))
        painter.drawRoundedRect(background_rect, ICON_SIZE / 5, ICON_SIZE / 5)
        create_icon("paw", "white").paint(
            painter, background_rect.marginsRemoved(QMargins() + ICON_SIZE // 12)
        )
    if not image.save(str(path)):
        raise OSError(f"Cannot write the icon to {path}")
