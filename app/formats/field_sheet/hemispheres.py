"""Hemisphere names in the headings and cells of a field sheet."""

import re
import unicodedata

# English, Spanish, Portuguese, French, German, Dutch and Indonesian, without accents.
_NAMES_BY_HEMISPHERE = {
    "N": "n north northern norte nord noord lu utara",
    "S": "s south southern sur sul sud sued zuid ls selatan",
    "E": "e east eastern este l leste est ost oost bt timur",
    "W": "w west western o oeste ouest bb barat",
}
_HEMISPHERES_BY_NAME = {
    name: hemisphere for hemisphere, names in _NAMES_BY_HEMISPHERE.items() for name in names.split()
}
HEMISPHERE_PATTERN = "|".join(_HEMISPHERES_BY_NAME)
# Brackets that explain the signs, as in `Latitude (S is negative)`, name no hemisphere.
_SIGN_LEGEND_PATTERN = re.compile(
    r"negati|minus|±|\+ ?/ ?-|[(\[,=] ?[-\u2212](?!\d)|[-\u2212] ?[)\]=]", re.IGNORECASE
)
# Letters that name no hemisphere: an example, the seconds of `D M S`, a conjunction, an article.
_FALSE_NAME_PATTERN = re.compile(
    r"\b(e ?g|ex|ej|example)\b.*|\b(m|min) s\b"
    rf"|\b[eol] (?!({HEMISPHERE_PATTERN}|dd|dms|wgs|long?|longitude?)\b)(?=[a-z])"
)
_GERMAN_HEADING_PATTERN = re.compile(r"datum|kamera|standort|bemerkung|\b(breite|hohe)\b")


def convert_to_ascii_words(text: str) -> str:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=GPS)(?=L)|[°º\u2010-\u2015]", " ", text[:80])
    unaccented = unicodedata.normalize("NFKD", spaced).encode("ascii", "ignore").decode()
    return " ".join(re.findall(r"[a-z0-9]+", unaccented.lower()))


def parse_hemisphere_names(text: str) -> str:
    """Return the letters of the hemispheres in `text`, or "" if it contains any other word."""
    words = convert_to_ascii_words(re.sub("^([NS])([EWO])$", r"\1 \2", text)).split()
    letters = [_HEMISPHERES_BY_NAME.get(word, "") for word in words]
    return "".join(letters) if all(letters) else ""


def parse_heading_hemisphere(heading: str) -> str:
    """Return the letter of the one hemisphere that `heading` names, like `Latitud (Sur)`, or ""."""
    if _SIGN_LEGEND_PATTERN.search(heading):
        heading = re.sub(r"[(\[].*", "", heading)
    # A lower-case o in brackets is a typed degree sign.
    words = _FALSE_NAME_PATTERN.sub(
        "", convert_to_ascii_words(re.sub(r"\(o(?![a-z])", "", heading))
    )
    letters = {_HEMISPHERES_BY_NAME[word] for word in words.split() if word in _HEMISPHERES_BY_NAME}
    return letters.pop() if len(letters) == 1 else ""


def has_german_heading(headings: list[str]) -> bool:
    return any(_GERMAN_HEADING_PATTERN.search(convert_to_ascii_words(text)) for text in headings)


def translate_german_east(text: str) -> str:
    """Replace `O` with `E` in `text`. It is west (oeste, ouest) except in German (Ost)."""
    return re.sub(r"(?<![^\W\d_º])O(?![^\W\d_])", "E", text)
