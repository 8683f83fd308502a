import shutil

import pytest
from sqlalchemy import delete, select

from app.catalogue.tables.detections import Detection, ImageInference
from app.catalogue.tables.models import CropEmbedding
from app.errors import Cancelled, UserError
from app.reporting.models import format_crop_embedding
from app.workflows.models import crop_embedding
from app.workflows.models.burst_boxes import BurstBoxes
from app.workflows.models.burst_groups import load_descriptors
from app.workflows.models.identification import identify_species
from app.workflows.models.loading import load_base_model
from app.workflows.models.registry import find_upgrade_offer
from detector.config.model import CROP_EMBEDDER, OREFSDET
from detector.errors import DetectorError
from detector.utils.progress import ignore_progress
from tests.support.factories.bursts import FakeCropEmbedder, add_burst


@pytest.fixture(scope="module")
def base_model():
    return load_base_model()


@pytest.fixture
def embedder(monkeypatch, crop_network):
    monkeypatch.setattr(crop_embedding, "CropEmbedder", FakeCropEmbedder())
    return crop_embedding.CropEmbedder


@pytest.fixture
def embed_crops(project, base_model, cpu_runtime, embedder):
    return lambda progress=ignore_progress, directories=None: crop_embedding.embed_pending_crops(
        project, base_model, cpu_runtime, progress, directories
    )


def get_stored_crops(project):
    """Return the stored vectors by the score of their detection."""
    query = select(Detection.score, CropEmbedding.vector).join(CropEmbedding)
    with project.catalogue.begin_read() as session:
        return dict(session.execute(query.where(CropEmbedding.embedder == CROP_EMBEDDER)).all())


def test_only_key_boxes_are_embedded_and_only_once(project, survey_builder, embed_crops, embedder):
    add_burst(survey_builder, 0, [(0, 0.7)], [(0, 0.9), (1, 0.8)], [(0, 0.6)], [])
    add_burst(survey_builder, 1, [], [])
    assert find_upgrade_offer(project).burst_count == 1
    assert embed_crops().embedded_count == 1
    assert set(get_stored_crops(project)) == {0.9, 0.8}
    assert find_upgrade_offer(project) is None
    embed_crops()
    shutil.rmtree(project.cache_directory)
    assert embed_crops().embedded_count == 0
    assert (embedder.crop_count, embedder.load_count) == (2, 1)


def test_cancelled_stage_keeps_whole_bursts_and_resumes(project, survey_builder, embed_crops):
    def cancel_after_first_burst(stage, done, total):
        if done:
            raise Cancelled

    for hour in range(3):
        add_burst(survey_builder, hour, [(0, 0.9 - hour / 100)], [(1, 0.8 - hour / 100)])
    with pytest.raises(Cancelled):
        embed_crops(cancel_after_first_burst)
    assert set(get_stored_crops(project)) == {0.9, 0.8}
    assert embed_crops().embedded_count == 2
    assert len(get_stored_crops(project)) == 6


def test_burst_that_arrives_in_two_scans_has_the_same_descriptors(
    project, survey_builder, embed_crops, base_model
):
    def get_descriptors():
        boxes = BurstBoxes.from_snapshot(project.snapshot_cache.get_snapshot())
        return load_descriptors(project, boxes, base_model)[1].tolist()

    add_burst(survey_builder, 0, [(0, 0.5), (2, 0.4)])
    embed_crops()
    add_burst(survey_builder, 0, [(0, 0.9), (1, 0.8)])
    embed_crops()
    assert len(get_stored_crops(project)) == 4
    descriptors = get_descriptors()
    with project.catalogue.begin_write() as session:
        session.execute(delete(CropEmbedding))
    embed_crops()
    assert set(get_stored_crops(project)) == {0.9, 0.8}
    assert get_descriptors() == descriptors


def test_unreadable_file_postpones_only_its_burst(project, survey_builder, embed_crops):
    _, image_id = add_burst(survey_builder, 0, [(0, 0.9)], [(1, 0.8)])
    add_burst(survey_builder, 1, [(0, 0.7)])
    path = survey_builder.directory / "ridge" / f"{image_id}.jpg"
    data = path.read_bytes()
    path.write_bytes(data[:100])
    summary = embed_crops()
    assert set(get_stored_crops(project)) == {0.7}
    assert "1 burst are named less accurately" in format_crop_embedding(summary)[0]
    path.write_bytes(data)
    assert embed_crops().failed_count == 0
    assert set(get_stored_crops(project)) == {0.9, 0.8, 0.7}


def test_other_and_disconnected_roots_are_not_read(survey_builder, embed_crops, embedder, tmp_path):
    add_burst(survey_builder, 0, [(0, 0.9)])
    assert embed_crops(directories=[tmp_path / "other"]).embedded_count == 0
    moved_directory = survey_builder.directory.rename(tmp_path / "moved")
    assert embed_crops().failed_count == embedder.load_count == 0
    moved_directory.rename(survey_builder.directory)
    assert embed_crops(directories=[survey_builder.directory / "ridge"]).embedded_count == 1


def test_drive_that_is_disconnected_during_the_stage_is_an_error(
    project, survey_builder, base_model, cpu_runtime, embedder
):
    add_burst(survey_builder, 0, [(0, 0.9)])
    embedder.load_backbone = lambda: shutil.rmtree(survey_builder.directory)
    with pytest.raises(UserError, match="Reconnect its drive"):
        identify_species(
            project, base_model, [survey_builder.directory], cpu_runtime, ignore_progress
        )


def test_failed_download_is_reported_and_does_not_fail_the_scan(
    survey_builder, embed_crops, embedder, monkeypatch
):
    def fail_download():
        raise DetectorError("Cannot download it.")

    add_burst(survey_builder, 0, [(0, 0.9)])
    embedder.load_backbone = fail_download
    monkeypatch.setattr(crop_embedding, "find_local_weights", lambda weights: None)
    (sentence,) = format_crop_embedding(embed_crops())
    assert sentence.endswith("Cannot download it.")
    del embedder.load_backbone
    assert embed_crops().embedded_count == 1


def test_crop_embeddings_are_deleted_with_their_detections(project, survey_builder, embed_crops):
    add_burst(survey_builder, 0, [(0, 0.9)])
    embed_crops()
    with project.catalogue.begin_write() as session:
        session.execute(delete(ImageInference))
        assert session.scalar(select(CropEmbedding.id)) is None


def test_estimate_follows_the_detector_and_the_earlier_scans(
    project, survey_builder, base_model, monkeypatch, crop_network
):
    assert crop_embedding.estimate_embedding_overhead(project, load_base_model(OREFSDET)) == 0
    default_overhead = crop_embedding.estimate_embedding_overhead(project, base_model)
    add_burst(survey_builder, 0, [(0, 0.9)], [(0, 0.8)])
    monkeypatch.setattr(crop_embedding, "MIN_ESTIMATE_IMAGES", 2)
    overhead = crop_embedding.estimate_embedding_overhead(project, base_model)
    assert 0 < default_overhead < overhead
    add_burst(survey_builder, 1, [], [])
    assert crop_embedding.estimate_embedding_overhead(project, base_model) == overhead / 2
