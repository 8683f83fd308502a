import pytest

from app.domain.review.fields import FieldDefinition, FieldType
from app.errors import UserError

NUMBER_FIELD = FieldDefinition("Distance", FieldType.NUMBER)


def test_number_has_one_stored_form():
    texts = ("100", "2,50", "\u22123", "-0", "1e+05", ".5", "0,125", " ")
    expected = ["100", "2.5", "-3", "0", "100000", "0.5", "0.125", ""]
    assert list(map(NUMBER_FIELD.parse_value, texts)) == expected


@pytest.mark.parametrize("text", ["1,200", "nan", "inf", "3 m", "1_0", "1e999"])
def test_ambiguous_or_invalid_number_is_refused(text):
    with pytest.raises(UserError, match="is not a number"):
        NUMBER_FIELD.parse_value(text)
