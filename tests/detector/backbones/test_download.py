import hashlib
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from huggingface_hub import constants

from detector.backbones.download import PretrainedWeights, fetch_weights
from detector.errors import DetectorError
from detector.utils.progress import ignore_progress

CONTENT = bytes(range(256)) * 1000
WEIGHTS = PretrainedWeights("a/b", "1" * 40, hashlib.sha256(CONTENT).hexdigest(), len(CONTENT))


@pytest.fixture(autouse=True)
def hub_requests(monkeypatch, tmp_path):
    """The HTTP methods received by a local mock of the Hugging Face Hub."""
    methods = []

    class HubHandler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(200)
            self.send_header("Content-Length", str(len(CONTENT)))
            self.send_header("ETag", f'"{WEIGHTS.sha256}"')
            self.send_header("X-Repo-Commit", WEIGHTS.revision)
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(CONTENT)

        def log_request(self, *_):
            methods.append(self.command)

    with HTTPServer(("127.0.0.1", 0), HubHandler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        endpoint = f"http://127.0.0.1:{server.server_port}"
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, endpoint)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", endpoint)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
        yield methods
        server.shutdown()


def test_fetch_weights_downloads_once_with_progress_and_then_sends_no_request(hub_requests):
    reports = []
    assert fetch_weights(WEIGHTS, lambda _, *counts: reports.append(counts)).read_bytes() == CONTENT
    assert (reports[0], reports[-1]) == ((0, len(CONTENT)), (len(CONTENT), len(CONTENT)))
    hub_requests.clear()
    assert fetch_weights(WEIGHTS, ignore_progress).read_bytes() == CONTENT
    assert hub_requests == []


def test_fetch_weights_disables_hub_telemetry(monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", False)
    fetch_weights(WEIGHTS, ignore_progress)
    assert constants.HF_HUB_DISABLE_TELEMETRY


def test_fetch_weights_caps_oversized_timeout(monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 1_500_000_000)
    assert fetch_weights(WEIGHTS, ignore_progress).read_bytes() == CONTENT


def test_fetch_weights_replaces_corrupt_cached_file():
    path = fetch_weights(WEIGHTS, ignore_progress).resolve()
    path.chmod(0o644)
    path.write_bytes(CONTENT[::-1])
    assert fetch_weights(WEIGHTS, ignore_progress).read_bytes() == CONTENT


def test_fetch_weights_rejects_checksum_mismatch():
    with pytest.raises(DetectorError, match="a/b arrived damaged"):
        fetch_weights(replace(WEIGHTS, sha256="0" * 64), ignore_progress)
