import numpy as np
import pytest

from app.catalogue.index import chunks
from app.catalogue.index.hashing import compute_hashes
from app.domain.records import Box
from app.workflows.annotation.boxes import add_box
from tests.support.factories.surveys import EMBEDDER, FakeDetection, make_embedding


@pytest.fixture
def session(project, survey_builder):
    """Detections 1 (okapi) and 2 (person) are in image 1; 3 (bongo) and 4 are in image 2."""
    survey_builder.add_image(FakeDetection(species="okapi"), FakeDetection(category="person"))
    survey_builder.add_image(FakeDetection(species="bongo"), FakeDetection((160, 120, 80, 60)))
    add_box(project, 2, "okapi", Box(200, 0, 50, 50))
    with project.catalogue.begin_write() as session:
        yield session


def test_find_stale_detections_selects_animals_without_current_prediction(session, survey_builder):
    okapi_output_id = survey_builder.output_ids["okapi"]
    assert chunks.find_stale_detections(session, 0, [okapi_output_id]).tolist() == [3, 4]
    assert chunks.find_stale_detections(session, 0, []).tolist() == [1, 3]
    assert chunks.find_stale_detections(session, 0, [], image_ids=[2]).tolist() == [3]


def test_update_species_predictions_replaces_or_clears_only_stale_rows(session):
    old_versions = chunks.get_chunk_versions(session)
    image_count = chunks.update_species_predictions(
        session,
        0,
        stale_ids=np.array([3, 4], np.int32),
        detection_ids=[4],
        output_ids=np.array([7]),
        scores=np.array([0.75]),
        accepted_mask=np.array([True]),
    )
    (boxes,) = chunks.load_chunk(session, 0, "boxes")
    assert image_count == 1
    assert boxes["detection_id"].tolist() == [1, 2, 0, 3, 4]  # 0 is the manual box
    assert boxes["output_id"].tolist() == [1, 0, 0, 0, 7]
    assert boxes["species_score"].tolist() == pytest.approx([0.8, 0, 1, 0, 0.75])
    assert boxes["is_accepted"].tolist() == [True, False, False, False, True]
    assert chunks.get_chunk_versions(session) != old_versions


def test_crop_rows_align_with_box_rows(session):
    boxes, crops = chunks.load_chunk(session, 0, "boxes", "crops")
    embedder_codes = boxes["has_embedding"] * chunks.compute_embedder_code(EMBEDDER)
    assert crops["embedder_code"].tolist() == embedder_codes.tolist()
    assert crops["bbox"][-1].tolist() == [0.5, 0.5, 0.25, 0.25]
    expected_hashes = compute_hashes(make_embedding(0, 99 * 2 + 1)[None])
    assert crops["binary_hash"][-1:].tolist() == expected_hashes.tolist()
