import random
from contextlib import suppress
from dataclasses import replace
from datetime import date, datetime, timedelta

import pytest
from sqlalchemy import delete, update

from app.catalogue.index import chunks
from app.catalogue.tables.index import IndexChunk
from app.catalogue.tables.models import SpeciesPrediction
from app.domain.filters import ResultFilter, SortOrder
from app.domain.records import Box, Status
from app.errors import UserError
from app.workflows.annotation import decisions
from app.workflows.annotation.boxes import add_box, update_box
from app.workflows.annotation.species import list_species_counts, merge_species
from app.workflows.review.browse import compute_overview, list_result_ids
from detector.config.model import CATEGORIES
from tests.support.factories.answers import answer_burst
from tests.support.factories.examples import list_results
from tests.support.factories.surveys import FakeDetection

NOON = datetime(2026, 5, 1, 12)


def list_ids(project, **conditions):
    return list_result_ids(project, ResultFilter(**conditions)).tolist()


def apply_random_edit(project, rng):
    result = rng.choice(list_results(project))
    species_names = [species.name for species in list_species_counts(project)]
    label = rng.choice([*species_names, *CATEGORIES])
    boxes = result.boxes[:1]
    edits = [
        lambda: decisions.confirm_boxes(project, boxes),
        lambda: decisions.reject_boxes(project, boxes),
        lambda: decisions.relabel_boxes(project, boxes, label),
        lambda: decisions.mark_blank(project, [result.image_id]),
        lambda: decisions.clear_review(project, [result.image_id]),
        lambda: add_box(project, result.image_id, label, Box(5, 5, 90, 90)),
        lambda: [update_box(project, box, Box(150, 130, 50, 50)) for box in boxes],
        lambda: decisions.add_negative_labels(project, [result.path], rng.choice(species_names)),
        lambda: decisions.confirm_boxes(project, [replace(box, label="animal") for box in boxes]),
        lambda: answer_burst(project, result.image_id, label),
        lambda: answer_burst(project, result.image_id, rng.choice(species_names)),
        lambda: answer_burst(project, result.image_id, f"not {rng.choice(species_names)}"),
        lambda: answer_burst(project, result.image_id, "blank"),
    ]
    with suppress(UserError):
        rng.choice(edits)()


def assert_index_matches_sql_results(project):
    for threshold in (None, 0.1, 0.6):
        results = list_results(project, ResultFilter(threshold=threshold))
        counts = compute_overview(project, ResultFilter(threshold=threshold)).counts
        for label, count in counts.by_label.items():
            for is_reviewed in (True, False, None):
                result_filter = ResultFilter(label=label, is_reviewed=is_reviewed)
                expected_ids = [
                    result.location_id for result in results if result_filter.list_labels(result)
                ]
                ids = list_ids(project, label=label, threshold=threshold, is_reviewed=is_reviewed)
                assert ids == expected_ids
            assert count == len(expected_ids)
        for status, count in counts.by_status.items():
            expected_ids = [result.location_id for result in results if result.status == status]
            assert list_ids(project, status=status, threshold=threshold) == expected_ids
            assert count == len(expected_ids)
        assert list_ids(project, status=Status.BLANK, threshold=threshold, is_reviewed=True) == [
            result.location_id for result in results if result.is_confirmed_blank
        ]


