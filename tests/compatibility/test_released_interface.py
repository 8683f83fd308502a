"""The base model digests and the command line stay as they were released.

`commands.json` describes the released commands. A later release may add commands, options and
choices.
"""

import json
from enum import EnumType
from importlib.resources import files
from pathlib import Path
from typing import Literal, get_args, get_origin

import pytest
from typer.main import get_command

from app.cli import commands
from app.domain.settings import ProjectSettings

RELEASED_COMMANDS = json.loads(Path(__file__).with_name("commands.json").read_text())
# Projects identify a model by its digest, so a changed digest makes every scan start again.
BASE_MODEL_DIGESTS = {
    "ar-fsod": "b925a632f3a18006e152cfb254da546a8167cdf1ed08f2d24ba4318f354ee2d3",
    "orefsdet": "6de57cd67689d2c608e7d90926e7d9882c89e90ae7a70db723da627be5b7de99",
}


def describe_parameter(parameter):
    """Return the arity, default and choices of a Typer `parameter` as one line."""
    is_repeatable = parameter.nargs == -1 or parameter.multiple
    terms = ["required" if parameter.required else f"default {parameter.default}"]
    if is_repeatable:
        terms.append("repeatable")
    if getattr(parameter, "is_flag", False):
        terms.append("flag")
    value_type = parameter.type_descriptor.annotation
    if isinstance(value_type, EnumType):
        terms.append("|".join(member.value for member in value_type))
    elif get_origin(value_type) is Literal:
        terms.append("|".join(get_args(value_type)))
    return ", ".join(terms)


def describe_command(command):
    """Describe the positional arguments of `command` in order, and its options by name."""
    arguments, options = [], {}
    for parameter in command.params:
        if parameter.param_type_name == "argument":
            arguments.append(describe_parameter(parameter))
        else:
            name = "/".join([*parameter.opts, *parameter.secondary_opts])
            options[name] = describe_parameter(parameter)
    return {"arguments": arguments, "options": options}


@pytest.mark.parametrize("name", RELEASED_COMMANDS)
def test_command_keeps_its_released_arguments_and_options(name):
    expected = RELEASED_COMMANDS[name]
    actual = describe_command(get_command(commands).commands[name])
    # These options default to the saved settings, which start at the released values.
    independence = ProjectSettings().independence
    for key, default in (("--minutes", independence.minutes), ("--rule", independence.rule)):
        if key in expected["options"]:
            actual["options"][key] = actual["options"][key].replace("None", str(default))
    assert actual["arguments"] == expected["arguments"]
    for key, description in expected["options"].items():
        assert f"{actual['options'][key]}|".startswith(f"{description}|"), key


@pytest.mark.parametrize("architecture", BASE_MODEL_DIGESTS)
def test_base_model_keeps_its_released_digest(architecture):
    from detector.models.checkpoint import compute_model_digest, load_model

    model = load_model(files("resources") / f"{architecture}-voc.safetensors")
    assert compute_model_digest(model) == BASE_MODEL_DIGESTS[architecture]
