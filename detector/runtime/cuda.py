"""CUDA support: diagnosing an unusable GPU, and the single thread that runs networks on it.

One thread is used because cuDNN plans each layer and shape again in every thread, and threads that
launch many small kernels mostly contend for the GIL. It also limits GPU memory to one batch.
"""

import shutil
import threading
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import torch

_THREAD_NAME = "gpu"
# `functools.cache` alone would let two concurrent first calls create an executor each.
_executor_lock = threading.Lock()


def diagnose_cuda() -> str:
    """Return why CUDA is unusable, as a clause to follow "because", or "" if it is usable."""
    with warnings.catch_warnings(action="ignore"):  # torch's warning duplicates the result
        if torch.cuda.is_available():
            return _probe_cuda_device()
    # nvidia-smi is installed with the NVIDIA driver.
    if shutil.which("nvidia-smi") is None:
        return "no NVIDIA graphics card with its driver was found"
    if torch.version.cuda is None:
        return "this PyTorch was built without CUDA, and cannot use the NVIDIA card"
    return f"the NVIDIA driver shows no card, or is too old for CUDA {torch.version.cuda}"


def _probe_cuda_device() -> str:
    """Run one kernel, since torch also reports GPUs as available that it has no kernels for."""
    try:
        torch.ones(1, device="cuda").add(1).item()
    except RuntimeError as error:
        if "out of memory" in str(error):
            return "other programs have filled the graphics card's memory"
        if "no kernel image" in str(error):
            return "the graphics card is too old for this PyTorch"
        return f"the graphics card did not answer ({str(error).splitlines()[0]})"
    return ""


def run_on_gpu_thread[Result](function: Callable[[], Result], cpu_thread_count: int) -> Result:
    """Call `function` on the GPU thread in the caller's autograd mode, and return its result.

    The first call starts the thread, with `cpu_thread_count` intra-op threads.
    """
    if threading.current_thread().name.startswith(_THREAD_NAME):
        return function()
    is_inference_mode = torch.is_inference_mode_enabled()
    is_grad_enabled = torch.is_grad_enabled()

    def call_in_autograd_mode() -> Result:
        with torch.inference_mode(is_inference_mode), torch.set_grad_enabled(is_grad_enabled):
            return function()

    with _executor_lock:
        executor = _get_executor(cpu_thread_count)
    return executor.submit(call_in_autograd_mode).result()


@cache
def _get_executor(cpu_thread_count: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(
        max_workers=1,
        thread_name_prefix=_THREAD_NAME,
        initializer=_configure_gpu_thread,
        initargs=(cpu_thread_count,),
    )


def _configure_gpu_thread(cpu_thread_count: int) -> None:
    # A thread that is started from a worker would inherit the worker's thread count of 1.
    set_intra_op_threads(cpu_thread_count)
    # cuDNN attention compiles a kernel per sequence length, and crops have many lengths.
    torch.backends.cuda.enable_cudnn_sdp(False)


def set_intra_op_threads(thread_count: int) -> None:
    # Reading first runs torch's lazy per-thread initialization, which would reset the count.
    torch.get_num_threads()
    torch.set_num_threads(thread_count)