@pytest.mark.parametrize("seed", range(3))
def test_index_matches_sql_results_after_edits_undo_and_rebuild(
    project, survey_builder, monkeypatch, seed
):
    monkeypatch.setattr(chunks, "IMAGES_PER_CHUNK", 4)
    rng = random.Random(seed)
    scores = [0.1, 0.3, 0.6, 0.9]
    for image_index in range(10):
        detections = [
            FakeDetection(
                (100 * index, 0, 90, 90),
                score=rng.choice(scores),
                species=rng.choice(["okapi", "bongo", None]),
                species_score=rng.choice(scores),
            )
            for index in range(rng.randrange(4))
        ]
        survey_builder.add_image(*detections, time=NOON + timedelta(hours=image_index // 2))
    initial_results = list_results(project)
    for _ in range(25):
        apply_random_edit(project, rng)
    assert_index_matches_sql_results(project)
    merge_species(project, 1, 2)
    assert_index_matches_sql_results(project)
    final_results = list_results(project)
    while project.history.undo_stack:
        project.history.undo()
    assert list_results(project) == initial_results
    assert_index_matches_sql_results(project)
    while project.history.redo_stack:
        project.history.redo()
    assert list_results(project) == final_results
    with project.catalogue.begin_write() as session:
        session.execute(delete(IndexChunk))
    assert_index_matches_sql_results(project)


def test_filter_restricts_by_station_date_range_and_min_score(project, survey_builder):
    survey_builder.add_image(FakeDetection(score=0.5), time=datetime(2026, 5, 1, 23, 59, 59))
    survey_builder.add_image(FakeDetection(score=0.7), station="river", time=datetime(2026, 5, 2))
    survey_builder.add_image(station="river")
    assert list_ids(project, station="river") == [2, 3]
    assert list_ids(project, date_range=(date(2026, 5, 1),) * 2) == [1]
    assert list_ids(project, date_range=(date(2026, 5, 2), date(2030, 1, 1))) == [2]
    assert list_ids(project, min_score=0.7) == [2]
    overview = compute_overview(project, ResultFilter())
    assert overview.date_range == (date(2026, 5, 1), date(2026, 5, 2))


def test_sort_orders_rank_by_score_uncertainty_and_time(project, survey_builder):
    survey_builder.add_image(
        FakeDetection(score=0.8, species="okapi", species_score=0.99), time=NOON
    )
    survey_builder.add_image(FakeDetection(score=0.9, species="okapi", species_score=0.52))
    survey_builder.add_image(
        FakeDetection(score=0.4, species="okapi", species_score=0.9), time=NOON - timedelta(1)
    )
    survey_builder.add_image(FakeDetection(score=0.06))
    survey_builder.add_image(FakeDetection(score=0.25))
    assert list_ids(project, order=SortOrder.SCORE) == [2, 1, 3, 4, 5]
    assert list_ids(project, order=SortOrder.SCORE, label="okapi") == [1, 2, 3]
    assert list_ids(project, order=SortOrder.UNCERTAINTY, label="okapi") == [2, 3, 1]
    assert list_ids(project, order=SortOrder.UNCERTAINTY, status=Status.BLANK) == [5, 4]
    assert list_ids(project, order=SortOrder.TIME) == [3, 1, 2, 4, 5]


def test_uncertainty_order_starts_with_a_species_accepted_below_one_half(project, survey_builder):
    for species_score in (0.6, 0.35):
        survey_builder.add_image(FakeDetection(species="okapi", species_score=species_score))
    with project.catalogue.begin_write() as session:
        session.execute(update(SpeciesPrediction).values(is_accepted=True))
        chunks.refresh_chunks(session, [1, 2])
    assert list_ids(project, order=SortOrder.UNCERTAINTY, label="okapi") == [2, 1]


def test_bursts_chain_close_timestamps_within_one_deployment(project, survey_builder):
    captures = [(100, "ridge"), (0, "ridge"), (50, "river"), (220, "ridge"), (341, "ridge")]
    for seconds, station in captures:
        survey_builder.add_image(station=station, time=NOON + timedelta(seconds=seconds))
    bursts = project.snapshot_cache.get_snapshot().bursts
    frame_ids = [bursts.get_image_ids(burst_id).tolist() for burst_id in bursts.ids[1:6]]
    assert frame_ids == [[2, 1, 4], [2, 1, 4], [3], [2, 1, 4], [5]]


def test_interrupted_index_rebuild_resumes_on_next_read(project, survey_builder, monkeypatch):
    monkeypatch.setattr(chunks, "IMAGES_PER_CHUNK", 4)
    for _ in range(10):
        survey_builder.add_image(FakeDetection(species="okapi"))
    expected_results = list_results(project)
    with project.catalogue.begin_write() as session:
        session.execute(delete(IndexChunk))
    refresh_chunks = chunks.refresh_chunks

    def interrupt_second_chunk(session, image_ids):
        refresh_chunks(session, image_ids)
        if image_ids == [4]:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(chunks, "refresh_chunks", interrupt_second_chunk)
        with pytest.raises(KeyboardInterrupt):
            project.snapshot_cache.build_missing_chunks()
    assert project.run_query(chunks.find_missing_chunks) == [1, 2]
    assert list_results(project) == expected_results
    assert_index_matches_sql_results(project)
