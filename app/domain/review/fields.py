"""The fields that a project defines for its observations, and the parsing of their values."""

import re
import unicodedata
from dataclasses import dataclass
from decimal import Decimal
from enum import StrEnum, auto

from app.domain.text import make_name_key
from app.errors import UserError

MAX_FIELD_NAME_LENGTH = 60
_NUMBER = re.compile(r"[+-]?(\d{1,15}([.,]\d{0,20})?|[.,]\d{1,20})(e[+-]?\d{1,2})?", re.IGNORECASE)
_AMBIGUOUS_NUMBER = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")


class FieldType(StrEnum):
    TEXT = auto()
    NUMBER = auto()
    CHOICE = auto()


@dataclass(frozen=True)
class FieldDefinition:
    name: str
    value_type: FieldType = FieldType.TEXT
    choices: tuple[str, ...] = ()  # empty unless `value_type` is `CHOICE`

    def parse_value(self, text: str) -> str:
        """Return the stored form of `text`, or raise `UserError` if the field cannot hold it."""
        text = text.strip()
        if not text or self.value_type is FieldType.TEXT:
            return text
        if self.value_type is FieldType.NUMBER:
            return format(parse_number(text, self.name), "f")
        for choice in self.choices:
            if make_name_key(choice) == make_name_key(text):
                return choice
        raise UserError(
            f"“{text}” is not a choice of “{self.name}”. Give one of {', '.join(self.choices)}, "
            "or add it to the field."
        )


def parse_number(text: str, field_name: str) -> Decimal:
    """Parse `text`, which may have a decimal comma. `field_name` is for the error message."""
    digits = unicodedata.normalize("NFKC", text).strip().replace("\N{MINUS SIGN}", "-")
    if not _NUMBER.fullmatch(digits) or _AMBIGUOUS_NUMBER.fullmatch(digits):
        raise UserError(
            f"“{text}” is not a number for “{field_name}”. Write it as 1200 or 1.2, with no unit."
        )
    # Adding 0 turns -0 into 0.
    return (Decimal(digits.replace(",", ".")) + 0).normalize()
