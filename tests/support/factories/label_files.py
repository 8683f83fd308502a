"""Pascal VOC and YOLO content for importer tests. All defaults describe `LYNX_BOXES`."""

from app.formats.importers.discovery import read_labels

LYNX_BOXES = [("lynx", (20, 30, 60, 40))]  # on an image of 200 by 100 pixels
YOLO_LINE = "0 0.25 0.5 0.3 0.4\n"
VOC_SIZE = "<size><width>200</width><height>100</height></size>"


def build_bndbox(corners=(21, 31, 80, 70)):
    tags = zip(("xmin", "ymin", "xmax", "ymax"), corners, strict=False)
    return "<bndbox>" + "".join(f"<{tag}>{value}</{tag}>" for tag, value in tags) + "</bndbox>"


def build_voc_xml(object_xml=None, header_xml=VOC_SIZE, name="lynx"):
    return (
        f'<?xml version="1.0"?>\n<annotation>{header_xml}\n<object><name>{name}</name>\n'
        f"{build_bndbox() if object_xml is None else object_xml}</object></annotation>\n"
    )


def write_and_read_labels(directory, files, selected_path="", image_paths=("a.jpg",)):
    """Write `files` (relative path -> text or bytes) to `directory`, and read `selected_path`."""
    for name, content in files.items():
        path = directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_labels(directory / selected_path, lambda: image_paths)


def get_boxes_by_image(label_file):
    """Return (name, xywh) pairs by image path, scaled to 200 by 100 pixels."""
    return {
        image.file: [
            (labeled.name, tuple(round(value, 6) for value in labeled.box.xywh))
            for labeled in image.scale_boxes(200, 100)
        ]
        for image in label_file.images
    }
