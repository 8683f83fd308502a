import pytest
from PySide6.QtCore import QPoint, QPointF
from PySide6.QtGui import QImage

from app.gui.widgets.image_view import MARGIN, MAX_ZOOM, ImageView


@pytest.fixture
def view(qtbot):
    view = ImageView()
    qtbot.addWidget(view)
    view.resize(400 + 2 * MARGIN, 300 + 2 * MARGIN)
    view.show()
    view.show_image(QImage(200, 150, QImage.Format.Format_RGB32), (800, 600))
    return view


def get_view_center(view):
    return view.map_to_image(QPointF(view.width() / 2, view.height() / 2)).toTuple()


def test_fitted_image_cannot_be_panned(view):
    view.pan_view(QPoint(50, 50))
    assert view.mapFromScene(0, 0) == QPoint(MARGIN, MARGIN)


def test_zoom_and_pan_are_clamped(view):
    view.set_zoom(1000)
    view.pan_view(QPoint(10**6, 10**6))
    assert view.zoom == MAX_ZOOM
    assert view.mapFromScene(0, 0).toTuple() == pytest.approx((MARGIN, MARGIN), abs=1)


def test_center_is_preserved_across_resize_and_image_size_change(view):
    view.set_zoom(4, QPointF(100, 100))
    x, y = get_view_center(view)
    view.resize(600, 500)
    assert get_view_center(view) == pytest.approx((x, y), abs=1)
    view.show_image(view.image, (400, 300))
    assert get_view_center(view) == pytest.approx((x / 2, y / 2), abs=1)


def test_view_leaves_drops_to_main_window(view):
    assert not view.acceptDrops()
    assert not view.viewport().acceptDrops()
