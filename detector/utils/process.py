"""Process-wide settings that limit memory use. Importing this module does not load torch."""

import ctypes
import gc
import logging
import os
import platform
import sys
from importlib import import_module

_GLIBC = (
    ctypes.CDLL(None) if sys.platform == "linux" and platform.libc_ver()[0] == "glibc" else None
)
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_ENVIRONMENT_DEFAULTS = {
    # Kernels and buffers are cached per layer, input shape and thread, and images vary in shape.
    "ONEDNN_PRIMITIVE_CACHE_CAPACITY": "384",
    "LRU_CACHE_CAPACITY": "1",
    "MKL_DISABLE_FAST_MM": "1",
    # Spinning OpenMP threads make training very slow when another program uses the CPU.
    "OMP_WAIT_POLICY": "PASSIVE",
}


def configure_torch_environment() -> None:
    """Limit torch's caches, busy-waiting and heap growth. Call this before importing torch."""
    for name, value in _ENVIRONMENT_DEFAULTS.items():
        os.environ.setdefault(name, value)
    # torchvision would import the triton compiler, which takes 80 MB and is never used.
    sys.modules.setdefault("triton", None)  # type: ignore[arg-type]
    logging.getLogger("torch.utils.flop_counter").disabled = True  # warns that triton is missing
    if _GLIBC:
        # glibc raises these thresholds dynamically, until each thread retains 64 MB of free memory.
        for parameter in (_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD):
            _GLIBC.mallopt(parameter, 16 * 2**20)


def import_and_freeze_modules(*module_names: str) -> None:
    """Import `module_names` and call `gc.freeze`, so that later collections skip their objects."""
    gc.disable()
    try:
        for name in module_names:
            import_module(name)
    finally:
        gc.freeze()
        gc.enable()


def trim_heap() -> None:
    """Return freed heap memory to the operating system.

    glibc retains it per thread, and images of varying shapes seldom reuse it.
    """
    if _GLIBC:
        _GLIBC.malloc_trim(0)
