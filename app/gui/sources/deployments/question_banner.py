"""The banner that asks whether two deployments that a scan kept apart are one camera."""

from functools import partial

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QFrame, QHBoxLayout, QPushButton

from app.domain.deployments import DeploymentQuestion
from app.gui.common.factories import create_button, create_label, populate_layout
from app.gui.common.workers import LatestTaskRunner
from app.gui.sources.deployments.editing import run_deployment_edit
from app.gui.workspace import Workspace
from app.reporting.deployments import format_question
from app.workflows.survey.deployment_edits import answer_questions
from app.workflows.survey.deployment_table import list_questions


class QuestionBanner(QFrame):
    """Visible while the project has an unanswered question.

    It is not a dialog, because a scan may end while the user is typing review decisions.
    """

    question_changed = Signal()

    def __init__(self, workspace: Workspace, *extra_buttons: QPushButton) -> None:
        super().__init__()
        self._workspace = workspace
        self._questions: list[DeploymentQuestion] = []
        self._index = 0
        self.setProperty("role", "banner")
        self.count_label = create_label(role="heading", word_wrap=False)
        self.question_label = create_label()
        self._all_different_button = create_button("All different", self._answer_all_questions)
        self._next_button = create_button("Next", self._show_next_question)
        self._answer_buttons = (
            create_button("Same camera", partial(self._answer_question, is_same=True)),
            create_button("Different cameras", partial(self._answer_question, is_same=False)),
            self._all_different_button,
        )
        widgets = (
            self.count_label,
            self.question_label,
            *self._answer_buttons,
            self._next_button,
            *extra_buttons,
        )
        layout = populate_layout(QHBoxLayout(self), widgets, stretch_index=1, spacing=8)
        layout.setContentsMargins(10, 5, 6, 5)
        self.hide()
        self._task_runner = LatestTaskRunner(self)
        workspace.data_changed.connect(self._reload_questions)
        workspace.job_runner.busy_changed.connect(self._update_buttons)
        self._reload_questions()

    @property
    def question(self) -> DeploymentQuestion | None:
        return self._questions[self._index] if self._questions else None

    def _reload_questions(self) -> None:
        self._task_runner.submit(
            partial(list_questions, self._workspace.project), self._show_questions
        )

    def _show_questions(self, questions: list[DeploymentQuestion]) -> None:
        previous_question = self.question
        self._questions = questions
        self._index = min(self._index, max(len(questions) - 1, 0))
        self._show_current_question(has_changed=self.question != previous_question)

    def _show_next_question(self) -> None:
        self._index = (self._index + 1) % len(self._questions)
        self._show_current_question(has_changed=True)

    def _show_current_question(self, has_changed: bool) -> None:
        self.setVisible(self.question is not None)
        self._update_buttons()
        if self.question is not None:
            self.count_label.setText(f"{self._index + 1:,} of {len(self._questions):,}")
            self.question_label.setText(format_question(self.question))
            for widget in (self.count_label, self._all_different_button, self._next_button):
                widget.setVisible(len(self._questions) > 1)
            if has_changed:
                self.question_changed.emit()

    def _update_buttons(self) -> None:
        for button in self._answer_buttons:
            button.setEnabled(self._workspace.is_editable)

    def _answer_question(self, is_same: bool) -> None:
        self._save_answers(self._questions[self._index : self._index + 1], is_same)

    def _answer_all_questions(self) -> None:
        self._save_answers(self._questions, is_same=False)

    def _save_answers(self, questions: list[DeploymentQuestion], is_same: bool) -> None:
        # The second click of a double click must not answer before the next question is shown.
        if self._task_runner.is_busy:
            return
        run_deployment_edit(
            self._workspace, self, lambda project: answer_questions(project, questions, is_same)
        )
        self._workspace.job_runner.show_status(
            f"Merged {questions[0].station} into {questions[0].other_station}."
            if is_same
            else "The cameras stay apart."
        )
