"""Scan speed from JPEG files to committed rows, and the peers' network time in the same run.

xvfb-run python -m tests.benchmarks.scan_speed WORK_DIRECTORY

This needs the `benchmarks` extra. The images, 0.9 MB each, stay in WORK_DIRECTORY for later runs.
"""

import argparse
import multiprocessing
import shutil
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from detector.config.model import MODEL_CONFIG_TYPES
from tests.benchmarks.end_to_end import time_command
from tests.benchmarks.trap_images import DATA_DIRECTORY, IMAGE_SIZES, write_trap_images

PARTS = ["command", "no-bf16", "window", "peers"]


def run_in_subprocess(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        return executor.submit(function, *arguments).result()


def time_peers(precision):
    from tests.benchmarks.peers import time_pipelines

    return time_pipelines(IMAGE_SIZES, animals_per_image=0.5, precision=precision)


def time_gui_scan(project_directory, image_directory, image_count):
    """Scan `image_directory` in the window. Return the seconds taken and the peak memory in GB."""
    from detector.utils.process import configure_torch_environment

    configure_torch_environment()
    from PySide6.QtCore import QSettings
    from PySide6.QtWidgets import QApplication

    from app.gui.shell.application import open_window
    from app.workflows.project.lifecycle import open_project
    from tests.benchmarks.window import get_peak_memory_gb
    from tests.support.gui_driver import GuiDriver

    settings_directory = str(project_directory.parent)
    QSettings.setPath(QSettings.Format.IniFormat, QSettings.Scope.UserScope, settings_directory)
    driver = GuiDriver(open_window(QApplication([])))
    sys.excepthook = sys.__excepthook__
    driver.show_project(open_project(project_directory), "Review")
    start = time.perf_counter()
    driver.press_keys("Ctrl+R", image_directory, wait=False)
    driver.start_scan()
    job_runner = driver.view.workspace.job_runner
    driver.wait_until(lambda: not job_runner.is_busy, image_count, poll_seconds=0.02)
    seconds = time.perf_counter() - start
    assert f"Scanned {image_count:,} photos" in driver.view.job_bar.status_label.text()
    driver.window.close()
    return seconds, get_peak_memory_gb()


def create_trained_project(directory, architecture, warm_up_directory):
    """Train on five shots of four species, and fill the graph cache with a warm-up scan."""
    savanna = DATA_DIRECTORY / "savanna"
    shots_path = savanna / "shots" / "k5-draw0.json"
    time_command("new", directory)
    time_command("import", directory, shots_path, "--images", savanna / "pool")
    time_command("train", directory, "--model", architecture)
    warm_up_project = shutil.copytree(directory, directory.with_name(f"{architecture}-warm"))
    time_command("scan", warm_up_project, warm_up_directory)
    return directory


def time_scans(options, temporary_directory):
    """Yield (title, seconds per image, peak GB) for each scan that `options` selects."""
    warm_up_directory = temporary_directory / "warm-up"
    write_trap_images(warm_up_directory, 2)
    for model in options.models:
        template = create_trained_project(temporary_directory / model, model, warm_up_directory)
        for image_count in options.frames:
            image_directory = options.work_directory.resolve() / f"frames{image_count}"
            write_trap_images(image_directory, image_count)
            for part in options.parts:
                if part == "peers":
                    continue
                project = temporary_directory / f"{model}-{image_count}-{part}"
                shutil.copytree(template, project)
                if part == "window":
                    seconds, peak_gb = run_in_subprocess(
                        time_gui_scan, project, image_directory, image_count
                    )
                else:
                    precision = "auto" if part == "command" else part
                    seconds, peak_gb = time_command(
                        "scan", project, image_directory, "--precision", precision
                    )
                yield f"{model}, {image_count:,} images, {part}", seconds / image_count, peak_gb


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work_directory", type=Path)
    parser.add_argument("--frames", type=int, nargs="+", default=[1000])
    parser.add_argument(
        "--models", nargs="+", choices=MODEL_CONFIG_TYPES, default=[*MODEL_CONFIG_TYPES]
    )
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    options = parser.parse_args()
    baseline_seconds = {}
    for precision in (None, "auto", "no-bf16") if "peers" in options.parts else ():
        peer_seconds = run_in_subprocess(time_peers, precision)
        baseline_seconds = baseline_seconds or peer_seconds
        runtime = f"OpenVINO, {precision}" if precision else "as shipped"
        for name, seconds in peer_seconds.items():
            print(f"{name} + SpeciesNet, {runtime} | {1e3 * seconds:.0f} ms per image", flush=True)
    with tempfile.TemporaryDirectory() as temporary_directory:
        for title, seconds, peak_gb in time_scans(options, Path(temporary_directory)):
            cells = [title, f"{1e3 * seconds:.1f} ms per image", f"{peak_gb:.2f} GB"]
            cells += [f"{peer / seconds:.1f} x {name}" for name, peer in baseline_seconds.items()]
            print(*cells, sep=" | ", flush=True)


if __name__ == "__main__":
    main()
