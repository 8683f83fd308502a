"""Deferred import of torch and of the workflows that depend on it."""

import ctypes
import os
import sys
import threading
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from detector.utils.process import import_and_freeze_modules
lazy from detector import Runtime

TORCH_WORKFLOW_MODULES = (
    "app.workflows.training.train",
    "app.workflows.scanning.scan",
    "app.workflows.scanning.detection_import",
    "app.workflows.inference.explain",
    "app.workflows.inference.suggest",
    "app.workflows.models.management",
    "app.workflows.models.diagnostics",
)
# Two threads that import torch's subpackages in different orders can deadlock.
_import_lock = threading.Lock()


def load_runtime() -> Runtime:
    """Return the process-wide runtime, importing torch on the first call.

    Call this from a worker thread before using anything in `TORCH_WORKFLOW_MODULES`.
    """
    with _import_lock:
        return _create_runtime()


@cache
def _create_runtime() -> Runtime:
    _preload_torch_libraries()
    import_and_freeze_modules(*TORCH_WORKFLOW_MODULES)
    return Runtime.select_device()


def _preload_torch_libraries() -> None:
    """Load torch's shared libraries through ctypes, which releases the GIL, unlike `import`.

    On Windows, torch already loads them this way.
    """
    spec = find_spec("torch")
    if sys.platform != "win32" and spec is not None and spec.origin is not None:
        for name, scope in (("libtorch_global_deps", os.RTLD_GLOBAL), ("libtorch", os.RTLD_LOCAL)):
            for library_path in Path(spec.origin).parent.glob(f"lib/{name}.*"):
                ctypes.CDLL(None).dlopen(bytes(library_path), os.RTLD_NOW | scope)
