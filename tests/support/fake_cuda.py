"""A simulated CUDA device, for testing tensor placement on machines without a GPU.

The data stays on the CPU. The simulation rejects operations that mix devices and counts the calls
that would synchronize. It does not model speed, memory use or CUDA kernels.
"""

from weakref import WeakSet

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map

CUDA_DEVICE = torch.device("cuda")
_SYNCHRONIZING_FUNCTIONS = {
    "cpu",
    "item",
    "tolist",
    "nonzero",
    "unique",
    "__bool__",
    "__int__",
    "__float__",
    "nms",
}
_CROSS_DEVICE_FUNCTIONS = {"to", "copy_", "_has_compatible_shallow_copy_type", "__set__"}


class FakeCudaMode(TorchFunctionMode):
    """Simulates `CUDA_DEVICE` in the thread that enters this context."""

    def __init__(self):
        super().__init__()
        self.sync_count = 0
        self.unpinned_image_count = 0
        self._cuda_storages = WeakSet()
        self._pinned_storages = WeakSet()

    def is_on_cuda(self, tensor):
        return tensor.untyped_storage() in self._cuda_storages

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name = function.__name__
        kwargs = kwargs or {}
        args = (args[0], {}) if name == "__deepcopy__" else args  # its memo is too large to scan
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
        has_cuda_input = any(map(self.is_on_cuda, tensors))
        if name == "_parse_to":
            return function(*args, **kwargs)
        is_device_query = name == "__get__" and function.__self__.__name__ in ("device", "is_cpu")
        if is_device_query and has_cuda_input:
            return CUDA_DEVICE if function.__self__.__name__ == "device" else False
        if name == "pin_memory":
            self._pinned_storages.add(args[0].untyped_storage())
            return args[0]
        assert not (name == "numpy" and has_cuda_input), "numpy() was called on a CUDA tensor"
        devices = [value for value in (*args, *kwargs.values()) if isinstance(value, torch.device)]
        if name == "to" and len(tensors) == 2:
            devices = [CUDA_DEVICE if self.is_on_cuda(tensors[1]) else torch.device("cpu")]
        has_cuda_output = devices[0].type == "cuda" if devices else has_cuda_input and name != "cpu"
        if has_cuda_input:
            self._check_call(name, tensors, has_cuda_output)
        args, kwargs = tree_map(_replace_cuda_device, (args, kwargs))
        result = function(*args, **kwargs)
        if name in ("to", "cpu") and self.is_on_cuda(tensors[0]) != has_cuda_output:
            is_image_upload = result.dtype == torch.uint8 and has_cuda_output
            if is_image_upload and result.untyped_storage() not in self._pinned_storages:
                self.unpinned_image_count += 1
            result = result.clone()
        if has_cuda_output and name != "copy_":
            for leaf in tree_leaves(result):
                if isinstance(leaf, torch.Tensor):
                    self._cuda_storages.add(leaf.untyped_storage())
        return result

    def _check_call(self, name, tensors, has_cuda_output):
        """For a call with a CUDA input, count any synchronization and reject mixed devices."""
        is_indexing = name in ("__getitem__", "__setitem__")
        is_masking = is_indexing and any(tensor.dtype == torch.bool for tensor in tensors[1:])
        self.sync_count += name in _SYNCHRONIZING_FUNCTIONS or is_masking or not has_cuda_output
        if name not in _CROSS_DEVICE_FUNCTIONS:
            # CUDA accepts scalars, and indices into a CUDA tensor, from the CPU.
            allows_cpu_indices = is_indexing and self.is_on_cuda(tensors[0])
            index_dtypes = (torch.long, torch.bool) if allows_cpu_indices else ()
            cpu_tensors = [
                tensor
                for tensor in tensors
                if tensor.dim() and tensor.dtype not in index_dtypes and not self.is_on_cuda(tensor)
            ]
            assert not cpu_tensors, f"{name} was given tensors on two devices"


def _replace_cuda_device(value):
    is_cuda_device = isinstance(value, torch.device) and value.type == "cuda"
    return torch.device("cpu") if is_cuda_device else value
