import subprocess
import sys

from app import log


def test_log_unexpected_error_rotates_at_size_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(log, "get_log_path", lambda: tmp_path / "rarecam.log")
    for _ in range(8):
        log.log_unexpected_error(ValueError("\udcff" + "x" * (log.MAX_LOG_BYTES // 3)))
    sizes = [path.stat().st_size for path in tmp_path.iterdir()]
    assert [0 < size <= log.MAX_LOG_BYTES for size in sizes] == [True, True]


def test_library_output_goes_to_log_and_messages_reach_user(log_file):
    script = """
import logging, os, sys, warnings
from app import log
with log.redirect_library_output():
    warnings.warn("from warnings")
    logging.getLogger("library").warning("from logging")
    os.write(2, b"from native code")
    print("message", file=log.get_message_stream())
sys.exit("error")
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.stderr.split() == ["message", "error"]
    log_text = log_file.with_name("libraries.log").read_text()
    assert all(f"from {source}" in log_text for source in ("warnings", "logging", "native code"))
