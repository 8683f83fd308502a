"""The Results page: events, relative abundance, naive occupancy, activity and the map."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from PySide6.QtCore import QModelIndex, Qt, Signal
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import (
    QCheckBox,
    QComboBox,
    QGridLayout,
    QPushButton,
    QSpinBox,
    QTabWidget,
    QWidget,
)

from app.domain.filters import ImageSubset, IntArray, ResultFilter
from app.domain.survey import (
    MAX_INTERVAL_MINUTES,
    IndependenceInterval,
    IndependenceRule,
    NamedSeason,
)
from app.domain.text import format_count
from app.gui.common.actions import ActionId, ActionMap, create_action_button
from app.gui.common.dialogs import ask_confirmation, show_message
from app.gui.common.factories import (
    create_button,
    create_column,
    create_empty_state,
    create_label,
    create_row,
    create_stacked_layout,
    escape_mnemonics,
)
from app.gui.common.workers import LatestTaskRunner
from app.gui.results.chart_view import ChartView
from app.gui.results.date_selector import DateSelector
from app.gui.results.tables import ResultTable, VariableTable
from app.gui.sources.clock_dialog import ClockDialog
from app.gui.workspace import Workspace
from app.reporting.charts import draw_bar_chart, draw_station_map
from app.reporting.figures import Figures, build_figures
from app.reporting.labels import CONFIRMED_LEGEND, UNVERIFIED_LEGEND, format_label
from app.reporting.survey.activity import draw_activity, draw_season_activity, format_peak
from app.reporting.survey.seasons import COMPARISON_COLUMNS, SeasonComparison, compare_seasons
from app.reporting.survey.stations import find_active_dates, tabulate_stations
from app.reporting.tables import (
    LABEL_COLUMNS,
    STATION_COLUMNS,
    Summary,
    Table,
    format_station_note,
    summarize_analysis,
)
from app.workflows.project.lifecycle import Project
from app.workflows.project.settings import get_settings, update_settings
from app.workflows.survey.deployments import delete_field_sheet_rows, list_deployments
from app.workflows.survey.results import Analysis, analyze_survey

TABLES_WIDTH = 790
_NO_SEASONS_HINT = "Add seasons under Seasons… to compare them here."
_LEGEND = (
    f"Solid: {CONFIRMED_LEGEND}. Pale: {UNVERIFIED_LEGEND}. Curve: kernel density. Cross: NA. "
    "Click anything to see its photos."
)


class ResultsPage(QWidget):
    images_requested = Signal(ResultFilter)

    def __init__(self, workspace: Workspace, project_actions: ActionMap) -> None:
        super().__init__()
        self._workspace = workspace
        self._analysis: Analysis | None = None
        self.summary: Summary | None = None
        self._comparison = SeasonComparison([], {}, {})
        self.figures: Figures | None = None
        self._task_runner = LatestTaskRunner(self)
        independence = get_settings(workspace.project).independence
        self.interval_spin_box = QSpinBox(
            maximum=MAX_INTERVAL_MINUTES, value=independence.minutes, suffix=" min"
        )
        self.interval_spin_box.setKeyboardTracking(False)
        self.interval_spin_box.setAccessibleName("Independence interval")
        self.rule_combo = QComboBox()
        self.rule_combo.setAccessibleName("What the interval is measured from")
        self.rule_combo.addItems([rule.description for rule in IndependenceRule])
        self.rule_combo.setCurrentIndex(list(IndependenceRule).index(independence.rule))
        self.confirmed_checkbox = QCheckBox("Only what you confirmed")
        self.date_selector = DateSelector(workspace)
        self.label_table = ResultTable(LABEL_COLUMNS)
        # It is the difference of two other columns, and `completeness_label` states it.
        self.label_table.hideColumn(LABEL_COLUMNS.index(UNVERIFIED_LEGEND))
        # A station's note is the tooltip of its trap nights.
        self.station_table = ResultTable(STATION_COLUMNS[:-1])
        self.season_table = ResultTable(COMPARISON_COLUMNS)
        self.covariate_table = VariableTable()
        self.tabs = QTabWidget()
        self.tabs.addTab(self.station_table, "By station")
        self.tabs.addTab(self.season_table, "By season")
        self.tabs.addTab(self.covariate_table, "Effort and covariates")
        self.hour_chart, self.date_chart, self.station_chart = map(
            ChartView, ("Hours", "Dates", "Stations")
        )
        self._effort_title = create_label(role="heading")
        # The titles of the station table and of the hour, date and station charts.
        self._figure_titles = [create_label(role="heading") for _ in range(4)]
        self.notes_label = create_label(role="hint")
        self.outside_button = create_button(
            "", partial(self._open_flagged_images, is_undated=False)
        )
        self.undated_button = create_button("", partial(self._open_flagged_images, is_undated=True))
        self.jump_button = create_button("", self._correct_clock_jump)
        self.completeness_label = create_label()
        self._open_button = create_button("See its photos", self._open_label)
        self._build_layout(project_actions)
        self._connect_signals()

    @property
    def independence(self) -> IndependenceInterval:
        return IndependenceInterval(
            minutes=self.interval_spin_box.value(),
            rule=list(IndependenceRule)[self.rule_combo.currentIndex()],
        )

    @property
    def result_filter(self) -> ResultFilter:
        return ResultFilter(
            threshold=self._workspace.threshold,
            date_range=self.date_selector.date_range,
            is_reviewed=self.confirmed_checkbox.isChecked() or None,
        )

    @property
    def _warning_buttons(self) -> tuple[QPushButton, ...]:
        return self.outside_button, self.undated_button, self.jump_button

    def showEvent(self, event: QShowEvent) -> None:
        self._reload_analysis()

    def _build_layout(self, project_actions: ActionMap) -> None:
        date_row = create_row(
            self.date_selector,
            None,
            create_action_button(project_actions[ActionId.SHOW_STATIONS]),
            create_action_button(project_actions[ActionId.IMPORT_FIELD_SHEET]),
            create_action_button(project_actions[ActionId.EXPORT_REPORT], primary=True),
        )
        event_row = create_row(
            create_label("Independence interval", word_wrap=False),
            self.interval_spin_box,
            create_label("after", word_wrap=False),
            self.rule_combo,
            self.confirmed_checkbox,
            None,
        )
        event_row.insertSpacing(4, 18)
        table_title, hour_title, date_title, station_title = self._figure_titles
        self.tabs.setCornerWidget(self._open_button)
        tables = create_column(
            event_row,
            self._effort_title,
            self.label_table,
            table_title,
            self.completeness_label,
            self.tabs,
            width=TABLES_WIDTH,
        )
        for table, stretch in ((self.label_table, 5), (self.tabs, 6)):
            tables.layout().setStretchFactor(table, stretch)  # type: ignore[union-attr]
        geojson_button = create_action_button(project_actions[ActionId.EXPORT_GEOJSON])
        geojson_button.setText("GeoJSON…")
        map_header = create_column(create_row(station_title, geojson_button, stretch_index=0))
        charts = QGridLayout()
        for title_label, chart, row, column, column_span in (
            (hour_title, self.hour_chart, 0, 0, 1),
            (date_title, self.date_chart, 0, 1, 1),
            (map_header, self.station_chart, 2, 0, 2),
        ):
            charts.addWidget(title_label, row, column, 1, column_span)
            charts.addWidget(chart, row + 1, column, 1, column_span)
        charts.setRowStretch(1, 2)
        charts.setRowStretch(3, 3)
        self._content = create_column(
            date_row,
            create_row(tables, charts, spacing=10),
            create_row(self.notes_label, *self._warning_buttons, stretch_index=0),
            stretch_index=1,
        )
        self._empty_state = create_empty_state(
            "chart-bar",
            "There are no results yet",
            "Scan a folder of photos. Independent events, RAI, daily activity and a plot of the "
            "stations then appear here.",
            create_action_button(project_actions[ActionId.SCAN], primary=True),
        )
        self._stack = create_stacked_layout(
            self,
            create_empty_state("chart-bar", "Counting the events…", ""),
            self._content,
            self._empty_state,
        )
        self._stack.setAlignment(Qt.AlignmentFlag.AlignTop)

    def _connect_signals(self) -> None:
        self.interval_spin_box.valueChanged.connect(self._save_independence)
        self.rule_combo.activated.connect(self._save_independence)
        for signal in (
            self.interval_spin_box.valueChanged,
            self.rule_combo.activated,
            self.confirmed_checkbox.toggled,
            self.date_selector.range_changed,
            self._workspace.data_changed,
            self._workspace.results_replaced,
        ):
            signal.connect(self._reload_analysis)
        self._workspace.job_runner.partial_results_available.connect(
            lambda: None if self._task_runner.is_busy else self._reload_analysis()
        )
        self.label_table.selectionModel().selectionChanged.connect(self._show_selected_label)
        # A click on the label's name only selects the row.
        self.label_table.clicked.connect(
            lambda index: self._open_label() if index.column() else None
        )
        self.label_table.activated.connect(self._open_label)
        self.tabs.currentChanged.connect(self._reload_analysis)
        self.station_table.clicked.connect(self._open_station)
        self.station_table.activated.connect(self._open_station)
        for chart in (self.hour_chart, self.date_chart, self.station_chart):
            chart.clicked.connect(lambda bar: self._open_events(bar.title, bar.event_indices))

    def _save_independence(self) -> None:
        if not self._workspace.read_only_reason:
            minutes, rule = self.independence.minutes, self.independence.rule
            update_settings(self._workspace.project, interval_minutes=minutes, rule=rule)

    def _reload_analysis(self) -> None:
        if self.isVisible():
            self.date_selector.reload_seasons()
            # Each season is a further pass over the results.
            is_comparing = self.tabs.currentWidget() is self.season_table
            self._task_runner.submit(
                partial(
                    _compute_summary,
                    self._workspace.project,
                    self.result_filter,
                    self.independence,
                    self.date_selector.seasons if is_comparing else [],
                ),
                lambda output: self._show_summary(*output),
            )

    def _show_summary(
        self,
        analysis: Analysis,
        summary: Summary,
        comparison: SeasonComparison,
        effort_table: Table,
    ) -> None:
        self._analysis, self.summary, self._comparison = analysis, summary, comparison
        self.season_table.set_placeholder_text(
            "" if self.date_selector.seasons else _NO_SEASONS_HINT
        )
        if analysis.result_filter.date_range is None:
            self.date_selector.show_survey_dates(find_active_dates(analysis.stations))
        self.covariate_table.set_table(effort_table)
        self._stack.setCurrentWidget(self._content if analysis.stations else self._empty_state)
        self._effort_title.setText(summary.effort.removesuffix("."))
        self.notes_label.setText(" ".join([_LEGEND, *summary.warnings]))
        for button, warning in zip(self._warning_buttons, summary.date_warnings, strict=True):
            button.setText(escape_mnemonics(warning))
            button.setVisible(bool(warning))
        labels = list(summary.station_rows)
        selected_row = (
            labels.index(self.figures.label) if self.figures and self.figures.label in labels else 0
        )
        self.label_table.set_rows(summary.label_rows, selected_row)
        self._show_selected_label()

    def _show_selected_label(self) -> None:
        row = self.label_table.currentIndex().row()
        if self._analysis is None or self.summary is None or row < 0:
            self.figures = None
            self.station_table.set_rows([])
            self.season_table.set_rows([])
            for chart in (self.hour_chart, self.date_chart, self.station_chart):
                chart.set_chart_factory(None)
            titles = ["No photo with a date shows anything", "", "", ""]
        else:
            label = list(self.summary.station_rows)[row]
            self.figures = figures = build_figures(self._analysis, label, is_exact=True)
            rows = self.summary.station_rows[label]
            notes = {(index, 1): cells[-1] for index, cells in enumerate(rows) if cells[-1]}
            self.station_table.set_rows(rows, warnings=notes)
            self.station_table.clearSelection()
            self.season_table.set_rows(self._comparison.rows[label], current_row=-1)
            self.date_chart.set_chart_factory(partial(draw_bar_chart, figures.date_bars))
            self.station_chart.set_chart_factory(partial(draw_station_map, figures.station_markers))
            titles = _format_figure_titles(figures)
        self.completeness_label.setText(self.figures.completeness_text if self.figures else "")
        self.completeness_label.setVisible(bool(self.completeness_label.text()))
        self._open_button.setEnabled(self.figures is not None)
        for title_label, title in zip(self._figure_titles, titles, strict=True):
            title_label.setText(title)
        self._show_activity()

    def _show_activity(self) -> None:
        """Draw the label's activity, with a curve for each season while those are displayed."""
        if (figures := self.figures) is None:
            return
        densities = self._comparison.densities[figures.label]
        if densities:
            self.hour_chart.set_chart_factory(partial(draw_season_activity, densities))
            title = "Activity by season"
        else:
            self.hour_chart.set_chart_factory(
                partial(draw_activity, figures.hour_bars, figures.activity)
            )
            peak = format_peak(figures.activity)
            title = f"Activity  ·  peak at {peak}" if peak else "Activity"
        self._figure_titles[1].setText(title)

    def _open_label(self) -> None:
        self._open_events("In events", None)

    def _open_station(self, index: QModelIndex) -> None:
        """Open the station's images in Review, or offer to delete a station that has none."""
        if self.figures is None:
            return
        station = self.figures.analysis.stations[index.row()]
        if station.image_count:
            self._open_events(station.name, self.figures.get_station_events(index.row()))
        elif station.missing_counts or self.date_selector.date_range:
            note = format_station_note(station) or "It has no photo within these dates"
            show_message(self, f"{station.name}. {note}.")
        else:
            ask_confirmation(
                self,
                f"Only the field sheet has a station called “{station.name}”. If its photos lie "
                "under another name, change theirs under Deployments. If it is a mistake, remove "
                "it.",
                "Remove the station",
                "Keep it",
                partial(self._workspace.apply_edit, delete_field_sheet_rows, station.name),
            )

    def _open_events(self, title: str, event_indices: IntArray | None) -> None:
        """Open the images of `event_indices` in Review; None means all of the label's events."""
        if (figures := self.figures) is not None and self.isVisible():
            subset = figures.get_image_subset(title, event_indices)
            if len(subset.image_ids):
                self.images_requested.emit(
                    replace(figures.analysis.result_filter, label=figures.label, subset=subset)
                )

    def _correct_clock_jump(self) -> None:
        """Open the clock dialog for the first deployment that has a jump."""
        self._workspace.require_editable()
        if self._analysis is not None:
            deployment_ids = self._analysis.snapshot.images["deployment_id"]
            jumped_ids = set(deployment_ids[self._analysis.mistimed_image_ids].tolist())
            deployments = list_deployments(self._workspace.project)
            if deployment := next((item for item in deployments if item.id in jumped_ids), None):
                ClockDialog(self._workspace, deployment, self).open()

    def _open_flagged_images(self, is_undated: bool) -> None:
        if self._analysis is not None:
            subset = (
                ImageSubset("No date", self._analysis.undated_image_ids)
                if is_undated
                else ImageSubset("Outside the dates", self._analysis.outside_dates_image_ids)
            )
            self.images_requested.emit(ResultFilter(subset=subset))


def _compute_summary(
    project: Project,
    result_filter: ResultFilter,
    independence: IndependenceInterval,
    seasons: Sequence[NamedSeason],
) -> tuple[Analysis, Summary, SeasonComparison, Table]:
    analysis = analyze_survey(project, result_filter, independence)
    return (
        analysis,
        summarize_analysis(analysis),
        compare_seasons(analysis, seasons),
        tabulate_stations(analysis, is_exact=True),
    )


def _format_figure_titles(figures: Figures) -> list[str]:
    chart_titles = ["Activity", f"Events by {figures.period_name}", "Events by station"]
    if figures.station_markers and (unmapped_count := figures.unmapped_station_count):
        chart_titles[-1] += f"  ·  {format_count(unmapped_count, 'station')} with no coordinates"
    return [f"{format_label(figures.label)}: {figures.confirmed_count_text}", *chart_titles]
