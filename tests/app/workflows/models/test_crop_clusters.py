from datetime import datetime, timedelta

import numpy as np
import pytest

from app.workflows.annotation.decisions import reject_boxes
from app.workflows.models.crop_clusters import (
    compute_crop_clusters,
    load_crop_clusters,
    update_crop_clusters,
)
from detector.utils.progress import ignore_progress
from tests.support.factories.examples import list_results
from tests.support.factories.surveys import FakeDetection


@pytest.fixture
def add_bursts(survey_builder):
    def add_burst_per_cluster(clusters, *other_detections):
        for cluster in clusters:
            time = datetime(2026, 5, 1) + timedelta(hours=survey_builder.image_count)
            survey_builder.add_image(FakeDetection(cluster=cluster), *other_detections, time=time)

    return add_burst_per_cluster


def test_cache_survives_reviews_but_not_new_bursts_or_damage(project, add_bursts):
    add_bursts([0, 1] * 3)
    assert load_crop_clusters(project) is None
    expected = compute_crop_clusters(project)
    reject_boxes(project, list_results(project)[0].boxes)
    np.testing.assert_equal(vars(load_crop_clusters(project)), vars(expected))
    cache_path = project.cache_directory / "crop-clusters"
    data = cache_path.read_bytes()
    cache_path.write_bytes(data[:-3])
    assert load_crop_clusters(project) is None
    cache_path.write_bytes(data)
    update_crop_clusters(project, lambda *_: pytest.fail("the cache is up to date"))
    add_bursts([0])
    assert load_crop_clusters(project) is None
    update_crop_clusters(project, ignore_progress)
    assert len(load_crop_clusters(project).detection_ids) == 7


def test_unrelated_boxes_of_a_burst_do_not_join_its_cluster(project, add_bursts):
    add_bursts([0] * 5)
    add_bursts([0], *(FakeDetection((200, 0, 50, 50), 0.5, cluster=index) for index in (1, 2)))
    clusters = compute_crop_clusters(project)
    assert clusters.detection_ids.tolist() == [1, 2, 3, 4, 5, 6]
    assert len(set(clusters.cluster_indices)) == 1
