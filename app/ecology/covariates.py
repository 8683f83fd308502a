"""Selects the covariates that an output may hold, and combines those of several deployments.

An output with rounded coordinates withholds each covariate that could state a position, identify a
resident or unlock a camera. The test applies to a whole column, by its heading and by its values.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from app.domain.survey import DeploymentRecord
from app.domain.text import convert_to_words, make_name_key

type _Cell = tuple[str, tuple[float, float] | None]  # a value, and the coordinates of its row

VALUE_SEPARATOR = "; "
# UTM, national grids and degrees all need this many digits to be finer than the rounding.
_MIN_POSITION_DIGIT_COUNT = 5
# A number this close to the latitude or longitude of most rows is a copy of it.
_MAX_COPY_DIFFERENCE_DEGREES = 0.02

# Coordinates, grid references, place names, and free text, which may give directions.
_LOCATION_HEADING_PATTERN = re.compile(
    r"\b(utm|ups|mgrs|gps|gnss|wgs|osgb|ngr|qds|qdgc|pentad|h3|wkt|geom|geohash|w3w|what ?3 ?words"
    r"|plus ?code|coord|koord|eastings?|northings?|rechtswert|hochwert|latitud|longitud|lintang"
    r"|bujur|waypoint|grid ?(ref|cell|square|id|code)|maps?\b|url|links?\b|address|locali"
    r"|post ?code|landmark|directions|route|how to|ubicaci|emplacement|lokasi"
    r"|(field|site)?not[aei]z?(s|en)?\b|comm?ent|remar[kq]|(be|an|op)merk|observa[cç]|descri"
    r"|catatan|keterangan|maelezo|примечан|коммент)|备注|備註|備考|地点|地點|地名"
    r"|\b(lat|lon|lng)(?![a-z])"
    r"|^((exact|camera|trap|nearest|closest|name of( the)?) )?(location|position|place|site|point"
    r"|grid|cell|village|town|settlement|community|farm|ranch|property|sitio|lugar|finca|fazenda"
    r"|(stand)?ort|lieu)( ?(name|id|code|details|\d)| of( the)? \w+)?$"
    r"|\b(river|stream|trail|road|waterhole|lick|cave|den|nest|feature|local) name"
    r"|^(nearest|closest) (river|stream|trail|road|waterhole)$"
)
# People outside the survey's team, contact details, and the codes of a camera's lock.
_CONFIDENTIAL_HEADING_PATTERN = re.compile(
    r"\b((land|home)?(owner|holder)s?( names?)?$|farmer( name)?$|informant|propri?[eé]t[aá]i?r"
    r"|contact|e ?mail|(tele)?phone|tel\b|whats ?app|(pad)?locks?\b|pass ?(word|code)|pin\b"
    r"|combination|(key|gate|security|access) (code|number|no)\b)"
)
_EMAIL_PATTERN = re.compile(r"\w@[\w-]+\.\w")
# A sentence may give directions in any language, unless its column describes one of these topics.
_MIN_SENTENCE_WORD_COUNT = 6
_DESCRIPTIVE_HEADING_PATTERN = re.compile(
    r"\b(h[aá]bitat|veg|forest|land ?(use|cover)|substrate|soil|bait|lure|model|setting|weather)"
)
# These name an axis only above numbers: `Bait Y/N` is not one.
_AXIS_HEADING_PATTERN = re.compile(
    r"\b([xyen]|long|east|north|west|south|este|norte|ost|nord|deg|min|sec|minutes|seconds)(?![a-z])"
)
# Quantities whose many digits are no position.
_MEASUREMENT_HEADING_PATTERN = re.compile(
    r"\b(dist|elev|alt\b|altit|altur|height|depth|slope|aspect|bearing|heading|azimuth|tilt|angle"
    r"|cover|canopy|ndvi|evi\b|index|density|area\b|rain|precip|temp|delay|interval|duration|effort)"
)
# A measurement is far smaller than a projected coordinate, and may have a unit.
_MEASUREMENT_PATTERN = re.compile(r"[-+<>~]?(\d{1,5}|\d\d?[ ,.]\d{3})([.,]\d+)? ?[^\d]{0,6}")
_IDENTIFIER_HEADING_PATTERN = re.compile(
    r"\b(model|make\b|serial|firmware|card\b|season|session|year|(camera|cam) (type|id))"
)
# Angles with minutes, a pair of decimals, links, what3words addresses and plus codes.
_POSITION_VALUE_PATTERN = re.compile(
    r"\d ?[°º˚] ?\d+([.,]\d+)? ?['\u2032\u2019]"
    r"|\d[.,]\d{2,} ?°? ?[NS]?[,;/ ] ?[-\u2212EW]? ?\d+[.,]\d{2}"
    r"|\d[.,]\d{2,} ?° ?[NSEW]\b|\d{6,7} ?m?E?[,;/ ]+N? ?\d{6,7}|://|www\.|geo:"
    r"|[^\W\d]{3,}\.[^\W\d]{3,}\.[^\W\d]{3,}|\b[2-9CFGHJMPQRVWX]{4,8}\+[2-9CFGHJMPQRVWX]{2}",
    re.IGNORECASE,
)
# Three decimals, or a code of letters and digits such as a grid square or a geohash.
_PRECISE_VALUE_PATTERN = re.compile(
    r"\d[.,]\d{3}|\b(?=\w*\d)(?=\w*[^\W\d])[^\W_]{6,}\b|\d ?°? \d\d? ?[NSEW]\b"
    r"|\b[NSEW] ?\d+°? \d|\b[A-Z]{2} ?\d\d \d\d\b|\b\d\d[C-X] ?[A-Z]{2}\b"
)
_DATE_PATTERN = re.compile(
    r"\b((19|20)\d\d[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](19|20)?\d\d"
    r"|\d\d?[- ][A-Za-z]{3,9}[- ](19|20)\d\d)([ T]\d\d?:\d\d(:\d\d)?)?\b"
)
_NUMBER_PATTERN = re.compile(r"[-+\u2212]?\d[\d ]*([.,]\d+)?")
_DECIMAL_PATTERN = re.compile(r"\d+[.,]\d{2,}")


@dataclass(frozen=True)
class CovariateSelection:
    names: Sequence[str]  # in the order of the field sheet's columns
    withheld_names: Sequence[str]

    def combine_values(self, sources: Iterable[Mapping[str, str]]) -> dict[str, str]:
        """Return the distinct values of each of `names` in `sources`, joined, or "" for none."""
        values = _group_values(sources)
        return {name: VALUE_SEPARATOR.join(values[make_name_key(name)]) for name in self.names}


def select_covariates(records: Sequence[DeploymentRecord], is_exact: bool) -> CovariateSelection:
    """Return the covariates of `records`. Unless `is_exact`, sensitive ones are withheld."""
    spellings: dict[str, str] = {}
    values = defaultdict[str, list[_Cell]](list)
    for record in records:
        for name, value in record.covariates.items():
            spelling = spellings.setdefault(make_name_key(name), name)
            values[spelling] += [(value, record.coordinates)] if value else []
    withheld_names = [
        name
        for name, cells in values.items()
        if not is_exact
        and (is_location_column(name, cells) or _is_confidential_column(name, cells))
    ]
    return CovariateSelection(
        [name for name in values if name not in withheld_names], withheld_names
    )


def find_constant_covariates(records: Iterable[DeploymentRecord]) -> frozendict[str, str]:
    """Return the covariates that have a single value among `records`."""
    sources = [record.covariates for record in records]
    values = _group_values(sources)
    return frozendict(
        (name, value)
        for source in sources
        for name, value in source.items()
        if len(values[make_name_key(name)]) == 1
    )


def has_position(text: str) -> bool:
    """Return whether `text` holds coordinates, or a link or code that resolves to them."""
    return bool(_POSITION_VALUE_PATTERN.search(_DATE_PATTERN.sub("", text)))


def is_location_column(heading: str, cells: Sequence[_Cell]) -> bool:
    """Return whether a column could state a position."""
    words = convert_to_words(heading)
    values = [_DATE_PATTERN.sub("", value) for value, _ in cells]
    if any(has_position(value) for value, _ in cells):
        return True
    if _LOCATION_HEADING_PATTERN.search(words):
        return True
    if 2 * sum(_is_near_coordinate(*cell) for cell in cells) > len(cells):
        return True
    has_axis = bool(_AXIS_HEADING_PATTERN.search(words))
    if _IDENTIFIER_HEADING_PATTERN.search(words) and not has_axis:
        return False
    if _MEASUREMENT_HEADING_PATTERN.search(words):
        values = [value for value in values if not _MEASUREMENT_PATTERN.fullmatch(value)]
    return bool(
        (has_axis and any(map(_NUMBER_PATTERN.fullmatch, values)))
        or any(map(_PRECISE_VALUE_PATTERN.search, values))
        or any(sum(map(str.isdecimal, value)) >= _MIN_POSITION_DIGIT_COUNT for value in values)
    )


def _is_confidential_column(heading: str, cells: Sequence[_Cell]) -> bool:
    """Return whether a column could hold personal data, a lock's code or free text."""
    words = convert_to_words(heading)
    max_word_count = max((len(value.split()) for value, _ in cells), default=0)
    is_descriptive = _DESCRIPTIVE_HEADING_PATTERN.search(words)
    return bool(
        _CONFIDENTIAL_HEADING_PATTERN.search(words)
        or any(_EMAIL_PATTERN.search(value) for value, _ in cells)
        or (max_word_count >= _MIN_SENTENCE_WORD_COUNT and not is_descriptive)
    )


def _is_near_coordinate(value: str, coordinates: tuple[float, float] | None) -> bool:
    return any(
        abs(float(number.replace(",", ".")) - abs(degrees)) < _MAX_COPY_DIFFERENCE_DEGREES
        for number in _DECIMAL_PATTERN.findall(value)
        for degrees in coordinates or ()
    )


def _group_values(sources: Iterable[Mapping[str, str]]) -> dict[str, dict[str, None]]:
    """Return the ordered set of non-empty values of each covariate, by its name key."""
    values: dict[str, dict[str, None]] = defaultdict(dict)
    for source in sources:
        for name, value in source.items():
            if value:
                values[make_name_key(name)][value] = None
    return values
