"""Managing a project's species. Every change is committed immediately and can be undone."""

from app.catalogue.queries import species as species_queries
from app.domain.records import BLANK
from app.domain.text import make_name_key
from app.errors import UserError
from app.workflows.project.lifecycle import Project, wrap_edit, wrap_query
from detector.config.model import CATEGORIES

list_species_counts = wrap_query(species_queries.list_species_counts)
merge_species = wrap_edit("Merge two species", species_queries.merge_species)
delete_species = wrap_edit("Delete a species", species_queries.delete_species)


def get_scientific_names(project: Project) -> dict[str, str]:
    """Map every species and category name to its scientific name, or to an empty string."""
    return {
        species.name: species.scientific_name for species in list_species_counts(project)
    } | dict.fromkeys(CATEGORIES, "")


def add_species(project: Project, name: str, scientific_name: str = "") -> int:
    validate_species_name(name)
    with project.history.record_edit("Add a species") as session:
        return species_queries.get_or_create_species_id(session, name, scientific_name)


def rename_species(project: Project, species_id: int, name: str, scientific_name: str) -> None:
    validate_species_name(name)
    with project.history.record_edit("Rename a species") as session:
        species_queries.rename_species(session, species_id, name, scientific_name)


def validate_species_name(name: str) -> None:
    key = make_name_key(name)
    if not key:
        raise UserError("The species name is empty. Type the name of the species first.")
    if key in (*CATEGORIES, BLANK):
        raise UserError(f"RareCam already finds “{key}”. Give the species' own name.")
