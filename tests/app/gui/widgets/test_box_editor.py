import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PySide6.QtCore import QPointF, Qt
from PySide6.QtGui import QColor, QImage
from PySide6.QtTest import QTest

from app.domain.records import Box
from app.gui.widgets.box_editor import MOVE_HANDLE, RESIZE_HANDLES, BoxEditor, drag_box
from app.gui.widgets.image_view import MARGIN, BoxOverlay
from tests.support.gui_driver import LEFT_BUTTON

OVERLAYS = {
    0: BoxOverlay(Box(20, 20, 300, 200), "outer", QColor("red")),
    1: BoxOverlay(Box(100, 100, 50, 50), "inner", QColor("blue")),
}


@pytest.fixture
def editor(qtbot):
    """An editor at a scale of 1 that shows `OVERLAYS`, with the inner box selected."""
    editor = BoxEditor()
    qtbot.addWidget(editor)
    editor.resize(400 + 2 * MARGIN, 300 + 2 * MARGIN)
    editor.show()
    editor.show_image(QImage(400, 300, QImage.Format.Format_RGB32), (400, 300))
    editor.show_overlays(OVERLAYS, selected_key=1)
    return editor


@settings(derandomize=True, deadline=None, database=None)
@given(
    st.sampled_from([MOVE_HANDLE, *RESIZE_HANDLES]), st.integers(-500, 500), st.integers(-500, 500)
)
def test_drag_box_stays_inside_image(handle, dx, dy):
    box = drag_box(Box(40, 30, 50, 20), handle, dx, dy, (200, 100))
    assert box == box.clip_to_size(200, 100)
    assert handle != MOVE_HANDLE or (box.width, box.height) == (50, 20)


@pytest.mark.parametrize(
    ("point", "expected_key"),
    [((120, 120), 1), ((154, 120), 1), ((160, 120), 0), ((350, 250), None)],
)
def test_select_box_at_prefers_smallest_box_within_tolerance(editor, point, expected_key):
    assert editor.select_box_at(QPointF(editor.mapFromScene(*point))) == expected_key


@pytest.mark.parametrize(
    ("interrupt_drag", "expected_edits"),
    [
        (lambda editor: editor.show_overlays(OVERLAYS), [(1, Box(130, 110, 50, 50))]),
        (lambda editor: editor.show_overlays({0: OVERLAYS[0]}), []),
        (lambda editor: QTest.keyClick(editor, Qt.Key.Key_Escape), []),
    ],
    ids=["box_unchanged", "box_removed", "escape"],
)
def test_drag_continues_only_while_its_box_is_unchanged(editor, interrupt_drag, expected_edits):
    edits = []
    editor.box_edited.connect(lambda key, box: edits.append((key, box)))
    QTest.mousePress(editor.viewport(), LEFT_BUTTON, pos=editor.mapFromScene(120, 120))
    QTest.mouseMove(editor.viewport(), editor.mapFromScene(140, 125))
    interrupt_drag(editor)
    QTest.mouseRelease(editor.viewport(), LEFT_BUTTON, pos=editor.mapFromScene(150, 130))
    assert edits == expected_edits


@pytest.mark.parametrize(
    ("point", "expected_shape"),
    [
        ((200, 200), Qt.CursorShape.CrossCursor),
        ((125, 125), Qt.CursorShape.SizeAllCursor),
        ((100, 125), Qt.CursorShape.SizeHorCursor),
        ((125, 150), Qt.CursorShape.SizeVerCursor),
        ((100, 100), Qt.CursorShape.SizeFDiagCursor),
        ((150, 100), Qt.CursorShape.SizeBDiagCursor),
    ],
)
def test_cursor_shape_matches_handle_under_pointer(editor, point, expected_shape):
    QTest.mouseMove(editor.viewport(), editor.mapFromScene(*point))
    assert editor.viewport().cursor().shape() == expected_shape


def test_arrow_keys_do_not_scroll_zoomed_image(editor):
    editor.set_zoom(4)
    origin = editor.mapFromScene(0, 0)
    QTest.keyClick(editor, Qt.Key.Key_Down)
    assert editor.mapFromScene(0, 0) == origin
