from datetime import datetime, timedelta

import pytest

from tests.support.factories.surveys import FakeDetection
from tests.support.gui_pages import open_frames

NOON = datetime(2026, 5, 1, 12)
SECOND_BBOX = (180, 20, 100, 100)


@pytest.fixture
def page(driver, project, survey_builder):
    """The Review page with a burst of three images at `ridge`, then two images at `river`."""
    survey_builder.add_image(
        FakeDetection(species="okapi"),
        FakeDetection(SECOND_BBOX, score=0.6, species="bongo"),
        time=NOON,
    )
    survey_builder.add_image(time=NOON + timedelta(seconds=1))
    survey_builder.add_image(
        FakeDetection(score=0.4, species="okapi"), time=NOON + timedelta(seconds=2)
    )
    survey_builder.add_image(
        FakeDetection(),
        FakeDetection(SECOND_BBOX, category="person"),
        station="river",
        time=NOON + timedelta(days=1),
    )
    survey_builder.add_image(FakeDetection(score=0.2), station="river")
    return driver.show_project(project, "Review")


@pytest.fixture
def frames(driver, page):
    """The frames of the first burst of `page`, with no filter."""
    return open_frames(driver)
