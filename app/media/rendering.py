"""Heatmap overlays and brightness and contrast adjustment."""

from PIL import Image, ImageDraw, ImageFont, ImageOps

DEFAULT_OPACITY = 0.55
# The captions of the two ends of the color scale.
LEGEND_CAPTIONS = ("No support", "Most support")
# A narrower image has no room for a legible legend.
MIN_LEGEND_IMAGE_WIDTH = 400


def colorize_heatmap(heatmap: Image.Image) -> Image.Image:
    """Map the grayscale `heatmap` to colors of increasing luminance, readable without hue."""
    return ImageOps.colorize(heatmap, black="#140b34", mid="#dd513a", white="#fcf45a")


def create_color_scale(width: int, height: int) -> Image.Image:
    """Return the colors of `colorize_heatmap`, from the lowest value at the left to the highest."""
    gradient = Image.linear_gradient("L").transpose(Image.Transpose.TRANSPOSE)
    return colorize_heatmap(gradient.resize((width, height)))


def overlay_heatmap(image: Image.Image, heatmap: Image.Image, opacity: float) -> Image.Image:
    """Blend `heatmap` into `image`, and add a legend in the top corner that has less heat."""
    overlay = Image.blend(
        image, colorize_heatmap(heatmap).resize(image.size, Image.Resampling.BILINEAR), opacity
    )
    if image.width >= MIN_LEGEND_IMAGE_WIDTH:
        legend = _create_legend(font_size=max(13, image.width // 64))
        left_heat, right_heat = heatmap.resize((2, 2), Image.Resampling.BOX).tobytes()[:2]
        overlay.paste(legend, (0 if left_heat <= right_heat else image.width - legend.width, 0))
    return overlay


def _create_legend(font_size: int) -> Image.Image:
    margin, scale_width = font_size // 2, 14 * font_size
    legend = Image.new("RGB", (scale_width + 2 * margin, 2 * font_size + 2 * margin), "#404040")
    legend.paste(create_color_scale(scale_width, 2 * font_size // 3), (margin, margin))
    draw, font = ImageDraw.Draw(legend), ImageFont.load_default(font_size)
    for caption, x, anchor in zip(
        LEGEND_CAPTIONS, (margin, margin + scale_width), ("lt", "rt"), strict=True
    ):
        draw.text((x, margin + font_size), caption, "white", font, anchor)
    return legend


def adjust_brightness_contrast(
    image: Image.Image, brightness: float, contrast: float
) -> Image.Image:
    """Apply `brightness` and `contrast`, both from -1 to 1, to the RGB `image`.

    `brightness` is a gamma correction, so it lifts shadows without clipping highlights.
    """
    if not brightness and not contrast:
        return image
    gamma_curve = ((level / 255) ** 4**-brightness for level in range(256))
    lookup_table = [
        round(255 * min(max(0.5 + (value - 0.5) * 3**contrast, 0), 1)) for value in gamma_curve
    ]
    return image.point(3 * lookup_table)
