import pytest

from app.errors import UserError, format_error, require_parent_directory
from detector import errors as detector_errors


@pytest.mark.parametrize(
    ("error_type", "remedy"),
    [
        (detector_errors.CudaUnavailableError, "--device cpu"),
        (detector_errors.InvalidPrecisionError, "RARECAM_PRECISION"),
        (detector_errors.WeightsNotFoundError, "rarecam download --to FOLDER"),
        (detector_errors.IncompatibleWeightsError, "Update RareCam"),
        (detector_errors.UnsupportedFormatError, "Update RareCam"),
    ],
)
def test_format_error_appends_remedy_to_detector_error(error_type, remedy):
    message = format_error(error_type("The problem."))
    assert message.startswith("The problem. ")
    assert remedy in message
    assert message.endswith(".")


def test_format_error_keeps_other_detector_errors_unchanged():
    assert format_error(detector_errors.ModelFileError("The problem.")) == "The problem."


def test_require_parent_directory_names_missing_directory(tmp_path):
    require_parent_directory(tmp_path / "results.csv")
    with pytest.raises(UserError) as raised:
        require_parent_directory(tmp_path / "missing" / "results.csv")
    assert f"{tmp_path / 'missing'} does not exist" in str(raised.value)
