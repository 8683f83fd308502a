import pytest

from app.gui.workspace import Workspace
from app.workflows.annotation.species import add_species


@pytest.fixture
def workspace(driver, project):
    for name in ("okapi", "bongo"):
        add_species(project, name)
    return Workspace(project, driver.window)


def test_set_active_species_does_not_emit_data_changed(workspace, qtbot):
    assert workspace.active_species.name == "okapi"
    with (
        qtbot.assertNotEmitted(workspace.data_changed),
        qtbot.waitSignal(workspace.active_species_changed),
    ):
        workspace.set_active_species(workspace.species[1].id)
    assert workspace.active_species.name == "bongo"


def test_apply_edit_reloads_data_even_if_edit_raises(workspace, qtbot):
    with qtbot.waitSignal(workspace.data_changed), pytest.raises(KeyError):
        workspace.apply_edit(lambda _: {}["okapi"])
