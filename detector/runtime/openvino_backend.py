"""Converting torch networks to OpenVINO graphs, caching them, and running them on the CPU.

Access OpenVINO only through `import_openvino`, which disables its telemetry first.
"""

import io
import os
import sys
import tempfile
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from queue import SimpleQueue
from typing import Any
from zipfile import BadZipFile, ZipFile

import numpy as np
import platformdirs
import torch
from torch import Tensor, nn
from torch.nn import functional

# The tracer is private, but `torch.export` breaks any network that another thread runs meanwhile.
# The import is lazy so that a torch without it causes a `CompilationError` on first use.
lazy from torch.jit._trace import trace

from detector.errors import CompilationError
from detector.runtime.quantization import Int8Linear
from detector.utils.disk_cache import DiskCache
from detector.utils.progress import ProgressCallback, ignore_progress

CONVERSION_STAGE = "Preparing the networks for this computer"
# Each fine-tuned model adds two small graphs.
MAX_CACHED_GRAPHS = 40
# OpenVINO caches kernels and buffers per shape, so a request has a multiple of `BLOCK_ROWS` rows,
# up to `MAX_ROWS`.
BLOCK_ROWS, MAX_ROWS = 8, 48
_GRAPH_FILENAMES = ("graph.xml", "graph.bin")
# torch's tracer has process-wide state.
_tracer_lock = threading.Lock()

# An `openvino.Model`.
type Graph = Any
type ForwardFunction = Callable[..., Sequence[Tensor]]


def configure_openvino_telemetry() -> None:
    """Block the package through which importing OpenVINO would send a usage report."""
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]


def import_openvino() -> Any:
    """Return the `openvino` module with telemetry disabled. Raises ImportError if it is absent."""
    configure_openvino_telemetry()
    import openvino

    return openvino


@cache
def get_core() -> Any:
    return import_openvino().Core()


@contextmanager
def wrap_compilation_errors() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        # The tracer, the converter and the CPU plugin have no common exception type.
        raise CompilationError(
            f"OpenVINO cannot compile the network on this computer ({type(error).__name__}). "
            "Use the fp32 precision."
        ) from error


def to_channels_last(tensor: Tensor) -> Tensor:
    """Permute (B, C, H, W) to (B, H, W, C), its order in memory. Other ranks are unchanged."""
    return tensor.permute(0, 2, 3, 1) if tensor.dim() == 4 else tensor


def to_channels_first(tensor: Tensor) -> Tensor:
    """Permute (B, H, W, C) to (B, C, H, W). Other ranks are unchanged."""
    return tensor.permute(0, 3, 1, 2) if tensor.dim() == 4 else tensor


class _TraceWrapper(nn.Module):
    """Gives `function` channels-last inputs, and registers the weights of `module` for tracing."""

    def __init__(self, module: nn.Module, function: ForwardFunction) -> None:
        super().__init__()
        self.module = module
        self.function = function

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        """Call the traced function on `inputs`, converting (B, H, W, C) to (B, C, H, W)."""
        return tuple(self.function(*map(to_channels_first, inputs)))


def convert_to_graph(
    module: nn.Module, function: ForwardFunction, examples: Sequence[Tensor], is_row_wise: bool
) -> Graph:
    """Convert `function`, which uses the weights of `module`, to a graph with dynamic shapes.

    If `is_row_wise`, the first dimension of the `examples` (R, ...) is dynamic. Otherwise the graph
    takes a batch of one, (1, C, H, W) or (1, T, C), and only the channel count is static.
    """
    shapes = [
        [-1, *example.shape[1:]]
        if is_row_wise
        else [1, *[-1] * (example.dim() - 2), example.shape[-1]]
        for example in map(to_channels_last, examples)
    ]
    return trace_graph(module, function, examples, shapes)


def trace_graph(
    module: nn.Module,
    function: ForwardFunction,
    examples: Sequence[Tensor],
    shapes: list[list[int]],
) -> Graph:
    """Trace `function` on `examples`. `shapes` are channels-last, with -1 for a dynamic size."""
    inputs = tuple(to_channels_last(example).clone() for example in examples)
    with (
        wrap_compilation_errors(),
        _tracer_lock,
        torch.no_grad(),
        warnings.catch_warnings(action="ignore"),
    ):
        traced = trace(_TraceWrapper(module, function), inputs, check_trace=False)
        return import_openvino().convert_model(traced, example_input=inputs, input=shapes)


def _encode_graph(graph: Graph) -> bytes:
    """Serialize `graph` as a ZIP archive, whose CRCs detect corruption."""
    buffer = io.BytesIO()
    with tempfile.TemporaryDirectory() as directory, ZipFile(buffer, "w") as archive:
        import_openvino().save_model(
            graph, Path(directory, _GRAPH_FILENAMES[0]), compress_to_fp16=False
        )
        for filename in _GRAPH_FILENAMES:
            archive.write(Path(directory, filename), filename)
    return buffer.getvalue()


def _decode_graph(data: bytes) -> Graph:
    xml, weights = map(ZipFile(io.BytesIO(data)).read, _GRAPH_FILENAMES)
    return get_core().read_model(
        xml, import_openvino().Tensor(np.frombuffer(weights, np.uint8).copy())
    )


