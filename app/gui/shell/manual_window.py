"""The window that shows the manual. It reads only local files."""

from pathlib import Path
from typing import Any

from PySide6.QtCore import QEvent, QSignalBlocker, QSize, Qt, QUrl
from PySide6.QtGui import QImage, QTextCursor, QTextDocument
from PySide6.QtWidgets import QApplication, QLineEdit, QTextBrowser, QVBoxLayout, QWidget

from app.gui.common.actions import ActionSpec, add_actions
from app.gui.common.factories import (
    create_button,
    create_column,
    create_label,
    create_list_widget,
    create_row,
)
from app.gui.shell.manual_pages import (
    MANUAL_DIRECTORY,
    load_manual_page,
    load_manual_pages,
    render_markdown,
)

PAGE_LIST_WIDTH = 230
MIN_TEXT_WIDTH = 700
MAX_IMAGE_WIDTH = 640
_STYLE_SHEET = """
a {{ color: {accent}; }}
p, li {{ line-height: 125%; }}
h2, h3 {{ margin-top: 20px; }}
pre {{ background-color: {window}; white-space: pre-wrap; }}
table {{ border-collapse: collapse; margin-top: 8px; margin-bottom: 8px; }}
th, td {{ border: 1px solid {border}; padding: 5px 8px; }}
th {{ background-color: {window}; text-align: left; }}
"""


class ManualBrowser(QTextBrowser):
    """Shows Markdown files as HTML, because Qt's own conversion has no anchors or style sheet."""

    def __init__(self) -> None:
        super().__init__(openLinks=False)
        self.setMinimumWidth(MIN_TEXT_WIDTH)
        self.document().setDocumentMargin(20)
        self.anchorClicked.connect(self.show_url)

    def show_url(self, url: QUrl) -> None:
        url = self.source().resolved(url)
        if url.isLocalFile():
            self.setSource(url, QTextDocument.ResourceType.HtmlResource)

    def loadResource(self, resource_type: int, name: QUrl | str) -> Any:
        path = Path(self.source().resolved(QUrl(name)).toLocalFile())
        if resource_type == QTextDocument.ResourceType.ImageResource.value:
            return self._load_image(path)
        palette = QApplication.palette()
        style_sheet = _STYLE_SHEET.format(
            accent=palette.accent().color().name(),
            window=palette.window().color().name(),
            border=palette.mid().color().name(),
        )
        html = render_markdown(load_manual_page(path).text)
        # Qt would apply the line spacing to the height of an image too.
        html = html.replace("<p><img", '<p style="line-height: 100%"><img')
        return f"<style>{style_sheet}</style>{html}"

    def changeEvent(self, event: QEvent) -> None:
        super().changeEvent(event)
        if event.type() == QEvent.Type.StyleChange and not self.source().isEmpty():
            self.reload()

    def _load_image(self, path: Path) -> QImage:
        image = QImage(str(path))
        if image.width() > MAX_IMAGE_WIDTH:
            ratio = self.devicePixelRatioF()
            image = image.scaledToWidth(
                round(MAX_IMAGE_WIDTH * ratio), Qt.TransformationMode.SmoothTransformation
            )
            image.setDevicePixelRatio(ratio)
        return image


class ManualWindow(QWidget):
    """It has no parent, so that it can stay open beside the main window and its dialogs."""

    def __init__(self) -> None:
        super().__init__()
        self.setWindowTitle("RareCam manual")
        self._pages = load_manual_pages()
        self.browser = ManualBrowser()
        self.search_edit = QLineEdit(placeholderText="Search the manual", clearButtonEnabled=True)
        self.page_list = create_list_widget()
        self.page_list.setTextElideMode(Qt.TextElideMode.ElideRight)
        # Selecting a row lays out the list, which needs the style sheet's padding by then.
        self.page_list.ensurePolished()
        self.page_list.addItems([page.title for page in self._pages])
        self.search_label = create_label(role="hint")
        self.search_label.hide()
        back_button = create_button("Back", self.browser.backward)
        back_button.setEnabled(False)
        sidebar = create_column(
            self.search_edit, self.search_label, self.page_list, back_button, width=PAGE_LIST_WIDTH
        )
        QVBoxLayout(self).addLayout(create_row(sidebar, self.browser, spacing=10))
        add_actions(
            self,
            ActionSpec("Search", "Ctrl+F", self.search_edit.setFocus),
            ActionSpec("Close", "Esc; Ctrl+W", self.close),
        )
        self.browser.backwardAvailable.connect(back_button.setEnabled)
        self.browser.sourceChanged.connect(self._select_current_page)
        self.page_list.currentRowChanged.connect(self._show_row)
        self.search_edit.textChanged.connect(self._filter_pages)
        self.search_edit.returnPressed.connect(self._find_next_match)
        self.resize((self.screen().availableSize() - QSize(0, 60)).boundedTo(QSize(1040, 820)))

    def show_page(self, name: str = "") -> None:
        """Raise the window at the page `name`, a file stem. By default the page does not change."""
        if name or self.browser.source().isEmpty():
            path = MANUAL_DIRECTORY / f"{name}.md" if name else self._pages[0].path
            self.browser.show_url(QUrl.fromLocalFile(path))
        self.setWindowState(self.windowState() & ~Qt.WindowState.WindowMinimized)
        self.show()
        self.raise_()
        self.activateWindow()

    def _select_current_page(self, url: QUrl) -> None:
        paths = [page.path for page in self._pages]
        path = Path(url.toLocalFile())
        with QSignalBlocker(self.page_list):
            self.page_list.setCurrentRow(paths.index(path) if path in paths else -1)

    def _show_row(self, row: int) -> None:
        if row >= 0:
            self.browser.show_url(QUrl.fromLocalFile(self._pages[row].path))
            self._find_first_match()

    def _list_matching_rows(self) -> list[int]:
        query = self.search_edit.text().strip().casefold()
        texts = (" ".join(page.text.split()).casefold() for page in self._pages)
        return [row for row, text in enumerate(texts) if query in text]

    def _filter_pages(self, text: str) -> None:
        rows = self._list_matching_rows()
        with QSignalBlocker(self.page_list):
            for row in range(len(self._pages)):
                self.page_list.setRowHidden(row, row not in rows)
        self.search_label.setText("Enter goes to the next match." if rows else "No page has that.")
        self.search_label.setVisible(bool(text))
        if rows and self.page_list.currentRow() not in rows:
            self.page_list.setCurrentRow(rows[0])
        elif text:
            self._find_first_match()

    def _find_first_match(self) -> None:
        self.browser.moveCursor(QTextCursor.MoveOperation.Start)
        self.browser.find(self.search_edit.text().strip())

    def _find_next_match(self) -> None:
        """Select the next match on this page, or else the first one on the next matching page."""
        query, rows = self.search_edit.text().strip(), self._list_matching_rows()
        if query and rows and not self.browser.find(query):
            self._show_row(
                next((row for row in rows if row > self.page_list.currentRow()), rows[0])
            )
