import pytest
from PySide6.QtCore import QPoint, QPointF, Qt
from PySide6.QtGui import QWheelEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from app.domain.review.answers import Flag
from app.domain.review.fields import FieldDefinition, FieldType
from app.gui.review.observations.editor import ObservationEditor
from app.workflows.annotation.fields import save_field
from app.workflows.annotation.observations import list_burst_observations
from tests.support.factories.answers import (
    SECOND_BBOX,
    add_burst,
    answer_burst,
    count_events,
    describe_observations,
)
from tests.support.factories.surveys import FakeDetection
from tests.support.gui_driver import LEFT_BUTTON, NO_MODIFIER

PAIR = [FakeDetection(species="okapi"), FakeDetection(SECOND_BBOX, species="okapi")]


@pytest.fixture
def editor(widget_driver, survey_builder):
    """The editor on the burst [1, 2], in which the model found two okapi. Burst [3] is blank."""
    add_burst(survey_builder, PAIR[:1], PAIR)
    add_burst(survey_builder, [])
    widget_driver.workspace.reload_data()
    editor = ObservationEditor(widget_driver.workspace)
    editor.set_burst([1, 2], 2)
    return widget_driver.show_widget(editor)


def type_text(text):
    QTest.keyClicks(QApplication.focusWidget(), text)


def test_suggested_count_is_stored_only_when_accepted(project, editor, widget_driver):
    finished_signals = []
    editor.editing_finished.connect(lambda: finished_signals.append(True))
    assert editor.form.count_input.placeholderText() == "2?"
    editor.focus_count()
    widget_driver.press_keys("Tab, Shift+Tab, 7, Escape")
    assert not project.history.undo_stack
    widget_driver.press_keys("Tab, F")
    assert describe_observations(project, [1]) == ["okapi, female"]
    assert count_events(project, is_reviewed=True) == {"okapi": (1, 1, 1)}
    editor.focus_count()
    widget_driver.press_keys("Return")
    assert count_events(project, is_reviewed=True) == {"okapi": (1, 1, 2)}
    widget_driver.press_keys("Ctrl+A, Backspace, Return")
    assert describe_observations(project, [1]) == ["okapi, female"]
    assert len(finished_signals) == 3


def test_keyboard_records_two_females_and_a_male(project, editor, widget_driver):
    editor.focus_count()
    widget_driver.press_keys("2, Tab, F, Tab, A, Ctrl+N, 1, Tab, M")
    assert describe_observations(project, [1]) == ["okapi, 2, female, adult", "okapi, 1, male"]
    assert count_events(project) == {"okapi": (1, 1, 3)}
    assert editor.status_label.text().startswith("Group size 3")
    widget_driver.select_combo_item(editor.form.species_chooser, "Unidentified animal")
    assert describe_observations(project, [1])[1] == "Unidentified animal, 1, male"
    widget_driver.select_combo_item(editor.observation_combo, "1 of 2")
    QTest.mouseClick(editor.delete_button, LEFT_BUTTON)
    assert describe_observations(project, [1]) == ["Unidentified animal, 1, male"]
    widget_driver.workspace.apply_edit(lambda _: project.history.undo())
    assert editor.observation_combo.count() == 2


def test_pending_text_stays_with_its_burst(project, editor, widget_driver):
    notes_input = editor.form.inputs["notes"]
    QTest.mouseClick(notes_input, LEFT_BUTTON)
    type_text("limps")
    widget_driver.workspace.reload_data()
    type_text(" badly")
    editor.set_burst([3], 3)
    widget_driver.wait_until_idle()
    assert notes_input.text() == ""
    assert not editor.form.count_input.isEnabled()
    QTest.mouseClick(editor.flag_buttons[Flag.STAR], LEFT_BUTTON)
    assert count_events(project) == {"okapi": (1, 0, 2)}
    widget_driver.select_combo_item(editor.form.species_chooser, "okapi")
    assert describe_observations(project, [3]) == ["okapi, starred"]
    editor.set_burst([1, 2], 1)
    assert notes_input.text() == "limps badly"


def test_count_joins_a_label_that_is_still_queued(project, editor, widget_driver):
    widget_driver.workspace.queue_edit(1, answer_burst, 1, "bongo", "not okapi")
    editor.focus_count()
    widget_driver.press_keys("4, Return")
    assert describe_observations(project, [1]) == ["bongo, 4", "not okapi"]


def test_project_fields_are_validated(project, editor, widget_driver):
    for field in (
        FieldDefinition("Distance", FieldType.NUMBER),
        FieldDefinition("Collar", FieldType.CHOICE, ("red", "blue")),
    ):
        widget_driver.workspace.apply_edit(save_field, field)
    widget_driver.wait_until_idle()
    editor.form.inputs["notes"].setFocus()
    widget_driver.press_keys("Tab, X, Return")
    assert "“x” is not a number" in editor.error_label.text()
    assert describe_observations(project, [1]) == []
    widget_driver.press_keys("Ctrl+A")
    type_text("2,50")
    widget_driver.press_keys("Tab, R")
    collar_input = editor.form.field_inputs["Collar"]
    arguments = QPoint(), QPoint(0, -120), Qt.MouseButton.NoButton, NO_MODIFIER
    QApplication.sendEvent(
        collar_input,
        QWheelEvent(QPointF(), QPointF(), *arguments, Qt.ScrollPhase.NoScrollPhase, False),
    )
    editor.set_burst(())
    editor.set_burst([1, 2])
    assert (editor.form.field_inputs["Distance"].text(), collar_input.currentText()) == (
        "2.5",
        "red",
    )


def test_reviewer_name_signs_later_observations(editor, widget_driver, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    widget_driver.select_menu_item("Fields and reviewer", "Reviewer")
    widget_driver.type_texts([QApplication.activeModalWidget().name_edit], "<b>Amani")
    widget_driver.press_keys("Return")
    editor.focus_count()
    widget_driver.press_keys("3, Return")
    assert editor.status_label.text().startswith("Group size 3 · <b>Amani, 20")


def test_review_page_passes_keys_to_the_editor(project, survey_builder, driver):
    first_burst, second_burst = (add_burst(survey_builder, PAIR) for _ in range(2))
    driver.show_project(project, "Review")
    driver.press_keys("C, 2, Tab, F, Ctrl+N, 1, Tab, M, Tab, Tab, Tab, Tab, C, 1, Return")
    observations = list_burst_observations(project, first_burst)
    assert [(item.details.count, item.details.notes) for item in observations] == [
        (2, ""),
        (1, "c1"),
    ]
    driver.press_keys("Right, C, Return")
    assert describe_observations(project, second_burst) == ["okapi, 2"]
    driver.press_keys("Ctrl+Z")
    assert describe_observations(project, second_burst) == []
