"""Validates an exported Camtrap DP package against the table schemas of the standard."""

import json

import frictionless

from tests.support.helpers import PROJECT_ROOT

SCHEMA_DIRECTORY = PROJECT_ROOT.parent / "shared" / "schemas" / "camtrap-dp"


def read_schema(url):
    return json.loads((SCHEMA_DIRECTORY / url.rpartition("/")[2]).read_bytes())


def validate_package_tables(directory):
    """Return the [type, note] of every error that frictionless finds in `directory`."""
    descriptor = json.loads((directory / "datapackage.json").read_text())
    resources = [
        resource | {"schema": read_schema(resource["schema"])}
        for resource in descriptor["resources"]
    ]
    report = frictionless.Package({"resources": resources}, basepath=str(directory)).validate()
    assert len(report.tasks) == 3
    return report.flatten(["type", "note"])
