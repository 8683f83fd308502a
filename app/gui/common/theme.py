"""Colors, icons and the style sheet, which follow the system's light or dark color scheme."""

import qtawesome
from PySide6.QtCore import Qt
from PySide6.QtGui import QColor, QIcon, QPalette
from PySide6.QtWidgets import QApplication

from app.domain.records import ANIMAL, PERSON, VEHICLE
from app.reporting.charts import ChartPalette

# The colors of each color scheme, keyed by their placeholders in the style sheet.
LIGHT_THEME = {
    "window": "#f4f6f3",
    "panel": "#ffffff",
    "border": "#cfd6d0",
    "text": "#1f2a24",
    "hint": "#59655d",
    "accent": "#226b47",
    "on_accent": "#ffffff",
    "selected": "#d3e8db",
    "error": "#b3261e",
}
DARK_THEME = {
    "window": "#242a27",
    "panel": "#1b201e",
    "border": "#434c47",
    "text": "#e6ece8",
    "hint": "#a3b0a8",
    "accent": "#6cc898",
    "on_accent": "#0f1f17",
    "selected": "#2f5040",
    "error": "#f2b8b5",
}
# Images have the same dark background in both themes.
IMAGE_BACKGROUND_COLOR = "#141816"
IMAGE_TEXT_COLOR = "#c9d3cc"
# These are legible in both themes, so icons need no update when the color scheme changes.
ICON_COLOR = "#77837c"
LOGO_COLOR = "#2f9663"
WARNING_COLOR = "#d97706"

# From the Okabe-Ito palette, which is distinguishable with all common forms of color blindness.
SPECIES_COLORS = ("#e69f00", "#56b4e9", "#f0e442", "#009e73", "#cc79a7", "#0072b2")
CATEGORY_COLORS = {ANIMAL: "#ffffff", PERSON: "#d55e00", VEHICLE: "#404040"}

_STYLE_SHEET = """
QToolBar {{ border: none; padding: 0; spacing: 2px; }}
QToolButton {{ padding: 6px 9px; border-radius: 6px; border: none; }}
QToolButton:hover, QPushButton:hover {{ background: {selected}; }}
QToolButton::menu-indicator {{ image: none; }}
QPushButton {{ background: {panel}; border: 1px solid {border}; border-radius: 6px;
    padding: 6px 12px; }}
QPushButton[role=menu] {{ padding-right: 20px; }}
QPushButton::menu-indicator {{ subcontrol-position: right center; right: 8px; }}
QPushButton:focus {{ border-color: {accent}; }}
QPushButton[primary=true] {{ background: {accent}; border-color: {accent}; color: {on_accent};
    font-weight: 600; }}
QPushButton:disabled {{ background: {window}; border-color: {border}; color: {disabled}; }}
QListView, QLineEdit, QScrollArea {{ background: {panel}; border: 1px solid {border};
    border-radius: 6px; padding: 3px; outline: none; }}
QTableView {{ background: {panel}; border: 1px solid {border}; outline: none;
    selection-background-color: {selected}; selection-color: {text}; }}
QTableView::item {{ padding: 0 4px; }}
QHeaderView::section {{ background: {panel}; color: {hint}; border: none;
    border-bottom: 1px solid {border}; padding: 6px 7px; }}
QListWidget::item {{ padding: 5px; border-radius: 4px; }}
QListWidget::item:selected {{ background: {selected}; color: {text}; }}
QDialogButtonBox {{ dialogbuttonbox-buttons-have-icons: 0; }}
QSlider::groove {{ background: {border}; height: 4px; border-radius: 2px; }}
QSlider::handle {{ background: {accent}; width: 14px; margin: -5px 0; border-radius: 7px; }}
QSlider {{ min-height: 16px; }}
QScrollBar {{ background: {panel}; }}
QScrollBar:vertical {{ width: 12px; }}
QScrollBar:horizontal {{ height: 12px; }}
QScrollBar::handle {{ background: {border}; border-radius: 4px; margin: 2px; }}
QScrollBar::handle:vertical {{ min-height: 28px; }}
QScrollBar::handle:horizontal {{ min-width: 28px; }}
QScrollBar::handle:hover {{ background: {disabled}; }}
QScrollBar::add-line, QScrollBar::sub-line {{ width: 0; height: 0; }}
QScrollBar::add-page, QScrollBar::sub-page {{ background: none; }}
QCheckBox::indicator:unchecked {{ background: {panel}; border: 1px solid {disabled};
    border-radius: 2px; }}
QRadioButton::indicator:unchecked {{ background: {panel}; border: 1px solid {disabled};
    border-radius: 6px; width: 12px; height: 12px; }}
QTabWidget::pane {{ border: none; }}
QTabBar::tab {{ padding: 8px 14px; border: none; border-bottom: 3px solid transparent; }}
QTabBar::tab:selected {{ border-bottom-color: {accent}; color: {accent}; }}
QProgressBar {{ background: {border}; border: none; border-radius: 4px; max-height: 8px; }}
QProgressBar::chunk {{ background: {accent}; border-radius: 4px; }}
QLabel[role=lead] {{ font-size: 13pt; font-weight: 600; }}
QLabel[role=heading] {{ font-weight: 600; }}
QLabel[role=hint] {{ color: {hint}; }}
QLabel[role=error] {{ color: {error}; }}
QLabel[role=photo] {{ background: {image_background}; color: {image_text}; }}
QScrollArea[role=plain] {{ background: transparent; border: none; padding: 0; }}
QFrame[role=banner] {{ background: {selected}; border-radius: 6px; }}
"""


