from itertools import combinations

import numpy as np
import pytest
from PySide6.QtCore import Qt
from PySide6.QtGui import QColor
from PySide6.QtWidgets import QApplication

from app.gui.common.theme import CATEGORY_COLORS, SPECIES_COLORS

# Protanopia and deuteranopia in linear RGB (Viénot, Brettel and Mollon).
DICHROMACY_MATRICES = [
    [[0.11238, 0.88762, 0], [0.11238, 0.88762, 0], [0.00401, -0.00401, 1]],
    [[0.29275, 0.70725, 0], [0.29275, 0.70725, 0], [-0.02234, 0.02234, 1]],
]


def test_theme_follows_system_color_scheme(driver):
    def measure_lightness(scheme):
        QApplication.styleHints().colorSchemeChanged.emit(scheme)
        driver.wait_until_idle()
        return driver.window.grab().toImage().pixelColor(2, 2).lightness()

    assert measure_lightness(Qt.ColorScheme.Dark) < 60
    assert measure_lightness(Qt.ColorScheme.Light) > 230


@pytest.mark.parametrize("matrix", DICHROMACY_MATRICES)
def test_label_colors_are_distinct_under_dichromacy(matrix):
    colors = [QColor(name).getRgbF()[:3] for name in (*SPECIES_COLORS, *CATEGORY_COLORS.values())]
    simulated = 255 * (np.array(colors) ** 2.2 @ np.array(matrix).T).clip(0, 1) ** (1 / 2.2)
    assert min(np.linalg.norm(first - second) for first, second in combinations(simulated, 2)) > 35
