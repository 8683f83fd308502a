"""Saving an image with a Grad-CAM heatmap overlay as PNG."""

from pathlib import Path

from PIL import Image, ImageDraw, PngImagePlugin

from app.domain.records import Box
from app.media.images import DecodedImage
from app.media.originals import HEATMAP_SOFTWARE_TAG
from app.media.rendering import overlay_heatmap
from app.workflows.project.lifecycle import Project
from app.workflows.project.outputs import check_output_file, write_output_file

validate_heatmap_path = check_output_file


def save_heatmap(
    project: Project,
    image: DecodedImage,
    heatmap: Image.Image,
    box: Box,
    opacity: float,
    output_path: Path,
    overwrite: bool = False,
) -> None:
    """Write `image` at its original size, blended with `heatmap` and with `box` outlined."""
    overlay = overlay_heatmap(image.pil_image, heatmap, opacity).resize((image.width, image.height))
    ImageDraw.Draw(overlay).rectangle(
        box.corners, outline="white", width=max(2, image.width // 400)
    )
    png_info = PngImagePlugin.PngInfo()
    png_info.add_text("Software", HEATMAP_SOFTWARE_TAG)
    # The source image's metadata may contain GPS coordinates.
    overlay.info.clear()
    with write_output_file(project, output_path, overwrite) as temporary_path:
        overlay.save(temporary_path, "PNG", pnginfo=png_info, compress_level=3)
