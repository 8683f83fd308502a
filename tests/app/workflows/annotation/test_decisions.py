import pytest

from app.domain.filters import ResultFilter
from app.domain.outcomes import NegativeLabelSummary
from app.domain.records import Box, NegativeLabels, Status
from app.errors import UserError
from app.workflows.annotation import decisions
from app.workflows.annotation.boxes import (
    add_box,
    delete_boxes,
    list_example_images,
    list_manual_boxes,
    remove_example_image,
    update_box,
)
from app.workflows.annotation.decisions import add_negative_labels, remove_negative_labels
from app.workflows.annotation.examples import add_example_images
from app.workflows.annotation.label_import import import_labels
from app.workflows.annotation.species import add_species
from app.workflows.export.results import export_results
from tests.support.factories.examples import list_results
from tests.support.factories.projects import read_annotation_rows
from tests.support.factories.surveys import FakeDetection
from tests.support.helpers import (
    build_coco_document,
    read_csv,
    snapshot_directory,
    write_json,
    write_random_image,
)
lazy from app.workflows.scanning.scan import scan_directories
lazy from app.workflows.training.train import train_model


@pytest.fixture
def image_path(project, tmp_path):
    """An image outside `project`, which has the species okapi."""
    add_species(project, "okapi")
    return write_random_image(tmp_path / "a.jpg")


def list_negative_labels(project):
    return [example.negative_labels for example in list_example_images(project)]


def list_box_states(project):
    """Return `(label, is_reviewed)` for every box, grouped by image."""
    return [
        [(box.label, box.is_reviewed) for box in result.boxes] for result in list_results(project)
    ]


def get_boxes(project, index=0):
    return list_results(project)[index].boxes


def test_second_decision_on_stale_box_does_not_duplicate_it(project, survey_builder):
    survey_builder.add_image(FakeDetection(species="okapi"))
    stale_boxes = get_boxes(project)
    decisions.confirm_boxes(project, stale_boxes)
    decisions.relabel_boxes(project, stale_boxes, "bongo")
    assert list_box_states(project) == [[("bongo", True)]]


def test_mark_blank_changes_nothing_if_one_image_has_manual_box(project, survey_builder):
    survey_builder.add_image(FakeDetection())
    survey_builder.add_image(FakeDetection())
    decisions.confirm_boxes(project, get_boxes(project, 1))
    with pytest.raises(UserError, match=r"\.jpg holds a box of yours"):
        decisions.mark_blank(project, [1, 2])
    assert list_box_states(project) == [[("animal", False)], [("animal", True)]]


def test_clear_review_restores_detections_and_retains_drawn_boxes(project, survey_builder):
    image_id = survey_builder.add_image(FakeDetection(species="okapi"))
    decisions.reject_boxes(project, get_boxes(project))
    add_box(project, image_id, "bongo", Box(200, 100, 50, 50))
    decisions.clear_review(project, [image_id])
    assert list_box_states(project) == [[("bongo", True), ("okapi", False)]]
    titles = [edit.title for edit in project.history.undo_stack]
    assert titles == ["False detection", "Draw a box", "Clear review"]


def test_annotation_edits_undo_and_redo_as_single_steps(project, survey_builder):
    image_id = survey_builder.add_image(FakeDetection(species="okapi"))
    image_paths = [list_results(project)[0].path]
    detections = get_boxes(project)
    edits = [
        lambda: decisions.reject_boxes(project, detections),
        lambda: decisions.clear_rejections(project, detections),
        lambda: decisions.mark_blank(project, [image_id]),
        lambda: decisions.clear_review(project, [image_id]),
        lambda: add_negative_labels(project, image_paths, "bongo"),
        lambda: remove_negative_labels(project, image_paths, "bongo"),
        lambda: decisions.confirm_boxes(project, detections),
        lambda: decisions.relabel_boxes(project, get_boxes(project), "animal"),
        lambda: update_box(project, get_boxes(project)[0], Box(200, 100, 50, 50)),
        lambda: delete_boxes(project, get_boxes(project)),
        lambda: add_box(project, image_id, "bongo", Box(150, 10, 50, 50)),
        lambda: remove_example_image(project, image_id),
    ]
    states = [read_annotation_rows(project.directory)]
    for apply_edit in edits:
        apply_edit()
        states.append(read_annotation_rows(project.directory))
    assert len(project.history.undo_stack) == len(edits)
    for expected in reversed(states[:-1]):
        project.history.undo()
        assert read_annotation_rows(project.directory) == expected
    for expected in states[1:]:
        project.history.redo()
        assert read_annotation_rows(project.directory) == expected


