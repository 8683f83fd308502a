"""The standard terms for sex and life stage. Observations keep the text that the user wrote."""

from app.domain.text import make_name_key

# Camtrap DP allows only these terms.
STANDARD_TERMS = {"sex": ("female", "male"), "life_stage": ("adult", "subadult", "juvenile")}
# These say nothing about which animal was seen.
UNKNOWN_KEYS = frozenset(
    ("", "?", "u", "unk", "unknown", "undetermined", "unidentified", "unsure", "mixed", "both")
)
_SYNONYMS = {
    "sex": {"f": "female", "females": "female", "m": "male", "males": "male"},
    "life_stage": dict.fromkeys(("a", "ad", "adults"), "adult")
    | dict.fromkeys(("sub-adult", "sub adult", "sub_adult", "subadults"), "subadult")
    | dict.fromkeys(("j", "juv", "juveniles", "young"), "juvenile"),
}


def make_value_key(attribute: str, text: str) -> str:
    """Return the comparison key of `text` as a value of `attribute`: its standard term, if any."""
    key = make_name_key(text)
    return _SYNONYMS.get(attribute, {}).get(key.removesuffix("."), key)
