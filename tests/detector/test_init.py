import subprocess
import sys

import detector
from tests.support.helpers import PROJECT_ROOT


def list_loaded_modules(code):
    command = [sys.executable, "-c", f"import sys\n{code}\nprint(*sys.modules)"]
    return subprocess.check_output(command, cwd=PROJECT_ROOT, text=True).split()


def test_public_names_are_importable():
    assert all(getattr(detector, name) is not None for name in detector.__all__)


def test_root_config_errors_and_utils_do_not_load_torch():
    modules = list_loaded_modules(
        "import detector.config.inference, detector.config.model, detector.config.training\n"
        "import detector.errors, detector.utils.atomic_io, detector.utils.process\n"
        "import detector.utils.progress\n"
        "lazy from detector import Predictor"
    )

    assert "torch" not in modules


def test_training_and_inference_do_not_load_application_dependencies_or_openvino():
    modules = list_loaded_modules(
        "from detector import compute_grad_cam, fine_tune, train_base_model"
    )

    assert "torch" in modules
    assert {"app", "PySide6", "sqlalchemy", "pycocotools", "exifread", "openvino"}.isdisjoint(
        modules
    )
