import pytest

from app.media.paths import assign_unique_file_names, sanitize_file_name


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("<b>x</b>", "_b_x__b_"),
        ("../con", "_con"),
        ("CON", "_CON"),
        ("nul.txt", "_nul.txt"),
        ("..", "_"),
        ("C:\\a\nb", "C__a b"),
        ("雪" * 99, "雪" * 66),
    ],
)
def test_sanitize_file_name_returns_one_portable_component(text, expected):
    assert sanitize_file_name(text) == expected


def test_assign_unique_file_names_numbers_case_insensitive_collisions():
    assert assign_unique_file_names(["a/b", "A:B", "a?b", "c"]) == {
        "a/b": "a_b",
        "A:B": "A_B (2)",
        "a?b": "a_b (3)",
        "c": "c",
    }
