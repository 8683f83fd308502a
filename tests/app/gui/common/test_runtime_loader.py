from importlib.util import find_spec

from app.gui.common.runtime_loader import TORCH_WORKFLOW_MODULES


def test_torch_workflow_modules_exist():
    assert [name for name in TORCH_WORKFLOW_MODULES if find_spec(name) is None] == []
