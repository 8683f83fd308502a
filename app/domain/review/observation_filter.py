"""Criteria on the attributes of observations."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from app.domain.review.fields import FieldDefinition, FieldType, parse_number
from app.domain.text import make_fuzzy_key
from app.errors import UserError

# The attributes that every project has, as their names in the CSV export.
STANDARD_FIELDS = (
    FieldDefinition("count", FieldType.NUMBER),
    FieldDefinition("sex", FieldType.CHOICE),
    FieldDefinition("life_stage", FieldType.CHOICE),
    FieldDefinition("behaviour"),
    FieldDefinition("individual", FieldType.CHOICE),
    FieldDefinition("notes"),
    FieldDefinition("reviewer", FieldType.CHOICE),
    FieldDefinition("reviewed_at"),
)
_FLAG_NAMES = {"starred": "is_starred", "second_opinion": "needs_second_opinion"}
_CONDITION = re.compile(r"(.*?)(?:(>=|<=|=)(.*))?", re.DOTALL)


@dataclass(frozen=True)
class Condition:
    """A test of the standard or project-defined field `name`. With no operand, any value passes.

    `text` must equal the value of a choice field, or be part of that of a text field, in any case.
    """

    name: str
    text: str = ""
    minimum: float | None = None
    maximum: float | None = None

    def __str__(self) -> str:
        bounds = (("at least", self.minimum), ("at most", self.maximum))
        operands = [self.text] if self.text else []
        operands += [f"{word} {value:g}" for word, value in bounds if value is not None]
        if self.minimum is not None and self.minimum == self.maximum:
            operands = [f"{self.minimum:g}"]
        return f"{self.name.replace('_', ' ')} {' and '.join(operands) or 'filled in'}"


@dataclass(frozen=True)
class ObservationFilter:
    """Matches a burst if one of its observations meets every condition. It is falsy if empty."""

    is_starred: bool = False
    needs_second_opinion: bool = False
    conditions: tuple[Condition, ...] = ()

    def __bool__(self) -> bool:
        return self != ObservationFilter()

    def __str__(self) -> str:
        clauses = (
            self.is_starred and "starred",
            self.needs_second_opinion and "needs a second opinion",
            *self.conditions,
        )
        return ", ".join(str(clause) for clause in clauses if clause)


def parse_observation_filter(
    texts: Iterable[str], project_fields: Sequence[FieldDefinition]
) -> ObservationFilter:
    """Parse `texts` such as `starred`, `notes`, `sex=female` and `count>=2`."""
    fields = {make_fuzzy_key(item.name): item for item in (*STANDARD_FIELDS, *project_fields)}
    flags = {make_fuzzy_key(name): attribute for name, attribute in _FLAG_NAMES.items()}
    flag_values, conditions = {}, []
    for text in texts:
        match = _CONDITION.fullmatch(text)
        assert match is not None
        key, operator, operand = make_fuzzy_key(match[1]), match[2], (match[3] or "").strip()
        if key in flags and (not operator or operand.casefold() == "true"):
            flag_values[flags[key]] = True
        elif key in fields and (operand or not operator):
            conditions.append(_parse_condition(fields[key], operator, operand))
        else:
            raise UserError(
                f"“{text}” is not a condition. Give starred, second_opinion, or NAME=VALUE for "
                f"one of {', '.join(item.name for item in fields.values())}."
            )
    return ObservationFilter(**flag_values, conditions=tuple(conditions))


def _parse_condition(field: FieldDefinition, operator: str | None, operand: str) -> Condition:
    condition = Condition(field.name)
    if operator is None:
        return condition
    if field.value_type is FieldType.NUMBER:
        number = float(parse_number(operand, field.name))
        return replace(
            condition,
            minimum=None if operator == "<=" else number,
            maximum=None if operator == ">=" else number,
        )
    if operator != "=":
        raise UserError(f"“{field.name}” is not a number. Compare it with = instead of {operator}.")
    return replace(condition, text=field.parse_value(operand) if field.choices else operand)
