import pytest

from app.errors import UserError
from app.workflows.annotation import species
from app.workflows.annotation.decisions import confirm_boxes
from tests.support.factories.examples import list_results
from tests.support.factories.surveys import FakeDetection


def list_box_states(project):
    (result,) = list_results(project)
    return [(box.label, box.is_reviewed) for box in result.boxes]


def test_species_edits_relabel_predictions_and_are_undoable(project, survey_builder):
    survey_builder.add_image(
        FakeDetection(species="okapi"), FakeDetection((150, 0, 90, 90), species="bongo")
    )
    confirm_boxes(project, list_results(project)[0].boxes[:1])
    species.rename_species(project, 1, "forest giraffe", "Okapia johnstoni")
    species.merge_species(project, 2, 1)
    assert list_box_states(project) == [("forest giraffe", True), ("forest giraffe", False)]
    species.delete_species(project, 1)
    assert list_box_states(project) == [("animal", True), ("animal", False)]
    for _ in range(3):
        project.history.undo()
    assert list_box_states(project) == [("okapi", True), ("bongo", False)]


def test_rename_species_refuses_existing_name(project, survey_builder):
    with pytest.raises(UserError, match="merge the two"):
        species.rename_species(project, 1, " Bongo", "")


def test_add_species_ignores_case_and_spacing_and_refuses_categories(project):
    species_id = species.add_species(project, "Snow leopard")
    assert species.add_species(project, "snow  Leopard ") == species_id
    with pytest.raises(UserError, match="already finds"):
        species.add_species(project, "Animal")
    assert [count.name for count in species.list_species_counts(project)] == ["Snow leopard"]
