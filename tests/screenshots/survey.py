"""The survey in the manual's screenshots: Snapshot Serengeti images, arranged as six stations.

The source files have no timestamps, so each copy gets the time printed in the image, as read by a
model. The stations and the field sheet are synthetic.
"""

from PIL import Image

from tests.support.factories.camera_files import build_exif
from tests.support.helpers import DATA_DIRECTORY

POOL_DIRECTORY = DATA_DIRECTORY / "serengeti" / "pool"
# {station: {date and minute in 2010: {image number: second}}}
BURSTS = {
    "Acacia": {
        "07:20 14:40": {9: 44},
        "07:20 14:49": {42: 34},
        "07:20 15:19": {1: 25},
        "07:25 10:49": {49: 11},
        "07:26 10:29": {63: 31},
        "07:31 10:27": {57: 46},
    },
    "Burn": {
        "08:01 13:10": {16: 20},
        "08:04 14:26": {50: 14},
        "08:17 13:43": {39: 21, 32: 22, 69: 22},
    },
    "Plain": {
        "07:21 08:55": {45: 28},
        "07:22 14:18": {59: 14},
        "07:29 22:17": {64: 52},
        "07:30 14:34": {13: 22},
        "07:31 06:48": {51: 53},
        "08:01 14:54": {40: 39},
        "08:02 17:42": {14: 15, 8: 16, 68: 16},
        "08:04 18:01": {5: 26},
        "08:07 18:36": {33: 50},
    },
    "Slope": {
        "07:30 14:58": {53: 43, 67: 43, 54: 44},
        "07:30 16:42": {11: 44, 65: 45},
        "08:01 12:03": {6: 11},
        "08:06 12:57": {26: 32},
        "08:08 12:16": {4: 19, 17: 20, 28: 21},
    },
    "Thicket": {
        "07:23 20:00": {31: 25},
        "07:25 00:53": {70: 51},
        "07:28 21:59": {46: 14},
        "07:30 22:45": {25: 39},
        "08:09 00:32": {48: 31, 36: 33, 30: 34},
        "08:15 19:36": {38: 27, 7: 28, 18: 28},
    },
    "Woodland": {
        "08:04 08:43": {19: 15, 43: 15},
        "08:04 12:58": {34: 10, 60: 10, 24: 11},
        "08:18 16:44": {56: 12, 58: 12, 27: 13},
    },
}
FIELD_SHEET = """\
Station,Latitude,Longitude,Setup date,Retrieval date,Problem1_from,Problem1_to
Acacia,-2.412,34.781,2010-07-19,2010-08-20,,
Burn,-2.455,34.842,2010-07-19,2010-08-20,2010-07-24,2010-07-29
Plain,-2.471,34.915,2010-07-19,2010-08-20,,
Slope,-2.418,34.893,2010-07-20,2010-08-21,,
Thicket,-2.463,34.752,2010-07-20,2010-08-21,,
Woodland,-2.431,34.706,2010-07-20,2010-08-21,,
"""


def format_file_name(image_number):
    return f"IMG_{image_number:04}.JPG"


def write_survey(output_directory):
    """Write the survey, and return the directory to scan and the path of the field sheet."""
    source_directory = output_directory / "Cards"
    for station, bursts in BURSTS.items():
        (source_directory / station).mkdir(parents=True)
        for minute, seconds_by_image in bursts.items():
            for image_number, second in seconds_by_image.items():
                path = source_directory / station / format_file_name(image_number)
                with Image.open(POOL_DIRECTORY / f"{image_number:04}.jpg") as image:
                    image.save(path, quality="keep", exif=build_exif(f"2010:{minute}:{second:02}"))
    field_sheet_path = output_directory / "Field sheet.csv"
    field_sheet_path.write_text(FIELD_SHEET)
    return source_directory, field_sheet_path
