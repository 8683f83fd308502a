"""The Verify page's answers, and the background work that follows them."""

import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject, QTimer, Signal
from PySide6.QtWidgets import QWidget

from app.domain.outcomes import Edit
from app.domain.records import BLANK
from app.domain.review.answers import Answer
from app.domain.review.candidates import Candidate, CandidateSummary
from app.domain.review.completeness import Completeness
from app.domain.text import format_count
from app.errors import Cancelled, requires_dialog
from app.gui.common.dialogs import ask_open_path, ask_save_path, format_name_filter
from app.gui.common.runtime_loader import load_runtime
from app.gui.common.workers import JobContext, LatestTaskRunner
from app.gui.export import confirm_output_file
from app.gui.verify.candidate_list import CandidateList
from app.gui.workspace import Workspace
from app.reporting import review
from app.reporting.labels import format_label
from app.workflows.project.lifecycle import Project
from app.workflows.verification.answers import (
    has_trained_model,
    record_answers,
    update_species_names,
)
from app.workflows.verification.candidates import compute_survey_completeness, export_candidates
from app.workflows.verification.review_import import import_reviews
from detector.config.model import CATEGORIES

# Renaming writes to the catalogue, so it waits for a pause in the answers.
RENAME_DELAY_MILLISECONDS = 700