def test_decisions_appear_in_csv_export(project, survey_builder, tmp_path):
    for _ in range(3):
        survey_builder.add_image(FakeDetection(species="okapi"))
    decisions.confirm_boxes(project, get_boxes(project, 0))
    decisions.reject_boxes(project, get_boxes(project, 1))
    export_results(project, tmp_path / "results.csv", "csv")
    rows = read_csv(tmp_path / "results.csv")
    assert [(row["status"], row["reviewed"], row["model"]) for row in rows] == [
        ("detected", "true", "user"),
        ("blank", "true", "user"),
        ("detected", "false", "m"),
    ]


def test_negative_labels_apply_to_results_immediately_and_are_removable(
    trained_project, source_directory, cpu_runtime
):
    scan_directories(trained_project, [source_directory], cpu_runtime)
    before = list_results(trained_project)
    add_negative_labels(trained_project, [source_directory / "elephant0.jpg"], None)
    paths = [source_directory / "zebra0.jpg", source_directory / "elephant1.jpg"]
    add_negative_labels(trained_project, paths, "Zebra")
    output_path = source_directory.parent / "results.csv"
    export_results(trained_project, output_path, "csv", ResultFilter(threshold=0.01))
    first_rows = {
        row["file"]: (row["status"], row["label"], row["reviewed"])
        for row in reversed(read_csv(output_path))
    }
    assert first_rows == {
        "elephant0.jpg": ("blank", "", "true"),
        "elephant1.jpg": ("detected", "elephant", "false"),
        "zebra0.jpg": ("detected", "animal", "false"),
        "zebra1.jpg": ("detected", "zebra", "false"),
    }
    assert len(list_results(trained_project, ResultFilter(label="zebra"))) == 1
    assert len(list_results(trained_project, ResultFilter(Status.BLANK))) == 1
    remove_negative_labels(trained_project, [source_directory / "elephant0.jpg"], None)
    remove_negative_labels(trained_project, list(source_directory.iterdir()), "zebra")
    assert list_results(trained_project) == before


def test_negative_labels_survive_training_and_scanning(
    trained_project, source_directory, cpu_runtime
):
    add_negative_labels(trained_project, [source_directory / "zebra0.jpg"], None)
    train_model(trained_project, cpu_runtime)
    scan_directories(trained_project, [source_directory], cpu_runtime)
    blanks = list_results(trained_project, ResultFilter(Status.BLANK))
    assert [result.relative_path for result in blanks] == ["zebra0.jpg"]


def test_negative_label_summaries_count_distinct_images(project, image_path):
    paths = [image_path, image_path]
    assert add_negative_labels(project, paths, "okapi") == NegativeLabelSummary(1, "okapi")
    assert remove_negative_labels(project, paths, None) == NegativeLabelSummary(0, None, True)
    assert remove_negative_labels(project, paths, "okapi") == NegativeLabelSummary(1, "okapi", True)


def test_add_negative_labels_rolls_back_on_conflict_or_unknown_species(
    project, image_path, tmp_path
):
    (image_id,) = add_example_images(project, [image_path]).image_ids
    add_box(project, image_id, "okapi", Box(10, 10, 50, 50))
    before = snapshot_directory(project.directory)
    paths = [write_random_image(tmp_path / "b.jpg", 1), image_path]
    for species in (None, "okapi"):
        with pytest.raises(UserError, match=r"You boxed .* in a\.jpg"):
            add_negative_labels(project, paths, species)
    with pytest.raises(UserError, match="no species called “bongo”"):
        add_negative_labels(project, [image_path], "bongo")
    assert snapshot_directory(project.directory) == before


def test_labeling_box_deletes_only_conflicting_negative_labels(project, image_path):
    add_species(project, "bongo")
    for species in (None, "okapi", "bongo", "bongo"):
        add_negative_labels(project, [image_path], species)
    assert list_negative_labels(project) == [NegativeLabels(True, ("okapi", "bongo"))]
    add_box(project, 1, "bongo", Box(10, 10, 50, 50))
    assert list_negative_labels(project) == [NegativeLabels(False, ("okapi",))]
    decisions.relabel_boxes(project, list_manual_boxes(project, 1), "okapi")
    assert list_negative_labels(project) == [NegativeLabels()]


def test_negative_label_blocks_conflicting_label_import(project, image_path, tmp_path):
    add_negative_labels(project, [image_path], None)
    document = build_coco_document([("a.jpg", "okapi", (5, 5, 50, 50))])
    with pytest.raises(UserError, match="where you marked"):
        import_labels(project, write_json(tmp_path / "labels.json", document), tmp_path)
    assert list_negative_labels(project) == [NegativeLabels(is_blank=True)]


def test_negative_labels_alone_are_insufficient_for_training(project, image_path, cpu_runtime):
    add_negative_labels(project, [image_path], "okapi")
    with pytest.raises(UserError, match="has no examples to train on"):
        train_model(project, cpu_runtime)
