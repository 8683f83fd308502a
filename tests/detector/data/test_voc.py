import re

import pytest

from detector.data.voc import CLASSES, read_voc
from detector.errors import DetectorError
from tests.support.factories.training_data import write_voc_dataset


def test_read_voc_returns_zero_based_boxes_and_can_drop_background_objects(tmp_path):
    (image,) = read_voc(write_voc_dataset(tmp_path), "trainval")

    foreground = image.drop_background_objects()

    assert [CLASSES[index] for index in image.classes] == ["cat", "sofa", "person"]
    assert foreground.boxes.tolist() == [[50, 60, 250, 200], [300, 20, 380, 280]]
    assert [CLASSES[index] for index in foreground.classes] == ["cat", "person"]
    assert foreground.difficult.tolist() == [False, True]
    assert foreground.truncated.tolist() == [False, False]
    assert foreground.instance_ids.tolist() == [1, 3]


def test_read_voc_error_names_the_malformed_annotation(tmp_path):
    path = write_voc_dataset(tmp_path) / "VOC2007" / "Annotations" / "1.xml"
    path.write_text("<annotation>")

    with pytest.raises(DetectorError, match=re.escape(str(path))):
        read_voc(tmp_path, "trainval")
