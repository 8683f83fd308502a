"""Superseding an image's results: what is pruned, what is kept, and what stays private."""

import sqlite3
from contextlib import closing, suppress

import pytest

from app.catalogue.database import Catalogue, upgrade_schema
from app.catalogue.index.chunks import refresh_chunks
from app.catalogue.queries import detections, feedback, images, privacy, results
from app.catalogue.queries.models import register_model
from app.domain.models import ModelIdentity
from app.domain.records import Box
from app.domain.scanning import DetectionRecord, ImageDetections, ScannedImage
from app.errors import Cancelled
from app.workflows.annotation import decisions
from tests.support.factories.surveys import EMBEDDER, IMAGE_SIZE, FakeDetection, make_embedding

RESULT_TABLES = ("findings", "detections", "embeddings", "names")


def rescan_image(project, image_id, digest, person_score=0.0, retained_digests=()):
    """Store one detection by the model `digest`, which is an import if it starts with `md`."""
    record = DetectionRecord(Box(21, 21, 99, 99), "animal", 0.8, make_embedding(0, 0).tobytes())
    image = ScannedImage(*IMAGE_SIZE, None, ImageDetections([record], person_score, EMBEDDER))
    with project.catalogue.begin_write() as session:
        model_id = register_model(session, ModelIdentity(digest, digest, "ar-fsod", 0.3)).id
        if digest.startswith("md"):
            detections.register_import(session, model_id)
        sha256 = images.get_image_record(session, image_id).sha256
        _, is_new = detections.record_inference(session, sha256, model_id, image, retained_digests)
        refresh_chunks(session, [image_id])
    return is_new


def count_result_rows(path):
    with closing(sqlite3.connect(path)) as connection:
        return [
            connection.execute(f"SELECT count(*) FROM {table}").fetchone()[0]
            for table in RESULT_TABLES
        ]


def get_result(project, image_id):
    return project.run_query(results.get_results, [image_id])[0]


@pytest.fixture
def image_id(survey_builder):
    return survey_builder.add_image(FakeDetection(species="okapi"))


def test_rescans_prune_results_and_keep_privacy(project, image_id):
    for digest, person_score in (("fast", 0.06), ("accurate", 0), ("fast", 0), ("md1", 0)):
        assert rescan_image(project, image_id, digest, person_score)
        assert count_result_rows(project.catalogue.path) == [1, 1, 1, 0]
        assert get_result(project, image_id).may_hold_person


def test_import_is_kept_under_scans_until_another_import(project, image_id):
    rescan_image(project, image_id, "md1")
    assert not rescan_image(project, image_id, "fast", retained_digests=["md1"])
    assert get_result(project, image_id).model_name == "md1"
    for digest in ("fast", "accurate"):
        rescan_image(project, image_id, digest)
        assert count_result_rows(project.catalogue.path) == [2, 2, 2, 0]
    assert not rescan_image(project, image_id, "md1")
    assert get_result(project, image_id).model_name == "md1"
    rescan_image(project, image_id, "md2")
    assert count_result_rows(project.catalogue.path) == [1, 1, 1, 0]


def test_interrupted_replacement_of_imports_can_be_undone(project, survey_builder, image_id):
    other_id = survey_builder.add_image(FakeDetection())
    for key in (image_id, other_id):
        rescan_image(project, key, "md1")
    with suppress(Cancelled), project.history.record_replaced_imports():
        rescan_image(project, image_id, "fast", person_score=0.5)
        raise Cancelled
    for replay_edit, expected_name in (
        (project.history.undo, "md1"),
        (project.history.redo, "fast"),
    ):
        edit = replay_edit()
        assert (edit.image_ids, edit.affects_model) == ([image_id], True)
        result = get_result(project, image_id)
        assert (result.model_name, result.may_hold_person) == (expected_name, True)


@pytest.mark.parametrize("is_undone_first", [False, True])
def test_rescan_keeps_embedding_for_training_and_redo(project, image_id, is_undone_first):
    (box,) = get_result(project, image_id).boxes
    decisions.reject_boxes(project, [box])
    if is_undone_first:
        project.history.undo()
    for digest in ("fast", "accurate"):
        rescan_image(project, image_id, digest)
    if not is_undone_first:
        project.history.undo()
    project.history.redo()
    detection_ids = project.run_query(feedback.list_false_detection_ids)
    assert project.run_query(detections.load_embeddings, detection_ids, EMBEDDER)[0] == [
        box.detection_id
    ]
    assert count_result_rows(project.catalogue.path)[0] == 2


def test_box_that_was_pruned_while_on_screen_can_be_confirmed(project, image_id):
    (box,) = get_result(project, image_id).boxes
    rescan_image(project, image_id, "fast")
    decisions.confirm_boxes(project, [box])
    (confirmed,) = get_result(project, image_id).boxes
    assert (confirmed.label, confirmed.is_reviewed) == ("okapi", True)


def test_cleared_flag_survives_rescans_and_undo_restores_it(project, image_id):
    rescan_image(project, image_id, "fast", person_score=0.9)
    decisions.set_privacy(project, [image_id], False)
    for digest, person_score in (("md1", 0.9), ("accurate", 0)):
        rescan_image(project, image_id, digest, person_score)
        assert not get_result(project, image_id).may_hold_person
    project.history.undo()
    assert get_result(project, image_id).may_hold_person


def test_migration_counts_superseded_findings_and_prunes_them(tmp_path):
    path = tmp_path / "catalogue.sqlite"
    path.touch()
    upgrade_schema(path, "0006")
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(
            """INSERT INTO models (id, digest, name, architecture, threshold, file) VALUES
                (1, '0123456789', 'ar-fsod-base-01234567', 'ar-fsod', 0.3, NULL),
                (2, 'b', 'md_v5a.pt', 'ar-fsod', 0.2, NULL), (3, 'c', 'c', 'ar-fsod', 0.3, 'c');
            INSERT INTO species VALUES (1, 'People', 'people', ''), (2, 'okapi', 'okapi', '');
            INSERT INTO model_species VALUES (1, 3, 0, 1), (2, 3, 1, 2);
            INSERT INTO images (id, sha256, width, height)
                SELECT value, value, 9, 9 FROM json_each('[1, 2, 3, 4, 5]');
            INSERT INTO findings (id, image_id, model_id, is_current, person_score) VALUES
                (1, 1, 1, 0, 0.5), (2, 1, 3, 1, 0), (3, 2, 2, 0, 0.5), (4, 2, 3, 1, 0),
                (5, 3, 1, 0, 0), (6, 3, 3, 1, 0), (7, 4, 1, 0, 0), (8, 4, 3, 1, 0), (9, 5, 3, 1, 0);
            INSERT INTO detections (id, finding_id, x, y, width, height, kind, score)
                SELECT id, id, 1, 1, 2, 2, 'animal', 0.9 FROM findings;
            INSERT INTO embeddings (detection_id, embedder, vector)
                SELECT id, 'e', x'0000' FROM detections;
            INSERT INTO names SELECT id, iif(id = 7, 1, 2), 0.9, 1 FROM detections;
            INSERT INTO decisions (image_id, species_id, detection_id, rejected, kind, x, y, width,
                height) VALUES (3, 1, 5, 0, 'animal', 1, 1, 2, 2);"""
        )
    upgrade_schema(path)
    assert count_result_rows(path) == [7] * 4  # the unreviewed scans of images 1 and 4 are gone
    with Catalogue(path).begin_read() as session:
        flags = [privacy.is_image_private(session, image_id) for image_id in range(1, 6)]
    assert flags == [True, True, True, True, False]
