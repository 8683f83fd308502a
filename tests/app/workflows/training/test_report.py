import pytest

from app.workflows.annotation.boxes import list_example_images
from app.workflows.annotation.species import list_species_counts
from app.workflows.training.report import find_lookalikes
from tests.support.factories.bursts import add_lookalike_survey


@pytest.fixture(autouse=True)
def add_survey(survey_builder):
    add_lookalike_survey(survey_builder)


def test_lookalikes_are_grouped_by_appearance_with_the_most_probable_first(project):
    groups = find_lookalikes(project)
    assert [group.species for group in groups] == ["okapi", "okapi"]
    image_ids = [sorted(box.image_id for box in group.boxes) for group in groups]
    assert image_ids == [[5, 6, 7, 8], [1, 2, 3, 4]]


def test_command_names_a_group_in_one_undo_step(project, run_cli):
    assert "Group 2, unidentified animals" in run_cli("lookalikes", project.directory)
    arguments = "lookalikes", project.directory, "--group"
    assert "no group 3" in run_cli(*arguments, 3, "--species", "duiker", fails=True)
    assert "Give both" in run_cli(*arguments, 1, fails=True)
    assert "name is empty" in run_cli(*arguments, 1, "--species", " ", fails=True)
    assert "Added 4 examples of duiker" in run_cli(*arguments, 1, "--species", "duiker")
    assert [row.box_count for row in list_species_counts(project) if row.name == "duiker"] == [4]
    assert len(find_lookalikes(project)) == 1
    run_cli("undo", project.directory)
    assert len(list_species_counts(project)) == 2
    assert not list_example_images(project)
