"""One `ImageResult` of every status, for exporter tests."""

from dataclasses import replace
from datetime import datetime

from app.domain.records import Box, ImageResult, ResultBox

BLANK_RESULT = ImageResult(
    location_id=1,
    root_path="/cards/one",
    relative_path="ridge/a.jpg",
    station="ridge",
    timestamp=None,
    sha256="ab",
    width=640,
    height=480,
    failure=None,
    model_name="m",
    detector_model_id=1,
    may_hold_person=False,
    boxes=(),
)
FAILED_RESULT = replace(
    BLANK_RESULT, relative_path="b.jpg", width=None, height=None, failure="the file is empty"
)
DETECTED_RESULT = replace(
    BLANK_RESULT,
    relative_path="c.jpg",
    timestamp=datetime(2021, 4, 11, 20, 43, 9),
    boxes=(
        ResultBox(Box(1.26, 2, 30, 40), "雪豹", 0.9, "雪豹", 0.8),
        ResultBox(Box(50, 60, 70, 80), "=1+1", 1.0, "=1+1", 1.0, decision_id=1),
    ),
)
RESULTS = [BLANK_RESULT, FAILED_RESULT, DETECTED_RESULT]
