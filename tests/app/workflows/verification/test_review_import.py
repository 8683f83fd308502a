import csv

import pytest

from app.domain.records import ObservationDetails
from app.domain.review.fields import FieldDefinition, FieldType
from app.errors import UserError
from app.workflows.annotation.fields import save_field
from app.workflows.annotation.observations import list_burst_observations
from app.workflows.annotation.species import add_species, list_species_counts
from app.workflows.export.results import export_results
from app.workflows.verification.review_import import import_reviews
from tests.support.factories.answers import (
    add_burst,
    count_events,
    describe_observations,
    list_labels,
)
from tests.support.factories.examples import list_results
from tests.support.factories.surveys import FakeDetection


@pytest.fixture
def import_text(project, survey_builder, tmp_path):
    """A function that imports its text, into a survey of bursts [1, 2] and [3]."""
    add_burst(survey_builder, [FakeDetection(species="okapi")], [])
    add_burst(survey_builder, [])

    def write_and_import(text, encoding="utf-8"):
        path = tmp_path / "answers.csv"
        path.write_bytes(text.encode(encoding))
        return import_reviews(project, path)

    return write_and_import


def test_files_are_read_as_people_save_them(project, survey_builder, import_text):
    add_species(project, "bongo", "Tragelaphus eurycerus")
    for text, encoding in (
        ("file,label\nridge/1.jpg,bongo\n", "utf-8-sig"),
        ("sep=;\r\nMay survey\r\n\r\nLabel;File\r\n Bongo ;ridge\\1.JPG\r\n;\r\n", "cp1252"),
        ("File name\tSpecies\tcount\n./ridge/1.jpg\tTragelaphus eurycerus\tNA\n", "utf-16"),
        (f"file,label,label\n{survey_builder.directory}/ridge/1.jpg,,bongo\n", "utf-8"),
        ("file,label\nE:\\cards\\ridge\\1.jpg,bongo\nridge/3.jpg,\n", "utf-8"),
        ("file,label\n1.jpg,bongo; not okapi\n2.jpg,Empty.\n", "utf-8"),
        (f"file,label,sha256\nmoved.jpg,bongo,{list_results(project)[0].sha256}\n", "utf-8"),
    ):
        import_text(text, encoding)
        assert list_labels(project) == ["bongo BONGO", "blank", "blank"], text
        project.history.undo()


def test_one_bad_row_imports_nothing(project, survey_builder, import_text):
    survey_builder.add_image(station="river")
    with project.catalogue.begin_write() as session:
        survey_builder.add_location(session, "river", "river/1.jpg", image_id=4, size=1)
        survey_builder.add_location(session, "river", "river/0.jpg", failure="empty", size=0)
    for row, expected_message in (
        ("ridge/9.jpg,okapi,", "is not a scanned photo"),
        ("elsewhere/ridge/1.jpg,okapi,", "is not a scanned photo"),
        ("1.jpg,okapi,", "matches several photos"),
        ("river/0.jpg,okapi,", "could not be read"),
        (",okapi,", "has a label but no file"),
        ("ridge/1.jpg,not okpi,", "no species called “okpi”"),
        ("ridge/1.jpg,yes,", "is not a label"),
        ("ridge/1.jpg,not blank,", "is not a label"),
        ("ridge/1.jpg,okapi?,", "is a guess"),
        ("ridge/1.jpg,okapi,two", "has the count “two”"),
        ("ridge/1.jpg,okapi,0", "has a count of 0"),
        ("ridge/1.jpg,okapi,1,2", "more cells than there are headings"),
        ("ridge/3.jpg,blank,", "contradict each other"),
    ):
        with pytest.raises(UserError, match=expected_message) as error_info:
            import_text(f"file,label,count\nridge/3.jpg,duiker,1\n{row}\n")
        assert "ow 3 of answers.csv" in str(error_info.value)
    with pytest.raises(UserError, match="lacks the columns"):
        import_text("file,probability\nridge/1.jpg,0.5\n")
    assert not project.history.undo_stack
    assert len(list_species_counts(project)) == 2


