import numpy as np
import pytest
from PIL import Image

from app.media.rendering import overlay_heatmap


@pytest.mark.parametrize(("hot_x", "expected_side"), [(0, "right"), (320, "left")])
def test_legend_is_drawn_away_from_the_heat(hot_x, expected_side):
    heatmap = Image.new("L", (640, 480))
    heatmap.paste(255, (hot_x, 0, hot_x + 320, 240))
    overlay = np.asarray(overlay_heatmap(Image.new("RGB", (640, 480)), heatmap, opacity=0))
    sides = {"left": overlay[:, :320], "right": overlay[:, 320:]}
    assert [side for side, pixels in sides.items() if pixels.any()] == [expected_side]
