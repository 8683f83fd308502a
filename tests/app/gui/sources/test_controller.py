from app.domain.records import Box
from app.workflows.annotation.boxes import list_example_images
from app.workflows.annotation.species import list_species_counts
from tests.support.helpers import write_random_image


def test_yolo_import_exports_as_coco_and_is_undoable(driver, project, tmp_path):
    directory = tmp_path / "set"
    for name, seed in (("a", 0), ("b", 1)):
        write_random_image(directory / f"{name}.jpg", seed)
        (directory / f"{name}.txt").write_text("0 0.5 0.5 0.25 0.5\n")
    (directory / "classes.txt").write_text("ibex\n")
    driver.show_project(project, "Find")
    driver.select_menu_item("Import", "Import boxes", directory / "a.txt", directory)
    assert driver.wait_for_job() == "Imported 2 boxes."
    assert driver.page.editor.overlays[0].box == Box(120, 60, 80, 120)
    driver.select_menu_item("Export", "Your own boxes", tmp_path / "mine")
    assert driver.wait_for_job() == f"Exported 2 boxes to {tmp_path / 'mine.json'}."
    driver.press_keys("Ctrl+Z")
    assert (list_species_counts(project), list_example_images(project)) == ([], [])
