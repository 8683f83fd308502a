import pytest

from app.domain.records import ObservationDetails
from app.domain.review.answers import Answer
from app.domain.review.consolidation import consolidate_answers


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([(1, 2, ""), (2, 3, ""), (3, 1, "")], [(3, "")]),
        ([(1, 3, ""), (2, 1, ""), (3, 2, ""), (4, 3, "")], [(3, "")]),
        ([(1, 2, "female"), (1, 1, "male")], [(2, "female"), (1, "male")]),
        ([(1, 2, "female"), (2, 1, "male")], [(2, "female"), (1, "male")]),
        ([(1, 2, "F"), (2, 2, "female"), (3, 2, "Unknown")], [(2, "F")]),
        ([(1, 4, ""), (2, 2, "female"), (2, 1, "male")], [(2, "female"), (1, "male"), (1, "")]),
        ([(1, None, ""), (2, 2, ""), (3, None, "")], [(2, "")]),
        ([(1, None, "female"), (2, None, "")], [(None, "female")]),
        ([(1, None, ""), (1, 2, "male"), (1, 2, "male")], [(2, "male")]),
        ([(1, 1, "male"), (1, 2, "male"), (2, 3, "male")], [(1, "male"), (2, "male")]),
    ],
)
def test_rows_of_image_count_and_sex_become_the_smallest_group(rows, expected):
    answers = consolidate_answers(
        [Answer(image_id, "okapi", details=ObservationDetails(*row)) for image_id, *row in rows]
    )
    assert [(answer.details.count, answer.details.sex) for answer in answers] == expected
    assert len({answer.image_id for answer in answers}) == 1


def test_same_animals_keep_the_details_of_every_frame():
    rows = (
        ObservationDetails(1, behaviour="walking", notes="limps", field_values=frozendict(a="1")),
        ObservationDetails(1, behaviour="feeding", notes="limps", is_starred=True),
    )
    (answer,) = consolidate_answers(
        [Answer(image_id, "okapi", details=details) for image_id, details in enumerate(rows)]
    )
    assert answer.details == ObservationDetails(
        1,
        behaviour="walking; feeding",
        notes="limps",
        is_starred=True,
        field_values=frozendict(a="1"),
    )
