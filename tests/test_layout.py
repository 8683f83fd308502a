"""Rules of the source layout that import-linter cannot express."""

import ast
import subprocess
import sys
from collections import Counter

from tests.support.helpers import PROJECT_ROOT

SOURCE_PACKAGES = ("app", "detector")
MAX_MODULES_PER_PACKAGE = 16
TORCH_FREE_PATTERNS = (
    "detector/errors.py",
    "detector/config/*.py",
    "detector/utils/atomic_io.py",
    "detector/utils/process.py",
    "detector/utils/progress.py",
    "app/cli.py",
    "app/gui/shell/application.py",
    "app/workflows/project/*.py",
    "app/workflows/annotation/*.py",
    "app/workflows/review/*.py",
    "app/workflows/survey/*.py",
    "app/workflows/verification/*.py",
    "app/workflows/export/*.py",
    "app/workflows/models/registry.py",
    "app/workflows/scanning/listing.py",
)


def find_paths(pattern):
    """Return the paths that match the glob `pattern`, relative to the project root."""
    paths = [path.relative_to(PROJECT_ROOT) for path in PROJECT_ROOT.glob(pattern)]
    assert paths, f"no file matches {pattern}"
    return paths


def test_no_package_exceeds_the_module_limit():
    paths = [path for package in SOURCE_PACKAGES for path in find_paths(f"{package}/**/*.py")]
    module_counts = Counter(path.parent for path in paths)
    assert max(module_counts.values()) <= MAX_MODULES_PER_PACKAGE, module_counts.most_common(1)


def test_every_unit_test_file_mirrors_a_source_module():
    paths = [path for name in SOURCE_PACKAGES for path in find_paths(f"tests/{name}/**/test_*.py")]
    for path in paths:
        name = "__init__.py" if path.name == "test_init.py" else path.name.removeprefix("test_")
        assert (PROJECT_ROOT / path.relative_to("tests").with_name(name)).exists(), path


def test_detector_tests_do_not_import_the_application():
    for path in find_paths("tests/detector/**/*.py"):
        nodes = list(ast.walk(ast.parse((PROJECT_ROOT / path).read_text(encoding="utf-8"))))
        modules = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
        modules += [node.names[0].name for node in nodes if isinstance(node, ast.Import)]
        assert "app" not in {module.partition(".")[0] for module in modules}, path


def test_browsing_modules_do_not_load_torch():
    paths = [path for pattern in TORCH_FREE_PATTERNS for path in find_paths(pattern)]
    modules = [".".join(path.with_suffix("").parts).removesuffix(".__init__") for path in paths]
    script = f"import sys, {', '.join(modules)}; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], cwd=PROJECT_ROOT, check=True)
