"""The pages of the manual, and their conversion from Markdown to HTML.

`MANUAL_DIRECTORY` is beside the `app` package in a checkout, in the wheel and in the bundle.
"""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from markdown_it import MarkdownIt

from app.errors import UserError

MANUAL_DIRECTORY = Path(__file__).resolve().parents[3] / "docs"
# These pages are listed first, in this order. The others follow by file name.
PAGE_ORDER = (
    "first-survey", "examples", "reviewing", "cards", "results", "privacy", "safety", "limits",
    "formats", "commands", "installing", "methods",
)  # fmt: skip


@dataclass(frozen=True)
class ManualPage:
    path: Path
    title: str
    text: str  # Markdown


def load_manual_pages() -> list[ManualPage]:
    ranks = {name: rank for rank, name in enumerate(PAGE_ORDER)}
    paths = sorted(
        MANUAL_DIRECTORY.glob("*.md"), key=lambda path: (ranks.get(path.stem, len(ranks)), path)
    )
    if not paths:
        raise UserError(f"The manual is missing from {MANUAL_DIRECTORY}. Install RareCam again.")
    return [*map(load_manual_page, paths)]


def load_manual_page(path: Path) -> ManualPage:
    text = path.read_text(encoding="utf-8")
    return ManualPage(path, text.partition("\n")[0].lstrip("# "), text)


def render_markdown(text: str) -> str:
    """Return `text` as HTML in which each heading has the anchor that GitHub gives it."""
    parser = MarkdownIt("commonmark", {"html": False}).enable("table")
    tokens = parser.parse(text)
    anchor_counts: Counter[str] = Counter()
    for token, next_token in pairwise(tokens):
        if token.type == "heading_open":
            anchor = re.sub(r"[^\w\- ]", "", next_token.content.lower()).replace(" ", "-")
            count = anchor_counts[anchor]
            token.attrSet("id", f"{anchor}-{count}" if count else anchor)
            anchor_counts[anchor] += 1
    html: str = parser.renderer.render(tokens, parser.options, {})
    return html
