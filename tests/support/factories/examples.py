"""Helpers that add real example images to a project and read its results."""

from app.domain.filters import ResultFilter
from app.domain.records import Box
from app.workflows.annotation.boxes import add_box
from app.workflows.annotation.examples import add_example_images
from app.workflows.annotation.species import add_species
from app.workflows.review.browse import get_results, list_result_ids
from tests.support.helpers import list_single_animal_images


def list_results(project, result_filter=ResultFilter()):  # noqa: B008
    ids = list_result_ids(project, result_filter).tolist()
    return get_results(project, ids, result_filter.threshold)


def add_savanna_examples(project, species, image_count):
    add_species(project, species)
    for path, bbox, _ in list_single_animal_images(species)[:image_count]:
        add_box(project, add_example_images(project, [path]).image_ids[0], species, Box(*bbox))
