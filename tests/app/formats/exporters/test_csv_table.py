import csv

from app.ecology.analysis import ImageEventIndex
from app.formats.exporters.csv_table import COLUMNS, write_csv
from tests.support.factories.image_results import RESULTS
from tests.support.helpers import read_csv


def test_write_csv_writes_one_row_per_box_and_per_blank_or_failed_image(tmp_path):
    output_path = tmp_path / "out.csv"
    write_csv(RESULTS, {"雪豹": "Panthera uncia"}, output_path, ImageEventIndex())
    rows = read_csv(output_path)
    columns = ("status", "timestamp", "label", "score", "x", "image_width", "reviewed", "model")
    assert [[row[column] for column in columns] for row in rows] == [
        ["blank", "", "", "", "", "640", "false", "m"],
        ["failed", "", "", "", "", "", "false", "m"],
        ["detected", "2021-04-11T20:43:09", "雪豹", "0.9", "1.3", "640", "false", "m"],
        ["detected", "2021-04-11T20:43:09", "'=1+1", "1.0", "50", "640", "true", "user"],
    ]
    assert rows[2]["scientific_name"] == "Panthera uncia"
    assert output_path.read_bytes().startswith(b"\xef\xbb\xbffolder,file,")


def test_write_csv_writes_one_cell_per_column(tmp_path):
    output_path = tmp_path / "out.csv"
    write_csv(RESULTS, {}, output_path, ImageEventIndex())
    with output_path.open(encoding="utf-8-sig", newline="") as file:
        assert {len(row) for row in csv.reader(file)} == {len(COLUMNS)}
