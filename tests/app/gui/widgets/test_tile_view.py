from PySide6.QtCore import Qt

from app.gui.widgets.thumbnails import ThumbnailLoader
from app.gui.widgets.tile_view import Tile, TileListModel, TileView


def test_displayed_selection_omits_tiles_that_were_never_on_screen(qtbot, project):
    model = TileListModel(lambda keys: keys, lambda key: Tile(str(key)))
    view = TileView(model, ThumbnailLoader(project, model), grid_size=100, multi_select=True)
    qtbot.addWidget(view)
    view.resize(260, 110)
    model.set_keys(range(50))
    with qtbot.waitExposed(view):
        view.show()
    qtbot.keyClick(view, Qt.Key.Key_A, Qt.KeyboardModifier.ControlModifier)
    assert view.get_displayed_selection() == ([0, 1], 48)
    view.scrollToBottom()
    items, skipped_count = view.get_displayed_selection()
    assert items[:2] + items[-2:] == [0, 1, 48, 49]
    assert skipped_count >= 44
