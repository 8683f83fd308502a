from threading import Event

from PIL import Image
from PySide6.QtWidgets import QAbstractButton

from app.domain.models import SupportBox
from app.errors import UserError
from app.gui.review import explanation_panel
from app.workflows.inference.explain import Explanation
from tests.support.factories.surveys import FakeDetection
from tests.support.gui_pages import open_frames


def test_no_button_moves_whatever_the_panel_shows(driver, project, survey_builder, monkeypatch):
    finish_event = Event()
    outcomes = [UserError("A long message. " * 20), 0.62]

    def explain_box(cache, box, *_):
        finish_event.wait(20)
        if isinstance(outcome := outcomes.pop(), UserError):
            raise outcome
        return Explanation(Image.new("L", (4, 4)), outcome, [SupportBox(box.image_id, box.box)])

    def get_button_positions():
        return [button.mapTo(frames, button.rect().center()) for button in buttons]

    monkeypatch.setattr(explanation_panel, "explain_box", explain_box)
    survey_builder.add_image(FakeDetection())
    driver.show_project(project, "Review")
    frames = open_frames(driver)
    buttons = [button for button in frames.findChildren(QAbstractButton) if button.isVisible()]
    expected = get_button_positions()
    driver.press_keys("H", wait=False)
    driver.wait_until(frames.explanation_panel.save_button.isVisible)
    assert get_button_positions() == expected
    buttons.append(frames.explanation_panel.save_button)
    expected = get_button_positions()
    finish_event.set()
    driver.wait_until_idle()
    assert "Species probability: 62%" in driver.get_visible_text()
    assert "Most support" in driver.get_visible_text()
    assert get_button_positions() == expected
    driver.press_keys("H, H")
    assert "A long message" in driver.get_visible_text()
    assert get_button_positions() == expected