def install_theme(application: QApplication) -> None:
    application.setStyle("Fusion")
    application.setWindowIcon(create_icon("paw", LOGO_COLOR))
    hints = application.styleHints()
    hints.colorSchemeChanged.connect(lambda scheme: _apply_color_scheme(application, scheme))
    _apply_color_scheme(application, hints.colorScheme())


def _apply_color_scheme(application: QApplication, scheme: Qt.ColorScheme) -> None:
    theme = DARK_THEME if scheme == Qt.ColorScheme.Dark else LIGHT_THEME
    roles = QPalette.ColorRole
    palette = QPalette(QColor(theme["window"]), QColor(theme["window"]))
    for role, color in (
        (roles.Base, theme["panel"]),
        (roles.PlaceholderText, theme["hint"]),
        (roles.Highlight, theme["accent"]),
        (roles.Accent, theme["accent"]),
        (roles.HighlightedText, theme["on_accent"]),
        (roles.AlternateBase, theme["selected"]),
        (roles.Mid, theme["border"]),
    ):
        palette.setColor(role, QColor(color))
    for role in (roles.Text, roles.WindowText, roles.ButtonText):
        palette.setColor(role, QColor(theme["text"]))
        palette.setColor(QPalette.ColorGroup.Disabled, role, QColor(ICON_COLOR))
    application.setPalette(palette)
    application.setStyleSheet(
        _STYLE_SHEET.format(
            disabled=ICON_COLOR,
            image_background=IMAGE_BACKGROUND_COLOR,
            image_text=IMAGE_TEXT_COLOR,
            **theme,
        )
    )


def get_chart_palette() -> ChartPalette:
    if QApplication.palette().window().color() == QColor(DARK_THEME["window"]):
        return ChartPalette(DARK_THEME["hint"], "#323a36", "#3b6650", DARK_THEME["accent"])
    return ChartPalette()


def create_icon(name: str, color: str = ICON_COLOR) -> QIcon:
    return qtawesome.icon(f"mdi6.{name}", color=color, color_disabled=(ICON_COLOR, 90))


def get_contrasting_color(background: QColor) -> QColor:
    luma = 0.3 * background.redF() + 0.59 * background.greenF() + 0.11 * background.blueF()
    return QColor("black" if luma > 0.4 else "white")


def create_swatch_icon(color: QColor) -> QIcon:
    # The outline keeps a white swatch visible on a white background.
    return qtawesome.icon(
        "mdi6.square-rounded",
        "mdi6.square-rounded-outline",
        options=[{"color": color}, {"color": ICON_COLOR}],
    )
