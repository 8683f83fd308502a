"""The device and precision that networks run with, and the scheduling of work on that device."""

import gc
import os
from collections.abc import Callable, Generator, Hashable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from itertools import batched

import torch
from torch import Tensor

from detector.config.inference import PRECISION_ENV_VAR, Precision, PrecisionMode
from detector.errors import CudaUnavailableError, InvalidPrecisionError
from detector.runtime.cuda import diagnose_cuda, run_on_gpu_thread, set_intra_op_threads
from detector.utils.process import trim_heap
from detector.utils.progress import CpuFallback, ProgressCallback, ignore_progress
lazy from detector.runtime.openvino_backend import has_fast_bf16, import_openvino

# Each worker holds decoded images, so this bounds memory on machines with many cores.
MAX_CORES = 12
# A crowded image takes as long as several blank ones, during which other workers must not idle.
PREFETCH_PER_WORKER = 8
# The number of items between calls to `trim_heap`.
HEAP_TRIM_INTERVAL = 16
GPU_BATCH_SIZE = 8
# A CPU processes one image at a time, but batching its zoom windows reduces Python overhead.
CPU_BATCH_SIZE = 4
# Read once, because a thread that starts while workers are running would read their count of 1.
_TORCH_THREAD_COUNT = torch.get_num_threads()


