import re

import pytest

from app.errors import UserError
from app.gui.shell import manual_pages
from app.gui.shell.manual_pages import load_manual_page, load_manual_pages, render_markdown


def test_every_link_and_image_of_the_manual_has_a_target():
    broken_links = []
    for page in load_manual_pages():
        for link in re.findall(r'(?:href|src)="([^"]*)"', render_markdown(page.text)):
            file_name, _, anchor = link.partition("#")
            path = page.path.parent / file_name if file_name else page.path
            if not path.is_file() or (
                anchor and f'id="{anchor}"' not in render_markdown(load_manual_page(path).text)
            ):
                broken_links.append(f"{page.path.name}: {link}")
    assert broken_links == []


def test_render_markdown_numbers_equal_anchors_and_escapes_html():
    html = render_markdown("# A survey's `results`\n\n## Keys\n\n## Keys\n\nVOC's <filename>")
    assert re.findall(r'id="([^"]*)"', html) == ["a-surveys-results", "keys", "keys-1"]
    assert "&lt;filename&gt;" in html


def test_missing_manual_raises_user_error(monkeypatch, tmp_path):
    monkeypatch.setattr(manual_pages, "MANUAL_DIRECTORY", tmp_path)
    with pytest.raises(UserError, match="Install RareCam again"):
        load_manual_pages()
