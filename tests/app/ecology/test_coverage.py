import pytest

from app.ecology.coverage import MissingReason, find_gaps

FAILED, VIDEO, UNLISTED = MissingReason.FAILED, MissingReason.VIDEO, MissingReason.UNLISTED


@pytest.mark.parametrize(
    ("files", "expected_gaps"),
    [
        ([1, FAILED, 2], []),
        ([*range(1, 300), *[FAILED] * 19], []),
        ([*range(1, 300), FAILED, 300, *[FAILED] * 20], [(300, 0)]),
        ([FAILED, 1, FAILED, FAILED, 2], [(0, 1), (1, 2)]),
        ([1, VIDEO, 2, VIDEO, 3, VIDEO], []),
        ([1, VIDEO, VIDEO, VIDEO, 2], [(1, 2)]),
        ([*range(1, 300), UNLISTED], [(299, 0)]),
        ([VIDEO], [(0, 0)]),
    ],
)
def test_find_gaps_tolerates_only_rare_missing_files(files, expected_gaps):
    assert find_gaps(files)[0] == expected_gaps
