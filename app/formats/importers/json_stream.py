"""Single-pass parsing of a JSON object whose arrays are too large to hold in memory."""

import io
import json
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, cast

import rapidjson

from app.errors import UserError
from app.formats.importers.common import require_label_file, translate_value_errors
from detector.utils.progress import ProgressCallback

type JsonObject = dict[str, Any]

CHECKING_STAGE = "Checking the file"
MAX_JSON_BYTES = 10_000_000_000
# The parser holds one entry whole, in up to about 20 times its size.
MAX_ENTRY_CHARACTERS = 30_000_000
_CHUNK_CHARACTERS = 2**20
# An escaped backslash, a surrogate pair, or (group 1) a lone surrogate. Python writes the last for
# each byte of a file name that is not UTF-8, and RapidJSON rejects it.
_ESCAPE_PATTERN = re.compile(r"\\\\|\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f]..)", re.IGNORECASE)
_SURROGATE_PAIR_LENGTH = 12


def stream_json(
    path: Path,
    handlers: Mapping[str, Callable[[JsonObject], object]],
    retained_keys: Collection[str],
    progress: ProgressCallback,
) -> JsonObject:
    """Parse the JSON object in `path`, and return its values for `retained_keys`.

    Each key of `handlers` must hold an array of objects, which are passed to that handler in turn.
    Other keys are discarded. NaN, which pandas writes for a missing value, is read as None.
    Call this inside `translate_json_errors`.
    """
    byte_count = require_label_file(path, MAX_JSON_BYTES).stat().st_size
    with path.open("rb") as file:
        decoder = _EntryDecoder(
            io.TextIOWrapper(file, json.detect_encoding(file.peek(4)), newline=""),
            handlers,
            retained_keys,
            lambda: progress("Reading the file (MB)", file.tell() // 10**6, byte_count // 10**6),
        )
        with decoder.text_file:
            document = decoder(cast(IO[str], decoder), chunk_size=_CHUNK_CHARACTERS)
    if not isinstance(document, dict):
        raise TypeError("the document is not an object")
    for key in handlers:
        if not isinstance(document[key], list) or any(document[key]):
            raise TypeError(f"{key} is not an array of objects")
    return {key: document[key] for key in retained_keys if document.get(key) is not None}


@contextmanager
def translate_json_errors(path: Path, format_name: str, remedy: str) -> Iterator[None]:
    """Re-raise errors from loading and parsing the JSON file `path` as `UserError`.

    Syntax and schema errors end with the sentence `remedy`. Any other `ValueError` is handled by
    `translate_value_errors`.
    """
    with translate_value_errors(path):
        try:
            yield
        except (rapidjson.JSONDecodeError, UnicodeDecodeError, RecursionError) as error:
            raise UserError(f"{path} is not valid JSON ({error}). {remedy}") from error
        except KeyError as error:
            raise UserError(f"{path} lacks the {format_name} field {error}. {remedy}") from error
        except (TypeError, AttributeError, IndexError) as error:
            raise UserError(f"{path} is not in {format_name} format. {remedy}") from error


class _EntryDecoder(rapidjson.Decoder):
    """Replaces each entry, an object directly below the root, with None once it is handled.

    It is also the stream that it parses, so that it can limit the input between two entries.
    """

    def __new__(cls, *_: object) -> _EntryDecoder:
        # Files that were edited by hand have both.
        parse_mode = rapidjson.PM_COMMENTS | rapidjson.PM_TRAILING_COMMAS
        return cast(_EntryDecoder, super().__new__(cls, parse_mode=parse_mode))

    def __init__(
        self,
        text_file: io.TextIOBase,
        handlers: Mapping[str, Callable[[JsonObject], object]],
        retained_keys: Collection[str],
        report_progress: Callable[[], None],
    ) -> None:
        self.text_file = text_file
        self._handlers = handlers
        self._retained_keys = retained_keys
        self._report_progress = report_progress
        self._root: JsonObject | None = None
        self._depth = 0
        self._retained_character_count = 0

    def read(self, size: int) -> str:
        self._report_progress()
        if self._retained_character_count > MAX_ENTRY_CHARACTERS:
            raise ValueError(f"one entry is over the limit of {MAX_ENTRY_CHARACTERS // 10**6} MB")
        text = self.text_file.read(size)
        # End the chunk outside an escape sequence.
        while "\\" in text[-_SURROGATE_PAIR_LENGTH:] and len(text) < 2 * size:
            if not (extension := self.text_file.read(_SURROGATE_PAIR_LENGTH)):
                break
            text += extension
        self._retained_character_count += len(text)
        # `normalize_name` also maps a surrogate to a space, so the file name still matches.
        if "\\ud" in text:
            return _ESCAPE_PATTERN.sub(lambda match: " " if match[1] else match[0], text)
        return text

    def start_object(self) -> JsonObject:
        value: JsonObject = {}
        if not self._depth:
            if self._root is not None:
                raise TypeError("the document is an array")
            self._root = value
        self._depth += 1
        return value

    def end_object(self, value: JsonObject) -> JsonObject | None:
        self._depth -= 1
        for name, item in value.items():
            if item != item:
                value[name] = None
        if self._depth != 1 or (key := next(reversed(self._root or ()))) in self._retained_keys:
            return value
        self._retained_character_count = 0
        if handler := self._handlers.get(key):
            handler(value)
        return None
