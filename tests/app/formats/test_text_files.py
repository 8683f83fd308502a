import locale

import pytest

from app.errors import UserError
from app.formats.text_files import read_text_file

WESTERN_NAMES = ["Rivière", "Estación", "São João", "Conceição", "Cañón", "Größe", "Cœur", "1°"]


def assert_round_trip(tmp_path, name, encoding):
    text = f"Station,Latitude,Longitude\n{name},1.4123,28.5312\n"
    (tmp_path / "sheet.csv").write_text(text, encoding=encoding, newline="\r\n")
    assert read_text_file(tmp_path / "sheet.csv") == text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
def test_read_text_file_decodes_short_western_table(tmp_path, encoding):
    for name in WESTERN_NAMES:
        assert_round_trip(tmp_path, name, encoding)


@pytest.mark.parametrize(
    ("name", "encoding"),
    [("Хребет", "cp1251"), ("ลำห้วย", "cp874"), ("尾根", "cp932"), ("ស្ទឹង", "utf-16")],
)
def test_read_text_file_decodes_other_scripts(tmp_path, name, encoding):
    assert_round_trip(tmp_path, name, encoding)


@pytest.mark.parametrize(
    ("name", "encoding"),
    [("水源地", "cp936"), ("Łąka", "cp1250"), ("Řeka", "cp1250"), ("Şelale", "cp1254")],
)
def test_read_text_file_decodes_system_code_page(tmp_path, monkeypatch, name, encoding):
    monkeypatch.setattr(locale, "getencoding", lambda: encoding)
    assert_round_trip(tmp_path, name, encoding)


def test_read_text_file_examines_whole_file(tmp_path):
    assert_round_trip(tmp_path, "ridge,1,2\n" * 25_000 + "Rivière", "cp1252")


@pytest.mark.parametrize("content", [bytes(range(256)), "Rivière".encode("utf-16")[:-1]])
def test_read_text_file_rejects_binary_or_truncated_file(tmp_path, content):
    (tmp_path / "sheet.csv").write_bytes(content)
    with pytest.raises(UserError, match="cannot be read as text"):
        read_text_file(tmp_path / "sheet.csv")
