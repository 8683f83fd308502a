"""Print pip constraints that pin each dependency at its lower bound in pyproject.toml."""

import tomllib
from pathlib import Path

PYPROJECT_PATH = Path(__file__).resolve().parent.parent / "pyproject.toml"


def pin_lower_bound(requirement: str) -> str:
    versions, semicolon, marker = requirement.partition(";")
    if ">=" not in versions:
        raise ValueError(f"requirement must have a >= bound, got {requirement!r}")
    return versions.replace(">=", "==") + semicolon + marker


if __name__ == "__main__":
    project = tomllib.loads(PYPROJECT_PATH.read_text(encoding="utf-8"))["project"]
    print(*map(pin_lower_bound, project["dependencies"]), sep="\n")
