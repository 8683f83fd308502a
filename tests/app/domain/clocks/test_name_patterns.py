from datetime import datetime

import pytest

from app.domain.clocks.name_patterns import NamePattern, suggest_pattern
from app.errors import UserError

TIME = datetime(2026, 3, 2, 14, 5)


@pytest.mark.parametrize(
    ("pattern", "path"),
    [
        ("%Y%m%d_%H%M%S", "cam/PICT_20260302_140500_1.JPG"),
        ("YYYY-MM-DD hh.mm.ss", "2026-03-02 14.05.00.jpg"),
        ("%Y%m%d%H%M", "2011_202603021405.jpg"),
        ("%d%b%y*%I-%M%p", "02MAR26 (cam) 02-05pm.jpg"),
        ("%Y-%m-%d/%H%M", "cam/2026-03-02/1405.jpg"),
    ],
)
def test_pattern_finds_the_time_anywhere_in_a_path(pattern, path):
    assert NamePattern(pattern).parse_time(path) == TIME


def test_impossible_date_gives_no_time():
    assert NamePattern("%Y%m%d_%H%M").parse_time("20260230_1405.jpg") is None


@pytest.mark.parametrize("pattern", ["", "%Y%m%d", "%Y%m%d%H%M%Q", "%Y%m%d%I%M", "%Y%m%d%H%M%S%S"])
def test_incomplete_pattern_is_refused(pattern):
    with pytest.raises(UserError, match="The pattern"):
        NamePattern(pattern)


def test_only_an_unambiguous_pattern_is_suggested():
    assert suggest_pattern(["a_2026-03-02_14-05-00.jpg", "b.jpg"]) == "%Y-%m-%d_%H-%M-%S"
    assert suggest_pattern(["02-03-2026_14-05-00.jpg", "IMG_0001.JPG"]) == ""
