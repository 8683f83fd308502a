"""File name suffixes of the known formats, shared by the readers and the file dialogs."""

YAML_SUFFIXES = (".yaml", ".yml")
LABEL_SUFFIXES = (".json", ".xml", ".txt", *YAML_SUFFIXES, ".names")
FIELD_SHEET_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xlsm")
VIDEO_SUFFIXES = (
    ".mp4", ".avi", ".mov", ".m4v", ".mkv", ".mpg", ".mpeg",
    ".mts", ".m2ts", ".wmv", ".asf", ".3gp", ".webm",
)  # fmt: skip
UNSUPPORTED_IMAGE_SUFFIXES = (
    ".heic", ".heif", ".avif", ".gif", ".jxl", ".jp2", ".dng",
    ".cr2", ".cr3", ".nef", ".arw", ".orf", ".rw2", ".raf",
)  # fmt: skip
