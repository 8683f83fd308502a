"""Frontend fixtures for the integration tests."""

import pytest

from tests.support.frontends import CliFrontend, GuiFrontend
from tests.support.gui_driver import driver  # noqa: F401 (a fixture)


@pytest.fixture
def fast_scans(monkeypatch, orefsdet_predictor):
    """Make scans reuse the session's OreFSDet predictor on the CPU, with no time estimate."""
    from app.domain.scanning import ScanEstimate
    from app.gui.common.runtime_loader import _create_runtime

    monkeypatch.setattr("app.workflows.scanning.scan.Predictor", lambda *_: orefsdet_predictor)
    monkeypatch.setattr(
        "app.gui.sources.scan_dialog.estimate_scan_time",
        lambda *_: ScanEstimate(image_count=1, seconds=1.0),
    )
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    yield
    _create_runtime.cache_clear()


@pytest.fixture
def cli_frontend(run_cli, project, fast_scans):
    frontend = CliFrontend(run_cli)
    frontend.open_project(project.directory)
    return frontend


@pytest.fixture
def gui_frontend(fast_scans, driver, project):  # noqa: F811
    frontend = GuiFrontend(driver)
    frontend.open_project(project.directory)
    return frontend


@pytest.fixture(params=["cli_frontend", "gui_frontend"])
def frontend(request):
    return request.getfixturevalue(request.param)
