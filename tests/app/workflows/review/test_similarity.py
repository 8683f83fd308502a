from dataclasses import replace

from app.workflows.annotation.decisions import reject_boxes
from app.workflows.review.similarity import find_similar_detections, load_similarity_query
from tests.support.factories.examples import list_results
from tests.support.factories.surveys import FakeDetection


def test_find_similar_detections_includes_low_scores_and_excludes_rejections(
    project, survey_builder
):
    for cluster, score in [(1, 0.9), (0, 0.9), (1, 0.06), (1, 0.9)]:
        survey_builder.add_image(FakeDetection(score=score, cluster=cluster))
    reject_boxes(project, list_results(project)[3].boxes)
    query = load_similarity_query(project, list_results(project)[0].boxes[0])
    assert find_similar_detections(project, query).tolist() == [1, 3, 2]
    assert find_similar_detections(project, replace(query, embedder="another")).tolist() == []
