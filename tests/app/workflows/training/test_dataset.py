from app.workflows.annotation.decisions import confirm_boxes, reject_boxes
from app.workflows.training import dataset
from tests.support.factories.examples import list_results
from tests.support.factories.surveys import EMBEDDER, FakeDetection


def test_build_training_set_samples_bounded_diverse_feedback(project, survey_builder, monkeypatch):
    monkeypatch.setattr(dataset, "MAX_CONFIRMED_PER_SPECIES", 3)
    for cluster in [1, 2, *[0] * 8]:
        survey_builder.add_image(FakeDetection(species="okapi", cluster=cluster))
    survey_builder.add_image(FakeDetection(cluster=7))
    survey_builder.add_image(FakeDetection(), FakeDetection((90, 90, 100, 100)))
    results = list_results(project)
    confirm_boxes(project, [result.boxes[0] for result in results[:10]])
    reject_boxes(project, [results[10].boxes[0], results[11].boxes[1]])
    training_set = dataset.build_training_set(project, EMBEDDER, 768)
    assert sorted(box.image_id for box in training_set.boxes) == [1, 2, 10]
    # The second rejected box overlaps a visible box, so it is excluded.
    assert len(training_set.feedback.rejected_embeddings) == 1
