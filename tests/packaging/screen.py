"""An Xvfb display whose windows are driven with xdotool."""

import os
import subprocess
import time
from contextlib import contextmanager

from PIL import ImageGrab


def wait_until(condition, timeout_seconds=240):
    deadline = time.monotonic() + timeout_seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"condition is still false after {timeout_seconds} s"
        time.sleep(0.5)
    return result


class Screen:
    def __init__(self, display):
        self.display = display

    def press_keys(self, title, keys):
        self._run_xdotool(
            "windowfocus", "--sync", self.wait_for_window(title), "sleep", 0.5, "key", keys
        )

    def submit_dialog(self, title, text):
        """Type `text` into the first field of the dialog `title` and submit it."""
        self.press_keys(title, "ctrl+a")
        self._run_xdotool("type", text)
        self._run_xdotool("sleep", 0.5, "key", "Return")
        wait_until(lambda: not self.find_windows(title), 30)

    def open_dialog(self, title, keys, dialog):
        """Press `keys` until `dialog` opens, since shortcuts are disabled while a job runs."""
        wait_until(
            lambda: self.find_windows(dialog) or self.press_keys(title, keys) or time.sleep(2)
        )

    def drag_mouse(self, title, start, end):
        move = ("mousemove", "--window", self.wait_for_window(title))
        self._run_xdotool(*move, *start, "mousedown", 1, "sleep", 0.3)
        self._run_xdotool(*move, *end, "sleep", 0.3, "mouseup", 1)

    def wait_for_window(self, title):
        return wait_until(lambda: self.find_windows(title), 60)[0]

    def find_windows(self, title):
        return self._run_xdotool("search", "--onlyvisible", "--name", f"^{title}$").split()

    def _run_xdotool(self, *arguments):
        command, environment = ["xdotool", *map(str, arguments)], {"DISPLAY": self.display}
        return subprocess.run(
            command, env=os.environ | environment, capture_output=True, text=True, timeout=60
        ).stdout


@contextmanager
def start_virtual_screen():
    command = ["Xvfb", "-displayfd", "1", "-nolisten", "tcp", "-screen", "0", "1400x900x24"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield Screen(f":{server.stdout.readline().strip()}")
        finally:
            server.terminate()


def save_screenshot(screen, path):
    ImageGrab.grab(xdisplay=screen.display).save(path)
