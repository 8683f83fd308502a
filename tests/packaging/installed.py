"""Running an installed RareCam in a subprocess with an empty home directory and no network."""

import os
import subprocess
import sys
from contextlib import contextmanager


class Installation:
    """The executables in `directory`, which is a bundle or the `bin` of a virtual environment."""

    def __init__(self, directory, home):
        self.is_bundle = any(directory.glob("rarecam-cli*"))
        names = ("RareCam", "rarecam-cli") if self.is_bundle else ("rarecam", "rarecam")
        self._gui_path, self._cli_path = (directory / name for name in names)
        self.home = home
        self._environment = {
            **{name: os.environ[name] for name in ("SYSTEMROOT",) if name in os.environ},
            **dict.fromkeys(("HOME", "USERPROFILE"), str(home)),
            "PATH": os.defpath,
            "LANG": "C.UTF-8",
            "HF_HUB_OFFLINE": "1",
        }
        self._command_prefix = _get_network_isolation_prefix()

    def run_command(self, *arguments):
        result = subprocess.run(
            [*self._command_prefix, self._cli_path, *map(str, arguments)],
            cwd=self.home,
            env=self._environment,
            capture_output=True,
            text=True,
            timeout=600,
        )
        assert result.returncode == 0, result.stderr + self.read_logs()
        return result.stdout

    @contextmanager
    def launch_gui(self, display):
        # Close stdout and stderr, as on Windows for a program without a console.
        command = [*self._command_prefix, "sh", "-c", 'exec "$0" >&- 2>&-', self._gui_path]
        environment = {**self._environment, "DISPLAY": display}
        with subprocess.Popen(command, cwd=self.home, env=environment) as process:
            try:
                yield process
            finally:
                process.kill()

    def read_logs(self):
        return "".join(path.read_text() for path in self.home.rglob("*.log"))


def _get_network_isolation_prefix():
    unshare = ["unshare", "--map-root-user", "--net"]
    is_permitted = sys.platform == "linux" and subprocess.run([*unshare, "true"]).returncode == 0
    return unshare if is_permitted else []