def test_details_are_stored_exported_and_safe_to_repeat(project, import_text, tmp_path):
    text = (
        "file,label,count,sex,life_stage,behaviour,individual,notes,reviewer\n"
        'ridge/3.jpg,céphalophe,1,male,adult,feeding,D7,"=limps, left\nhind leg",Amani\n'
        "ridge/3.jpg,Céphalophe,2.0,female,,,,,Amani\n"
    )
    assert import_text(text).new_species == ["céphalophe"]
    results = list_results(project)
    assert [item.details for item in results[2].observations] == [
        ObservationDetails(1, "male", "adult", "feeding", "D7", "=limps, left\nhind leg", "Amani"),
        ObservationDetails(2, "female", reviewer="Amani"),
    ]
    assert import_text(text).unchanged_count == 1
    assert list_results(project) == results
    assert len(project.history.undo_stack) == 1
    export_results(project, tmp_path / "results.csv", "csv")
    with (tmp_path / "results.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))[2:]
    assert [(row["label"], row["status"], row["reviewed"], row["count"]) for row in rows] == [
        ("céphalophe", "detected", "true", "1"),
        ("céphalophe", "detected", "true", "2"),
    ]
    assert rows[0]["notes"].startswith("'=limps")


def test_unreviewed_rows_of_the_csv_export_are_not_confirmed(project, import_text, tmp_path):
    export_results(project, tmp_path / "results.csv", "csv")
    with pytest.raises(UserError, match=r"Row 2 .* has a model's label"):
        import_text((tmp_path / "results.csv").read_text("utf-8-sig"))
    text = "file,label,nearest_species,reviewed\nridge/1.jpg,okapi,bongo,TRUE"
    assert import_text(text).burst_count == 1


def test_timelapse_export_is_imported_once(project, import_text):
    save_field(project, FieldDefinition("Temperature", FieldType.NUMBER))
    lines = (
        "RootFolder,File,RelativePath,DateTime,DeleteFlag,img_species,img_individual_count,Sex,"
        "img_temperature,img_problem,img_comment,img_analysst,img_publicity,img_empty,img_people,"
        "img_wildlife",
        "cards,1.jpg,ridge, 2026-05-01 12:00:00,false,Okapi,2,F,-3,Fog,,Amani,false,false,false,",
        "cards,1.jpg,ridge, 2026-05-01 12:00:00,false,Okapi,1,M,-3,,,Amani,true,false,false,true",
        "cards,2.jpg,ridge, 2026-05-01 12:00:01,false,,0,,-3,,gone,Amani,false,true,false,false",
        "cards,3.jpg,ridge, 2026-05-01 16:00:00,false,,0,,-3,,,,false,false,true,false",
        "cards,4.MP4,ridge, 2026-05-01 17:00:00,false,Okapi,0,,,,,,false,false,false,true",
        "cards,5.jpg,ridge, 2026-05-01 18:00:00,true,,0,,,,corrupt,,false,false,false,false",
    )
    summary = import_text("\r\n".join(lines), "utf-8-sig")
    assert (summary.video_row_count, summary.empty_row_count) == (1, 1)
    assert summary.ignored_columns == ["img_problem"]
    results = list_results(project)
    shared = {"reviewer": "Amani", "field_values": frozendict(Temperature="-3")}
    assert [item.details for item in results[0].observations] == [
        ObservationDetails(2, "F", notes="gone", **shared),
        ObservationDetails(1, "M", is_starred=True, **shared),
    ]
    assert count_events(project) == {"okapi": (1, 1, 3), "person": (1, 1, 1)}
    assert import_text("\r\n".join(lines), "utf-8-sig").unchanged_count == 2
    assert list_results(project) == results
    assert len(project.history.undo_stack) == 2


def test_timelapse_templates_name_species_in_several_ways(project, import_text):
    add_species(project, "bongo")
    for headings, cells, expected in (
        ("Okapi,Bongo", "0,3", ["bongo, 3"]),
        ("Species1,Count1,Species2,Count2", "okapi,2,bongo,0", ["okapi, 2", "bongo"]),
        ("Species,", '"okapi,bongo",', ["okapi", "bongo"]),
        ("Species", '"Duiker, blue"', ["Duiker, blue"]),
        ("animal,empty,Species", "true,false,", ["Unidentified animal"]),
        ("animal,empty", "false,true", ["blank"]),
        ("Species,Count,Sex,Wildlife", ",2,male,true", ["Unidentified animal, 2, male"]),
    ):
        import_text(f"File,RelativePath,Folder,{headings}\n3.JPG,cards\\ridge,2026,{cells}\n")
        assert describe_observations(project, [3]) == expected
        project.history.undo()


def test_timelapse_row_of_another_season_is_refused(project, import_text):
    header = "RootFolder,File,RelativePath,Date,Time,Species\n"
    with pytest.raises(UserError, match="is not a scanned photo of “2025”"):
        import_text(header + "2025,1.jpg,ridge, 03-Jun-2025, 09:00:00,okapi\n")
    import_text(header + "renamed,1.jpg,ridge, 01-May-2026, 12:00:00,okapi\n")
    assert describe_observations(project, [1]) == ["okapi"]


def test_timelapse_dates_are_compared_after_a_spreadsheet_rewrote_them(project, import_text):
    header = "RootFolder,File,RelativePath,DateTime,Species\n"
    for text in (
        "03/06/2025 09:00",
        "6/3/25 9:00 AM",
        "45811.375",
        "2025-06-03T09:00:00Z",
        "00:00.0",
    ):
        with pytest.raises(UserError, match="is not a scanned photo of “2025”"):
            import_text(f"{header}2025,2.jpg,ridge,{text},okapi\n")
    with pytest.raises(UserError, match="has another date than the scanned photo"):
        import_text(f"{header},2.jpg,ridge,03/06/2025 09:00,okapi\n")
    for root_name, text in (
        ("renamed", "01.05.2026 12:00"),
        ("renamed", "5/1/26 12:00 PM"),
        ("renamed", "1-May-26"),
        ("renamed", "46143.50001"),
        ("renamed", "2026-05-01T10:00:01.000Z"),
        ("", "2026-05-01 13:00:01"),
        ("cards", "03/06/2025 09:00"),
    ):
        assert import_text(f"{header}{root_name},2.jpg,ridge,{text},okapi\n").burst_count == 1


def test_answer_of_another_reviewer_is_kept_as_a_note(project, import_text):
    header = "file,label,count,sex,notes,reviewer\n"
    import_text(header + "3.jpg,okapi,2,female,limps,Bob\n")
    original_results = list_results(project)
    note = "Bob answered: okapi, 2, female"
    for cells, notes, reviewer, is_flagged in (
        ("okapi,1,male,night,Amani", f"limps; night; {note}", "Amani", True),
        ("okapi,3,,,", f"limps; {note}", "", True),
        ("bongo|not okapi,,,,Amani", f"limps; {note}", "Amani", True),
        ("blank,,,,Amani", f"limps; {note}", "Amani", True),
        ("okapi,2,F,night,Amani", "limps; night", "Bob; Amani", False),
        ("okapi,1,male,,bob", "limps", "bob", False),
    ):
        import_text(f"{header}3.jpg,{cells}\n")
        details = list_burst_observations(project, [3])[0].details
        assert (details.notes, details.reviewer) == (notes, reviewer), cells
        assert details.needs_second_opinion == is_flagged
        assert import_text(f"{header}3.jpg,{cells}\n").unchanged_count == 1
        project.history.undo()
        assert list_results(project) == original_results


def test_count_of_several_species_is_not_given_to_each(project, import_text):
    import_text('File,RelativePath,Species,Count\n3.jpg,ridge,"okapi,bongo",5\n')
    assert [item.details for item in list_burst_observations(project, [3])] == [
        ObservationDetails(notes="Count for okapi and bongo: 5")
    ] * 2


def test_total_is_never_added_to_its_parts(project, import_text):
    header = "file,label,count,sex\n"
    import_text(header + "3.jpg,okapi,3,\n")
    import_text(header + "3.jpg,okapi,2,female\n3.jpg,okapi,1,male\n")
    assert import_text(header + "3.jpg,okapi,3,\n").unchanged_count == 1
    with pytest.raises(UserError, match="add up to 3"):
        import_text(header + "3.jpg,okapi,5,\n")
    assert import_text(header + "3.jpg,okapi,2,male\n").corrected_count == 1
    assert describe_observations(project, [3]) == ["okapi, 2, female", "okapi, 2, male"]
