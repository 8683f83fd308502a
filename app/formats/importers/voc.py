"""Pascal VOC importer: one XML file per image."""

from codecs import BOM_UTF8
from collections.abc import Callable, Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from app.domain.records import Box
from app.domain.text import normalize_name
from app.errors import UserError
from app.formats.importers.common import (
    LabeledBox,
    LabeledImage,
    LabelFile,
    normalize_label,
    parse_declared_size,
    parse_finite_numbers,
    require_label_file,
    require_positive_area,
    translate_value_errors,
)

_REMEDY = "Export it again as Pascal VOC."


def read_voc(label_paths: Sequence[Path], match_image: Callable[[Path, str], str]) -> LabelFile:
    """Read `label_paths`. `match_image` maps a label path and its `<filename>` to an image path."""
    images = []
    skipped_labels = []
    for path in label_paths:
        root = _parse_xml(path)
        if root.tag != "annotation":
            raise UserError(
                f"{path} is not in Pascal VOC format: its root element is <{root.tag}>. {_REMEDY}"
            )
        file = match_image(path, _get_child_text(root, "filename"))
        # Direct children only: a <part>, such as a head, has its own name and box.
        objects = root.findall("object")
        with translate_value_errors(path):
            size = parse_declared_size(
                _get_child_text(root, "size/width"), _get_child_text(root, "size/height"), file
            )
            boxes = [
                _parse_box(element, bndbox)
                for element in objects
                for bndbox in element.findall("bndbox")
            ]
        skipped_labels += [
            (file, _get_child_text(element, "name"))
            for element in objects
            if element.find("bndbox") is None
        ]
        images.append(LabeledImage(file, size, boxes))
    class_names = (box.name for image in images for box in image.boxes)
    return LabelFile.from_images(class_names, images, skipped_labels)


def _parse_xml(path: Path) -> Element:
    """Parse `path` into elements whose only attribute is `line`, their location for errors.

    expat is used directly because ElementTree neither records line numbers nor rejects entities.
    """
    data = require_label_file(path).read_bytes().removeprefix(BOM_UTF8)
    document = data.lstrip()  # XML allows nothing before its declaration
    stripped_line_count = data.removesuffix(document).count(b"\n")
    parser = expat.ParserCreate()
    builder = TreeBuilder()

    def format_location() -> str:
        return f"line {parser.CurrentLineNumber + stripped_line_count}"

    def reject_entity(*_: object) -> None:
        raise UserError(
            f"{path} defines an XML entity on {format_location()}, which is unsafe. {_REMEDY}"
        )

    parser.StartElementHandler = lambda tag, _: builder.start(tag, {"line": format_location()})
    parser.EndElementHandler = builder.end
    parser.CharacterDataHandler = builder.data
    parser.EntityDeclHandler = reject_entity
    try:
        parser.Parse(document, True)
    # An unsupported encoding raises ValueError or LookupError.
    except (expat.ExpatError, ValueError, LookupError) as error:
        raise UserError(
            f"{path} is not valid XML "
            f"({expat.ErrorString(parser.ErrorCode)} on {format_location()}). {_REMEDY}"
        ) from error
    return builder.close()


def _get_child_text(element: Element, child_path: str) -> str:
    return normalize_name(element.findtext(child_path, ""))


def _parse_box(object_element: Element, bndbox: Element) -> LabeledBox:
    if not (name := _get_child_text(object_element, "name")):
        raise ValueError(f"the object on {object_element.get('line')} has no name")
    description = f"the box on {bndbox.get('line')}"
    corners = {tag: _get_child_text(bndbox, tag) for tag in ("xmin", "ymin", "xmax", "ymax")}
    if missing_tags := [tag for tag, text in corners.items() if not text]:
        raise ValueError(f"{description} has no {missing_tags[0]}")
    left, top, right, bottom = parse_finite_numbers(list(corners.values()), description)
    if (left, top) == (right, bottom):  # an accidental click, or a placeholder of zeros
        raise ValueError(f"{description} has no area (both corners are at {left:g}, {top:g})")
    if max(right, bottom) <= 1:
        raise ValueError(
            f"{description} is in fractions of the photo, not in pixels "
            f"(xmax {right:g}, ymax {bottom:g})"
        )
    # VOC coordinates are 1-based and inclusive.
    box = Box(left - 1, top - 1, right - left + 1, bottom - top + 1)
    return LabeledBox(
        normalize_label(name), require_positive_area(box, description), is_crowd=False
    )
