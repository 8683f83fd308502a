import subprocess
import sys
from importlib.util import find_spec

import pytest
import torch

from detector.runtime import openvino_backend
from detector.runtime.openvino_backend import (
    CONVERSION_STAGE,
    CompiledNetwork,
    convert_to_graph,
    get_or_create_graph,
)
from tests.support.helpers import PROJECT_ROOT

pytestmark = pytest.mark.skipif(not find_spec("openvino"), reason="requires OpenVINO")


@pytest.fixture
def cache_directory(tmp_path, monkeypatch):
    directory = tmp_path / "é"
    monkeypatch.setattr("platformdirs.user_cache_path", lambda *_, **__: directory)
    return directory


def run_compiled_layer(key, row_count=5):
    """Assert that a compiled linear layer matches torch, and return the reported stages."""
    torch.manual_seed(0)
    layer = torch.nn.Linear(4, 3)
    inputs = torch.rand(row_count, 4)
    stages = []
    graph = get_or_create_graph(
        key,
        lambda: convert_to_graph(layer, lambda x: [layer(x)], [torch.rand(2, 4)], is_row_wise=True),
        lambda stage, *_: stages.append(stage),
    )
    (outputs,) = CompiledNetwork(graph, core_count=1, uses_bf16=False, is_row_wise=True)(inputs)
    torch.testing.assert_close(outputs, layer(inputs))
    return stages


def test_graph_is_converted_only_on_cache_miss_or_corruption(cache_directory):
    assert [*map(run_compiled_layer, "aab")] == [[CONVERSION_STAGE], [], [CONVERSION_STAGE]]
    for path in cache_directory.rglob("*.zip"):
        path.write_bytes(path.read_bytes().replace(b"MatMul", b"MatMu1"))
    assert [*map(run_compiled_layer, "aa")] == [[CONVERSION_STAGE], []]


def test_graph_is_converted_each_time_if_cache_is_unwritable(cache_directory):
    cache_directory.touch()
    assert run_compiled_layer("a") == run_compiled_layer("a") == [CONVERSION_STAGE]


def test_graph_cache_is_limited_to_max_entries(cache_directory, monkeypatch):
    monkeypatch.setattr(openvino_backend, "MAX_CACHED_GRAPHS", 2)
    for key in "abc":
        run_compiled_layer(key)
    assert len([*cache_directory.rglob("*.zip")]) == 2


@pytest.mark.usefixtures("cache_directory")
@pytest.mark.parametrize("row_count", [0, 1, 8, 49, 256])
def test_compiled_network_accepts_any_row_count(row_count):
    assert run_compiled_layer("a", row_count) == [CONVERSION_STAGE]


def test_missing_tracer_raises_compilation_error():
    script = """
import torch
del torch.jit._trace.trace
from detector.errors import CompilationError
from detector.runtime.openvino_backend import convert_to_graph
layer = torch.nn.Linear(4, 3)
try:
    convert_to_graph(layer, lambda x: [layer(x)], [torch.rand(2, 4)], is_row_wise=True)
except CompilationError as error:
    print(type(error.__cause__).__name__, end="")
"""
    output = subprocess.check_output([sys.executable, "-c", script], cwd=PROJECT_ROOT)
    assert output == b"ImportError"


def test_telemetry_is_blocked_before_openvino_is_imported_and_not_at_module_import():
    script = """
import sys
from detector.runtime.openvino_backend import import_openvino
assert {"openvino", "openvino_telemetry"}.isdisjoint(sys.modules)

class ImportRecorder:
    def find_spec(self, name, *_):
        if name == "openvino":
            print(sys.modules.get("openvino_telemetry", "enabled"), end="")

sys.meta_path.insert(0, ImportRecorder())
sys.addaudithook(lambda event, _: event in ("socket.connect", "socket.getaddrinfo") and 1 / 0)
import_openvino()
"""
    assert subprocess.check_output([sys.executable, "-c", script], cwd=PROJECT_ROOT) == b"None"