@dataclass(frozen=True)
class Runtime:
    device: torch.device
    precision: Precision = Precision.FP32
    batch_size: int = 1
    # A sentence for the user if automatic selection found no usable GPU, otherwise empty.
    cpu_fallback_reason: str = field(default="", compare=False)

    @classmethod
    def select_device(cls, device: str = "auto", precision: str | None = None) -> Runtime:
        """Resolve `device` ("auto", "cpu" or "cuda") and `precision`, a `PrecisionMode`.

        `precision` defaults to the value of `PRECISION_ENV_VAR`, and then to "auto".
        """
        precision = precision or os.environ.get(PRECISION_ENV_VAR) or PrecisionMode.AUTO
        if precision not in PrecisionMode:
            raise InvalidPrecisionError(
                f"The precision is {precision!r}, but must be {' or '.join(PrecisionMode)}."
            )
        if device == "cpu":
            return cls._select_cpu(precision)
        if not (reason := diagnose_cuda()):
            gpu_precision = Precision.FP32 if precision == PrecisionMode.FP32 else Precision.FP16
            return cls(torch.device("cuda"), gpu_precision, GPU_BATCH_SIZE)
        if device == "cuda":
            raise CudaUnavailableError(f"CUDA cannot be used, because {reason}.")
        return replace(
            cls._select_cpu(precision),
            cpu_fallback_reason=f"The CPU does the work, because {reason}.",
        )

    @classmethod
    def _select_cpu(cls, precision: str) -> Runtime:
        has_avx2 = torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
        if precision == PrecisionMode.FP32 or not has_avx2:
            return cls(torch.device("cpu"))
        try:
            import_openvino()
        except ImportError:  # OpenVINO is optional
            return cls(torch.device("cpu"))
        uses_bf16 = precision == PrecisionMode.AUTO and has_fast_bf16()
        return cls(torch.device("cpu"), Precision.INT8_BF16 if uses_bf16 else Precision.INT8)

    @property
    def is_cuda(self) -> bool:
        return self.device.type == "cuda"

    @property
    def is_compiled(self) -> bool:
        return self.precision in (Precision.INT8, Precision.INT8_BF16)

    @property
    def uses_bf16(self) -> bool:
        return self.precision is Precision.INT8_BF16

    @property
    def description(self) -> str:
        return f"GPU ({torch.cuda.get_device_name(self.device)})" if self.is_cuda else "CPU"

    @property
    def core_count(self) -> int:
        return min(_TORCH_THREAD_COUNT, MAX_CORES)

    @property
    def worker_count(self) -> int:
        # The extra worker keeps a compiled network busy while the others wait for the GIL.
        return self.core_count + self.is_compiled

    def to_fp32(self) -> Runtime:
        """Return this runtime in plain torch fp32: the reference path, which supports autograd."""
        return replace(self, precision=Precision.FP32)

    def create_autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.float16, self.precision is Precision.FP16)

    def run_on_device_thread[Result](self, function: Callable[[], Result]) -> Result:
        """Call `function` on the shared GPU thread, or on the calling thread for a CPU runtime."""
        return run_on_gpu_thread(function, _TORCH_THREAD_COUNT) if self.is_cuda else function()

    def run_network[Result](self, network: Callable[..., Result], *inputs: object) -> Result:
        def call_with_autocast() -> Result:
            with self.create_autocast():
                return network(*inputs)

        return self.run_on_device_thread(call_with_autocast)

    def batch_indices_by_shape(self, shapes: Sequence[Hashable]) -> Iterator[tuple[int, ...]]:
        """Yield batches of indices into `shapes`, such that the shapes in a batch are equal."""
        batch_size = self.batch_size if self.is_cuda else CPU_BATCH_SIZE
        indices_by_shape: dict[Hashable, list[int]] = {}
        for index, shape in enumerate(shapes):
            indices_by_shape.setdefault(shape, []).append(index)
        for indices in indices_by_shape.values():
            yield from batched(indices, batch_size, strict=False)

    def stack_images(self, images: Sequence[Tensor]) -> Tensor:
        """Stack `images` (3, H, W) into a channels-last batch (B, 3, H, W) on the device.

        The copy to a GPU is asynchronous.
        """
        batch = torch.stack([image.permute(1, 2, 0) for image in images])
        if self.is_cuda:
            batch = batch.pin_memory().to(self.device, non_blocking=True)
        return batch.permute(0, 3, 1, 2)

    def retry_on_out_of_memory[Result](
        self, function: Callable[[Runtime], Result], progress: ProgressCallback = ignore_progress
    ) -> Result:
        """Call `function` with this runtime, and retry whenever the GPU runs out of memory.

        Each retry halves the batch size. After a batch size of 1, `progress` receives a
        `CpuFallback` and `function` runs on the CPU.
        """
        runtime = self
        while True:
            try:
                return function(runtime)
            except RuntimeError as error:
                # The driver and cuBLAS do not raise `torch.OutOfMemoryError`.
                is_out_of_memory = "out of memory" in str(error) or "ALLOC_FAILED" in str(error)
                if not (is_out_of_memory and runtime.is_cuda):
                    raise
            gc.collect()
            torch.cuda.empty_cache()
            if runtime.batch_size > 1:
                runtime = replace(runtime, batch_size=runtime.batch_size // 2)
            else:
                progress(CpuFallback(), 0, 0)
                runtime = Runtime.select_device(
                    "cpu", PrecisionMode.FP32 if self.precision is Precision.FP32 else None
                )

    def map_in_parallel[Item, Result](
        self, function: Callable[[Item], Result], items: Iterable[Item]
    ) -> Generator[Result]:
        """Yield `function(item)` in order, prefetched by single-threaded workers.

        One image per core uses the CPU better than intra-op parallelism does, and lets the
        decoding of one image overlap with inference on another. Closing the generator, or an
        exception from `function`, cancels the queued items and waits for the running ones.
        """
        executor = ThreadPoolExecutor(
            self.worker_count, initializer=set_intra_op_threads, initargs=(1,)
        )
        try:
            results = executor.map(
                function, items, buffersize=PREFETCH_PER_WORKER * self.worker_count
            )
            for count, result in enumerate(results, start=1):
                if count % HEAP_TRIM_INTERVAL == 0:
                    trim_heap()
                yield result
        finally:
            executor.shutdown(cancel_futures=True)
            trim_heap()
            # Threads that start later would otherwise inherit the workers' thread count.
            torch.set_num_threads(_TORCH_THREAD_COUNT)
