"""A montage of the images on which a run made the most errors."""

from collections import Counter

from PIL import Image, ImageDraw

from app.domain.records import Box
from tests.benchmarks.scoring import match_rows, parse_xywh

TILE_WIDTH, TILE_HEIGHT = 480, 360
GRID_SIZE = 4


def write_error_montage(gt_boxes, rows, image_directory, output_path):
    """Draw `gt_boxes` in yellow, true positives in cyan and false positives in red."""
    outcomes = [
        (row, gt_box is not None and row["label"] == gt_box.class_name)
        for row, gt_box in match_rows(gt_boxes, rows)
    ]
    # A missed box counts 1, and a false positive counts its score.
    errors = Counter(box.image_id for box in gt_boxes)
    for row, is_correct in outcomes:
        errors[row["file"]] += -1 if is_correct else float(row["score"])
    montage = Image.new("RGB", (GRID_SIZE * TILE_WIDTH, GRID_SIZE * TILE_HEIGHT))
    for index, (file_name, _) in enumerate(errors.most_common(GRID_SIZE**2)):
        with Image.open(image_directory / file_name) as image:
            tile = image.convert("RGB").resize((TILE_WIDTH, TILE_HEIGHT))
            scale = TILE_WIDTH / image.width, TILE_HEIGHT / image.height
        draw = ImageDraw.Draw(tile)
        overlays = [(box.xywh, "", "yellow") for box in gt_boxes if box.image_id == file_name]
        overlays += [
            (parse_xywh(row), f"{row['label']} {row['score'][:4]}", "cyan" if is_correct else "red")
            for row, is_correct in outcomes
            if row["file"] == file_name
        ]
        for xywh, caption, color in overlays:
            corners = Box(*xywh).scale_coordinates(*scale).corners
            draw.rectangle(corners, outline=color)
            draw.text(corners[:2], caption, fill=color, font_size=14)
        draw.text((2, 2), file_name, fill="white", font_size=14)
        montage.paste(tile, (index % GRID_SIZE * TILE_WIDTH, index // GRID_SIZE * TILE_HEIGHT))
    output_path.parent.mkdir(parents=True, exist_ok=True)
    montage.save(output_path)
