"""The table of deployments, with a text filter and a flag on each row that needs attention."""

from collections.abc import Callable, Sequence

from PySide6.QtCore import QItemSelection, QItemSelectionModel

from app.domain.deployments import DeploymentRow
from app.domain.text import format_count, make_name_key
from app.gui.widgets.text_table import TextTable
from app.reporting.clocks import format_jump_warning
from app.reporting.deployments import ROW_COLUMNS, format_row

# The remaining `ROW_COLUMNS` do not fit a small screen, and are shown for the selected row only.
COLUMNS = (
    "Station",
    "Camera",
    "Coordinates",
    "Set up",
    "Retrieved",
    "Downtime",
    "Clock correction",
    "Photos",
    "Folder",
)
MAX_COLUMN_WIDTH = 185
MAX_LISTED_DIRECTORIES = 3


class DeploymentTable(TextTable):
    def __init__(self) -> None:
        super().__init__(COLUMNS, len(COLUMNS) - 1, max_column_width=MAX_COLUMN_WIDTH)
        self.setSelectionMode(TextTable.SelectionMode.ExtendedSelection)
        self.horizontalHeader().setMinimumSectionSize(80)
        self.setAccessibleName("Deployments")
        self.deployments: list[DeploymentRow] = []  # those that pass the filter
        self._entries: list[tuple[DeploymentRow, tuple[str, ...]]] = []
        self._filter_key = ""

    def show_deployments(self, deployments: Sequence[DeploymentRow]) -> None:
        self._entries = [(row, _format_cells(row)) for row in deployments]
        self._apply_filter()

    def set_filter_text(self, text: str) -> None:
        self._filter_key = make_name_key(text)
        self._apply_filter()

    def get_selected_deployments(self) -> list[DeploymentRow]:
        indices = sorted(index.row() for index in self.selectionModel().selectedRows())
        return [self.deployments[index] for index in indices]

    def select_deployments(self, predicate: Callable[[DeploymentRow], bool]) -> None:
        """Select the rows that satisfy `predicate`. If there are none, the selection stays."""
        indices = [
            self.model().index(number, 0)
            for number, row in enumerate(self.deployments)
            if predicate(row)
        ]
        if indices:
            selection = QItemSelection()
            for index in indices:
                selection.select(index, index)
            flags = QItemSelectionModel.SelectionFlag
            self.selectionModel().setCurrentIndex(indices[0], flags.NoUpdate)
            self.selectionModel().select(selection, flags.ClearAndSelect | flags.Rows)
            self.scrollTo(indices[0])

    def _apply_filter(self) -> None:
        selected_keys = {row.key for row in self.get_selected_deployments()}
        scroll_position = self.verticalScrollBar().value()
        entries = [
            (row, cells)
            for row, cells in self._entries
            if self._filter_key in make_name_key(" ".join((*cells, row.serial_number)))
        ]
        self.deployments = [row for row, _ in entries]
        clock_column = COLUMNS.index("Clock correction")
        self.set_rows(
            [cells for _, cells in entries],
            warnings={
                (number, clock_column): warning
                for number, row in enumerate(self.deployments)
                if (warning := format_clock_warning(row))
            },
        )
        self.verticalScrollBar().setValue(scroll_position)
        self.select_deployments(lambda row: row.key in selected_keys)


def format_clock_warning(row: DeploymentRow) -> str:
    return format_jump_warning(row.station, row.summary.clock.mistimed_count if row.summary else 0)


def format_details(row: DeploymentRow) -> str:
    """Return the facts about `row` that have no column, or that a column may cut short."""
    if row.deployment_id is None:
        return "No photos have this station and these dates, so it adds no trap nights."
    omitted_count = len(row.directories) - MAX_LISTED_DIRECTORIES
    details = (
        row.first_timestamp and f"Photos from {row.first_timestamp} to {row.last_timestamp}",
        row.undated_count and f"{row.undated_count:,} with no date",
        row.failed_count and f"{format_count(row.failed_count, 'file')} not scanned",
        row.serial_number and f"serial number {row.serial_number}",
        *map(str, row.directories[:MAX_LISTED_DIRECTORIES]),
        omitted_count > 0 and format_count(omitted_count, "more folder"),
    )
    return "  ·  ".join(str(detail) for detail in details if detail)


def _format_cells(row: DeploymentRow) -> tuple[str, ...]:
    cells = dict(zip(ROW_COLUMNS, format_row(row), strict=True))
    if not row.dates and row.first_timestamp and row.last_timestamp:
        cells["Set up"] = f"≈ {row.first_timestamp.date()}"
        cells["Retrieved"] = f"≈ {row.last_timestamp.date()}"
    if row.undated_count:
        cells["Photos"] += f" ({row.undated_count:,} undated)"
    return tuple(cells[column] for column in COLUMNS)
