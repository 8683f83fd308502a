"""The Typer commands. They import workflows lazily, so that `--help` loads neither torch nor Qt.

Docstrings of command functions are the help text. Command, argument and option names are explicit,
so they do not depend on Python identifiers.
"""
