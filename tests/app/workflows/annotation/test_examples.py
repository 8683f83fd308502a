from app.workflows.annotation.boxes import list_example_images
from app.workflows.annotation.examples import add_example_images
from tests.support.helpers import write_random_image


def test_add_example_images_reports_unreadable_file_and_continues(project, tmp_path):
    image_path = write_random_image(tmp_path / "a.jpg")
    empty_path = tmp_path / "empty.jpg"
    empty_path.touch()
    summary = add_example_images(project, [empty_path, image_path, image_path])
    assert [example.name for example in list_example_images(project)] == ["a.jpg"]
    assert ["empty.jpg" in error for error in summary.errors] == [True]