class VerifyController(QObject):
    completeness_changed = Signal()

    def __init__(self, workspace: Workspace, candidate_list: CandidateList, page: QWidget) -> None:
        super().__init__(page)
        self._workspace = workspace
        self._list = candidate_list
        self._page = page
        self._species: str | None = None
        self.completeness: Completeness | None = None
        self._count_runner = LatestTaskRunner(self)
        self._rename_runner = _RenameRunner(self)
        # The answers that the stored names reflect, as their undo steps. None if unknown.
        self._applied_edits: list[Edit] | None = self._list_answer_edits()
        workspace.job_runner.job_started.connect(lambda: self._rename_runner.cancel())
        workspace.data_changed.connect(self.rename_if_answers_changed)
        self._rename_timer = QTimer(self, singleShot=True, interval=RENAME_DELAY_MILLISECONDS)
        self._rename_timer.timeout.connect(self._rename_bursts)

    @property
    def is_updating(self) -> bool:
        return (
            self._count_runner.is_busy
            or self._rename_runner.is_busy
            or self._rename_timer.isActive()
        )

    def answer_yes(self) -> None:
        if self._list.ranking is not None:
            self.answer_label(self._list.ranking.species)

    def answer_no(self) -> None:
        self._record_answers(lambda _, species: [(species, False)])

    def answer_blank(self) -> None:
        self._record_answers(lambda *_: [(BLANK, False)])

    def answer_label(self, label: str) -> None:
        """Answer `label`, in place of the species asked about and of any answered before."""

        def list_labels(candidate: Candidate, species: str) -> list[tuple[str, bool]]:
            earlier = [item.label for item in candidate.answers if item.is_present]
            denied = dict.fromkeys(name for name in (species, *earlier) if name not in CATEGORIES)
            return [(label, True), *((name, False) for name in denied if name != label)]

        self._record_answers(list_labels)

    def answer_both(self, label: str) -> None:
        self._record_answers(lambda _, species: [(species, True), (label, True)])

    def answer_species_by_index(self, index: int) -> None:
        if index < len(self._workspace.species_names):
            self.answer_label(self._workspace.species_names[index])

    def schedule_update(self, species: str | None) -> None:
        """Count the visits of `species` now, and again once the answers have renamed the rest."""
        self._species = species
        self._rename_runner.cancel()
        self._rename_timer.start()
        self._count_visits()

    def flush_update(self) -> None:
        if self._rename_timer.isActive():
            self._rename_bursts()

    def export_list(self) -> None:
        if (ranking := self._list.ranking) is None:
            return
        project = self._workspace.project
        default_path = (
            project.directory.parent / f"possibly {ranking.species.replace('/', ' ')}.csv"
        )
        if path := ask_save_path(self._page, "Save the bursts to check", default_path):
            start = partial(self._start_export, ranking.species, path)
            confirm_output_file(self._page, project, path, start)

    def import_answers(self, path: Path | None = None) -> None:
        self._workspace.require_editable()
        name_filter = format_name_filter("Answers", (".csv", ".tsv", ".txt"))
        if answers_path := path or ask_open_path(
            self._page, "Choose a file of answers", name_filter
        ):

            def run_import(job: JobContext) -> str:
                if has_trained_model(self._workspace.project):
                    job.load_runtime()
                summary = import_reviews(self._workspace.project, answers_path, job.report_progress)
                return " ".join(review.format_answer_summary(summary).splitlines())

            self._workspace.job_runner.start_job(
                "Importing answers", run_import, format_result=str, changes_results=True
            )

    def _start_export(self, species: str, path: Path, overwrite: bool) -> None:
        def run_export(_: JobContext) -> CandidateSummary:
            return export_candidates(self._workspace.project, species, path, overwrite=overwrite)

        self._workspace.job_runner.start_job(
            "Exporting",
            run_export,
            format_result=lambda summary: review.format_candidate_summary(summary).splitlines()[0],
        )

    def _record_answers(
        self, list_labels: Callable[[Candidate, str], list[tuple[str, bool]]]
    ) -> None:
        """Answer the selected bursts. `list_labels` gives each (label, is_present) for one."""
        ranking, view = self._list.ranking, self._list.view
        candidates = [] if ranking is None else list(filter(None, view.get_selected_items()))
        if ranking is None or not candidates:
            return
        self._workspace.require_writable()
        answers = [
            Answer(
                candidate.result.image_id,
                label,
                is_present,
                model_probability=candidate.probability
                if ranking.is_trained and label == ranking.species
                else None,
            )
            for candidate in candidates
            for label, is_present in list_labels(candidate, ranking.species)
        ]
        text = format_label(answers[0].label) if answers[0].is_present else str(answers[0])
        title = f"Answer “{text}” for {format_count(len(candidates), 'burst')}"
        self._workspace.apply_edit(record_answers, answers, title, ranking.bursts)
        view.select_next_row()

    def _count_visits(self) -> None:
        if self._species is not None:
            self._count_runner.submit(
                partial(compute_survey_completeness, self._workspace.project, self._species),
                self._show_completeness,
            )

    def _show_completeness(self, by_species: dict[str, Completeness]) -> None:
        self.completeness = next(iter(by_species.values()), None)
        self.completeness_changed.emit()

    def _list_answer_edits(self) -> list[Edit]:
        return [edit for edit in self._workspace.project.history.undo_stack if edit.affects_answers]

    def rename_if_answers_changed(self) -> None:
        """Follow the answers given or undone on another page, and resume a cancelled run."""
        if (
            not self._workspace.is_refit_deferred
            and self._applied_edits != self._list_answer_edits()
        ):
            self._rename_runner.cancel()
            self._rename_timer.start()

    def _rename_bursts(self) -> None:
        self._rename_timer.stop()
        if self._workspace.is_editable:
            self._applied_edits = None
            self._rename_runner.start_renaming(
                self._workspace.project,
                partial(self._finish_renaming, self._list_answer_edits()),
                self._abandon_renaming,
            )

    def _abandon_renaming(self, error: BaseException) -> None:
        # Otherwise every later edit would report a damaged model file again.
        self._applied_edits = self._list_answer_edits()
        if not requires_dialog(error):
            raise error

    def _finish_renaming(self, applied_edits: list[Edit], is_changed: bool) -> None:
        self._applied_edits = applied_edits
        if is_changed:
            self._count_visits()
            self._workspace.results_replaced.emit()


class _RenameRunner(LatestTaskRunner):
    """Renaming a large survey is slow, so cancelling interrupts it. The next run resumes it."""

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._cancel_event = threading.Event()

    def start_renaming(
        self,
        project: Project,
        on_result: Callable[[bool], object],
        on_error: Callable[[BaseException], object],
    ) -> None:
        cancel_event = threading.Event()

        def check_cancelled(*_: object) -> None:
            if cancel_event.is_set():
                raise Cancelled

        def rename_bursts() -> bool:
            if has_trained_model(project):
                load_runtime()
            with suppress(Cancelled):
                return update_species_names(project, check_cancelled)
            return False

        self.submit(rename_bursts, on_result, on_error)
        self._cancel_event = cancel_event

    def cancel(self) -> None:
        self._cancel_event.set()
        super().cancel()
