"""Factories for the small widgets and layouts that all pages share."""

import html
from collections.abc import Callable, Sequence

from PySide6.QtCore import QRect, QRectF, QSignalBlocker, Qt
from PySide6.QtGui import QIcon, QPainter, QPalette
from PySide6.QtWidgets import (
    QBoxLayout,
    QComboBox,
    QHBoxLayout,
    QLabel,
    QLayout,
    QListWidget,
    QListWidgetItem,
    QMenu,
    QPushButton,
    QSlider,
    QStackedLayout,
    QVBoxLayout,
    QWidget,
)

from app.gui.common.theme import LOGO_COLOR, create_icon

# An entry of a row or column. None adds a stretch.
type LayoutItem = QWidget | QLayout | None

SIDEBAR_WIDTH = 250


def create_label(
    text: str = "",
    role: str = "",
    word_wrap: bool = True,
    alignment: Qt.AlignmentFlag = Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter,
) -> QLabel:
    """Create a label that never interprets `text` as rich text. `role` selects its style."""
    label = QLabel(
        text, textFormat=Qt.TextFormat.PlainText, wordWrap=word_wrap, alignment=alignment
    )
    label.setProperty("role", role)
    if word_wrap:
        # A long path has no break points, and would otherwise widen the window beyond the screen.
        label.setMinimumWidth(1)
    return label


def escape_mnemonics(text: str) -> str:
    # Buttons and menus treat an ampersand as a mnemonic marker.
    return text.replace("&", "&&")


def format_tooltip(text: str) -> str:
    # Qt guesses whether a tooltip is rich text, so it always receives escaped HTML.
    return f"<p>{html.escape(text)}</p>" if text else ""


def create_button(text: str, on_click: Callable[[], object], primary: bool = False) -> QPushButton:
    button = QPushButton(text)
    button.setProperty("primary", primary)
    # A click must leave the keyboard focus on the image list.
    button.setFocusPolicy(Qt.FocusPolicy.TabFocus)
    button.clicked.connect(lambda: on_click())
    return button


def create_menu_button(text: str, populate_menu: Callable[[QMenu], object]) -> QPushButton:
    button = create_button(text, lambda: None)
    button.setProperty("role", "menu")
    menu = QMenu(button)
    menu.aboutToShow.connect(menu.clear)
    menu.aboutToShow.connect(lambda: populate_menu(menu))
    button.setMenu(menu)
    return button


def create_combo_box(character_count: int) -> QComboBox:
    """Create a combo box that is `character_count` wide, however long its items are."""
    return QComboBox(
        minimumContentsLength=character_count,
        sizeAdjustPolicy=QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon,
    )


def create_slider(name: str, minimum: int, maximum: int, value: int, width: int) -> QSlider:
    return QSlider(  # type: ignore[call-overload]  # The stubs omit inherited properties.
        Qt.Orientation.Horizontal,
        accessibleName=name,
        toolTip=name,
        minimum=minimum,
        maximum=maximum,
        value=value,
        minimumWidth=width,
        maximumWidth=width,
        focusPolicy=Qt.FocusPolicy.TabFocus,
    )


def create_row(*items: LayoutItem, stretch_index: int = -1, spacing: int = -1) -> QHBoxLayout:
    return populate_layout(QHBoxLayout(), items, stretch_index, spacing)


def create_column(
    *items: LayoutItem, width: int | None = None, stretch_index: int = -1, spacing: int = -1
) -> QWidget:
    column = QWidget()
    populate_layout(QVBoxLayout(column), items, stretch_index, spacing)
    if width is not None:
        column.setFixedWidth(width)
    return column


def populate_layout[LayoutT: QBoxLayout](
    layout: LayoutT, items: Sequence[LayoutItem], stretch_index: int = -1, spacing: int = -1
) -> LayoutT:
    """Add `items` to `layout`, with no margins, and return `layout`.

    The item at `stretch_index` takes the spare space. As in Qt, -1 means no item for
    `stretch_index` and the style's default for `spacing`.
    """
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(spacing)
    for item in items:
        if item is None:
            layout.addStretch(1)
        elif isinstance(item, QWidget):
            layout.addWidget(item)
        else:
            layout.addLayout(item)
    layout.setStretch(stretch_index, 1)
    return layout


def create_stacked_layout(parent: QWidget, *widgets: QWidget) -> QStackedLayout:
    layout = QStackedLayout(parent)
    for widget in widgets:
        layout.addWidget(widget)
    return layout


def create_empty_state(icon_name: str, title: str, text: str, *buttons: QWidget) -> QWidget:
    center = Qt.AlignmentFlag.AlignCenter
    content = create_column(
        QLabel(pixmap=create_icon(icon_name, LOGO_COLOR).pixmap(72, 72), alignment=center),
        create_label(title, "lead", alignment=center),
        create_label(text, "hint", alignment=center),
        create_row(None, *buttons, None),
        width=520,
        spacing=14,
    )
    return create_column(None, create_row(None, content, None), None)


def create_list_widget() -> QListWidget:
    return QListWidget(  # type: ignore[call-arg]  # The stubs omit inherited properties.
        horizontalScrollBarPolicy=Qt.ScrollBarPolicy.ScrollBarAlwaysOff,
        # Eliding the middle keeps both the directory and the file name of a path visible.
        textElideMode=Qt.TextElideMode.ElideMiddle,
    )


def set_list_items(list_widget: QListWidget, items: Sequence[tuple[str, str, QIcon]]) -> None:
    """Show each (title, detail, icon) in `items` as a two-line row.

    Rows are updated in place, which preserves the selection and the scroll position.
    """
    with QSignalBlocker(list_widget):
        while list_widget.count() > len(items):
            list_widget.takeItem(list_widget.count() - 1)
        for row, (title, detail, icon) in enumerate(items):
            if row == list_widget.count():
                list_widget.addItem(QListWidgetItem())
            list_widget.item(row).setText(f"{title}\N{LINE SEPARATOR}{detail}")
            list_widget.item(row).setIcon(icon)


def paint_panel_background(painter: QPainter, rect: QRect, palette: QPalette) -> None:
    """Paint `rect` like the background of a list view, for custom-painted widgets."""
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    painter.setPen(palette.mid().color())
    painter.setBrush(palette.base())
    painter.drawRoundedRect(QRectF(rect).adjusted(0.5, 0.5, -0.5, -0.5), 6, 6)


def create_three_column_page(left: QWidget, center: QWidget, right: QWidget) -> QWidget:
    page = QWidget()
    populate_layout(QHBoxLayout(page), (left, center, right), stretch_index=1, spacing=10)
    return page
