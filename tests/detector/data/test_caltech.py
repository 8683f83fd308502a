import pytest
from PIL import Image

from detector.config.model import ANIMAL
from detector.data.caltech import RESULTS_FILENAME, read_caltech
from detector.errors import DetectorError
from tests.support.helpers import write_json


@pytest.mark.parametrize(
    ("class_id", "expected_ignored"),
    [("13", [0, 0, 10, 5]), ("15", [0, 0, 40, 20])],
    ids=["coyote", "dog"],
)
def test_load_view_uses_detector_boxes_and_has_no_background_beside_a_dog(
    tmp_path, class_id, expected_ignored
):
    Image.new("RGB", (80, 40)).save(tmp_path / "a.jpg")
    animal = {"category": class_id, "conf": 0.3, "prev_category": "1", "prev_conf": 0.9}
    detections = [
        {**animal, "bbox": [0.5, 0.5, 0.25, 0.5]},
        {"category": "2", "conf": 0.2, "bbox": [0, 0, 0.25, 0.25]},
    ]
    document = {"images": [{"file": "a.jpg", "detections": detections}]}
    write_json(tmp_path / RESULTS_FILENAME, document)

    image, targets = read_caltech(tmp_path)[0].load_view()

    assert image.shape == (3, 20, 40)
    assert targets.boxes.tolist() == [[20, 10, 30, 20]]
    assert targets.categories.tolist() == [ANIMAL]
    assert targets.ignored_boxes.tolist() == [expected_ignored]


def test_read_caltech_reports_missing_results_file(tmp_path):
    with pytest.raises(DetectorError, match=RESULTS_FILENAME):
        read_caltech(tmp_path)
