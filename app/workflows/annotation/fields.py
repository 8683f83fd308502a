"""Defining a project's own fields for observations. Every change can be undone."""

from app.catalogue.queries.review import fields as field_queries
from app.domain.review.fields import MAX_FIELD_NAME_LENGTH, FieldDefinition, FieldType
from app.domain.text import make_name_key, normalize_name
from app.errors import UserError
from app.formats.review_headings import is_reserved_heading
from app.workflows.project.lifecycle import Project, wrap_edit, wrap_query

list_fields = wrap_query(field_queries.list_fields)
find_field = wrap_query(field_queries.find_field)
get_field = wrap_query(field_queries.get_field)
count_field_values = wrap_query(field_queries.count_field_values)
delete_field = wrap_edit("Delete a field", field_queries.delete_field)

# These separate a name from its value in a condition, and in Camtrap DP's tags.
_FORBIDDEN_CHARACTERS = "=<>|:"


def save_field(
    project: Project, definition: FieldDefinition, old_name: str | None = None
) -> FieldDefinition:
    """Add the field `definition`, or replace the field `old_name` by it. Return it as stored."""
    name = normalize_name(definition.name)
    _validate_name(name)
    choices: dict[str, str] = {}
    for choice in filter(make_name_key, definition.choices):
        choices.setdefault(make_name_key(choice), normalize_name(choice))
    if definition.value_type is FieldType.CHOICE and not choices:
        raise UserError(f"The choice field “{name}” has no choices. List at least one.")
    if definition.value_type is not FieldType.CHOICE and choices:
        raise UserError(f"“{name}” is a {definition.value_type} field. Leave out its choices.")
    definition = FieldDefinition(name, definition.value_type, tuple(choices.values()))
    with project.history.record_edit("Change a field" if old_name else "Add a field") as session:
        field_queries.save_field(session, definition, old_name)
    return definition


def _validate_name(name: str) -> None:
    if not any(map(str.isalnum, name)):
        raise UserError("The field has no name. Type one first.")
    if len(name) > MAX_FIELD_NAME_LENGTH or not set(name).isdisjoint(_FORBIDDEN_CHARACTERS):
        raise UserError(
            f"“{name[:MAX_FIELD_NAME_LENGTH]}” cannot name a field. Use up to "
            f"{MAX_FIELD_NAME_LENGTH} characters, and none of {' '.join(_FORBIDDEN_CHARACTERS)}."
        )
    if is_reserved_heading(name):
        raise UserError(f"RareCam's tables already have a column “{name}”. Choose another name.")