def get_or_create_graph(
    key: str, create: Callable[[], Graph], progress: ProgressCallback = ignore_progress
) -> Graph:
    def create_graph_with_progress() -> Graph:
        progress(CONVERSION_STAGE, 0, 0)
        return create()

    return DiskCache(
        platformdirs.user_cache_path("RareCam", appauthor=False) / "graphs",
        suffix=".zip",
        encode=_encode_graph,
        decode=_decode_graph,
        # A corrupt offset raises ValueError in a memory buffer.
        codec_errors=(BadZipFile, KeyError, RuntimeError, ValueError),
        max_entries=MAX_CACHED_GRAPHS,
    ).get_or_create(f"{key} {import_openvino().__version__}", create_graph_with_progress)


class CompiledNetwork(nn.Module):
    """Runs a graph on the CPU. Each call uses one core and releases the GIL."""

    def __init__(
        self, graph: Graph, core_count: int, uses_bf16: bool, is_row_wise: bool = False
    ) -> None:
        super().__init__()
        properties = {
            "INFERENCE_PRECISION_HINT": "bf16" if uses_bf16 else "f32",
            "NUM_STREAMS": core_count,
            "INFERENCE_NUM_THREADS": core_count,
            "ENABLE_HYPER_THREADING": True,
            "ENABLE_CPU_PINNING": False,
        }
        with wrap_compilation_errors():
            compiled_model = get_core().compile_model(graph, "CPU", properties)
        self.is_row_wise = is_row_wise
        # Requests are pooled, because creating one holds the GIL until running ones finish.
        self._idle_requests: SimpleQueue[Any] = SimpleQueue()
        for _ in range(core_count):
            self._idle_requests.put(compiled_model.create_infer_request())

    def forward(self, *inputs: Tensor) -> list[Tensor]:
        """Map `inputs` (B, ...) to fp32 outputs (B, ...), in chunks of 1 image or `MAX_ROWS`."""
        chunks = (
            to_channels_last(tensor).split(MAX_ROWS if self.is_row_wise else 1) for tensor in inputs
        )
        chunk_outputs = [
            self._run_request(*map(_pad_to_block_size, chunk) if self.is_row_wise else chunk)
            for chunk in zip(*chunks, strict=True)
        ]
        return [
            (torch.cat(parts) if len(parts) > 1 else parts[0])[: len(inputs[0])]
            for parts in zip(*chunk_outputs, strict=True)
        ]

    def _run_request(self, *inputs: Tensor) -> list[Tensor]:
        """Run one request. Image `inputs` are (B, H, W, C), and image outputs (B, C, h, w)."""
        request = self._idle_requests.get()
        try:
            request.start_async(
                [tensor.contiguous().numpy() for tensor in inputs], share_inputs=True
            )
            request.wait()
            return [
                _copy_output(torch.from_numpy(output.data)) for output in request.output_tensors
            ]
        finally:
            self._idle_requests.put(request)


def _pad_to_block_size(rows: Tensor) -> Tensor:
    """Zero-pad `rows` (R, ...) until R is a positive multiple of `BLOCK_ROWS`."""
    padding = -len(rows) % BLOCK_ROWS if len(rows) else BLOCK_ROWS
    return functional.pad(rows, [0] * (2 * rows.dim() - 1) + [padding]) if padding else rows


def _copy_output(output: Tensor) -> Tensor:
    """Copy `output`, into channels-last memory if it is (B, C, H, W).

    OpenVINO takes ten times as long for that conversion.
    """
    return to_channels_first(to_channels_last(output).clone(memory_format=torch.contiguous_format))


def has_fast_bf16() -> bool:
    # OpenVINO's kernels obey this instruction set limit, but its default precision ignores it.
    max_isa = os.environ.get("ONEDNN_MAX_CPU_ISA", os.environ.get("DNNL_MAX_CPU_ISA", "ALL"))
    return (
        any(name in max_isa.upper() for name in ("ALL", "BF16", "AMX"))
        and get_core().get_property("CPU", "INFERENCE_PRECISION_HINT")
        == import_openvino().Type.bf16
    )


@cache
def probe_max_int8_weight() -> int:
    """Return the largest weight magnitude that int8 kernels handle without overflow: 127 or 63.

    Without VNNI, pairs of products are accumulated in 16 bits, which just holds 2 * 255 * 63.
    Running a layer is more reliable than reading CPU feature flags, which can be masked.
    """
    with torch.device("meta"):
        linear = nn.Linear(64, 64)
    linear.weight, linear.bias = nn.Parameter(torch.ones(64, 64)), nn.Parameter(torch.zeros(64))
    inputs = torch.ones(64, 64)
    layer = Int8Linear(linear, torch.stack([0 * inputs[0], inputs[0]]), 127)
    graph = get_or_create_graph(
        "probe", lambda: convert_to_graph(layer, lambda x: [layer(x)], [inputs], is_row_wise=True)
    )
    network = CompiledNetwork(graph, core_count=1, uses_bf16=False, is_row_wise=True)
    return 127 if network(inputs)[0].allclose(layer(inputs), rtol=0.01) else 63
