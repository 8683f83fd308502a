"""Recognition of the labels and species names that denote a person."""

import re
import unicodedata
from functools import lru_cache

from app.domain.records import ANIMAL, PERSON, VEHICLE
from app.domain.text import make_name_key

HUMAN_SCIENTIFIC_NAME = "Homo sapiens"

# Synonyms of the category `person`, separated by commas, with one language or two on each line.
_SYNONYMS = """
    person, people, human, human being, homo, homo sapiens, homo sapien, h sapiens,
    homo sapiens sapiens, homo sp, homo species, modern human, man, men, woman, women, child,
    children, boy, girl, pedestrian, homosapien,
    personne, humain, être humain, êtres humains, homme, femme, enfant, gens, piéton,
    persona, humano, humana, ser humano, seres humanos, gente, hombre, mujer, mujeres, niño, niña,
    pessoa, homem, homens, mulher, mulheres, criança,
    mensch, menschen, personen, leute, mens, mensen, persoon,
    persone, umano, umani, essere umano, esseri umani, uomo, uomini,
    människa, människor, menneske, mennesker, personer, ihminen, ihmiset,
    człowiek, ludzie, osoba, člověk, lidé, ember, insan, άνθρωπος,
    человек, люди, людина, хүн,
    mtu, watu, binadamu, olona, umuntu, abantu,
    orang, manusia, tao, người, con người,
    人, 人类, 人類, 智人, 人間, 人物, 行人, ヒト, 사람, 인간,
    คน, มนุษย์, មនុស្ស, ຄົນ, ມະນຸດ, လူ,
    मानव, मनुष्य, इंसान, व्यक्ति, मान्छे, मानिस, মানুষ, إنسان, شخص, بشر, أشخاص
"""
# Kinds of people, which a survey may count separately, and so are kept as species.
_ROLES = """
    ranger, park ranger, guard, patrol, hunter, poacher, tourist, visitor, hiker, walker, jogger,
    cyclist, biker, mountain biker, skier, rider, horse rider, horseback rider, dog walker,
    researcher, staff, field staff, park staff, field team, research team, setup team,
    camera trapper, villager, herder, herdsman, farmer, fisherman, fishermen, logger, miner,
    trespasser, intruder, soldier, bicycle rider, motorcyclist, pastoralist,
    chasseur, braconnier, touriste, randonneur, chercheur, écogarde, villageois,
    cazador, cazadores, cazador furtivo, turista, guardaparque, guardabosque, investigador,
    investigadores, caçador, caçadores, pesquisador, pesquisadores,
    jäger, wilderer, spaziergänger, jangili, majangili, mwindaji, pemburu
"""
# Words that qualify a person without making the name that of another organism.
_QUALIFIERS = """
    a, an, the, adult, young, male, female, local, unknown, unidentified, other, non,
    resident, group, of, activity, presence, disturbance, sign, setup, maintenance, walking
"""
# Words that denote a person in any phrase without an exception, as in `Human-Park Ranger`.
_UNAMBIGUOUS_KEYS = frozenset(
    ["human", "people", "person", "humain", "humaine", "personne", "humano", "humana", "manusia"]
)
_EXCEPTION_KEYS = frozenset(["louse", "lice", "flea", "fly", "botfly", "mite", "habituated"])
# Separators of alternative names, as in `Human (Homo sapiens)`, and of objects that share a box.
_PART_SEPARATOR = re.compile(r"[()\[\]/\\|,;:+&>]|\s[-\u2013\u2014]\s|\b(?:with|and|or|on|in)\b")
# `Non-human` and `no person` state the opposite.
_NEGATION_KEYS = frozenset(["non", "not", "no", "without"])


@lru_cache(maxsize=4096)
def resolve_category(label: str) -> str | None:
    """Return the category that `label` denotes, or None if it is the name of a species."""
    if (key := make_name_key(label)) in (ANIMAL, VEHICLE):
        return key
    parts = _split_parts(label)
    return PERSON if parts and all(_is_listed(part, _SYNONYM_KEYS) for part in parts) else None


def is_person(name: str, scientific_name: str = "") -> bool:
    """Return whether the label or species `name` denotes a person of any kind."""
    return _denotes_person(name) or _denotes_person(scientific_name)


@lru_cache(maxsize=4096)
def _denotes_person(name: str) -> bool:
    return any(
        _is_listed(part, _PERSON_KEYS) or _is_qualified_person(part) for part in _split_parts(name)
    )


def _is_qualified_person(part: str) -> bool:
    """Return whether `part` is like `adult human` or `human hunter`, and unlike `human louse`."""
    words = part.split()
    if words[0] in _NEGATION_KEYS:
        return False
    for index, word in enumerate(words):
        if _is_listed(word, _UNAMBIGUOUS_KEYS):
            return _NEGATION_KEYS.isdisjoint(words[:index]) and not any(
                _is_listed(other, _EXCEPTION_KEYS) for other in words
            )
    return "homo sapiens" in part or (
        any(_is_listed(word, _PERSON_KEYS) for word in words)
        and all(_is_listed(word, _PERSON_KEYS) or word in _QUALIFIER_KEYS for word in words)
    )


def _is_listed(key: str, keys: frozenset[str]) -> bool:
    return key in keys or key.removesuffix("s") in keys


def _split_parts(name: str) -> list[str]:
    parts = _PART_SEPARATOR.split(make_name_key(name).replace("_", " "))
    return [key for part in parts if (key := _make_key(part))]


def _make_key(text: str) -> str:
    """Return the words of `text` without case, accents, digits and punctuation."""
    decomposed = re.sub(r"[\u0300-\u036f]", "", unicodedata.normalize("NFKD", make_name_key(text)))
    letters = (char if unicodedata.category(char)[0] in "LM" else " " for char in decomposed)
    return " ".join("".join(letters).split())


_SYNONYM_KEYS = frozenset(map(_make_key, _SYNONYMS.split(",")))
_PERSON_KEYS = _SYNONYM_KEYS | frozenset(map(_make_key, _ROLES.split(",")))
_QUALIFIER_KEYS = frozenset(map(_make_key, _QUALIFIERS.split(",")))
