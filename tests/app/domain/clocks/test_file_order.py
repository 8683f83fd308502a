import pytest

from app.domain.clocks.file_order import CameraFile, sort_directory_files


@pytest.mark.parametrize(
    "names",
    [
        ["9.jpg", "10.jpg", "11.jpg"],
        ["IMG_9998.JPG", "IMG_9999.JPG", "IMG_0001.JPG", "IMG_0002.JPG"],
        ["IMG_9985.JPG", "IMG_0007.JPG"],
        ["IMG_0001.JPG", "IMG_5000.JPG", "IMG_9000.JPG"],
        ["IMG_0001.JPG", "VID_0002.MP4", "IMG_0003.JPG"],
        ["20260302_105959.jpg", "20260302_110001.jpg", "20260303_090000.jpg"],
    ],
)
def test_files_are_sorted_as_the_camera_wrote_them(names):
    files = [CameraFile("/", name, camera_seconds=index) for index, name in enumerate(names)]
    assert sort_directory_files(sorted(files, reverse=True)) == files
