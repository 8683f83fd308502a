import pytest

from app.domain.people import is_person, resolve_category

SYNONYMS = [
    "person", "Persons", " HUMAN ", "humans", "People", "Homo sapiens", "homo_sapiens",
    "H. sapiens", "Homo sapiens sapiens", "Human (Homo sapiens)", "human_2", "Women", "Personnes",
    "être humain", "Etre humain", "Humanos", "pessoas", "Menschen", "Watu", "manusia", "người",
    "Человек", "人类", "មនុស្ស", "hu\u200bman", "HomoSapiens",
]  # fmt: skip
OTHER_PEOPLE = [
    "Rangers", "poacher", "human hunter", "Human-Tourist", "human_resident", "person on foot",
    "person with dog", "human and horse", "human/vehicle", "Unknown human", "Human activity",
    "Homo sapiens Linnaeus, 1758", "990a;mammalia;primates;hominidae;homo;sapiens;human",
    "Human-Park Ranger", "Human-Camera Trapper", "human_maintenance_crew", "two people",
    "Human non-staff", "person carrying firewood", "Actividad humana",
]  # fmt: skip
OTHER_SPECIES = [
    "human louse", "Old man banksia", "Old-man banksia", "Portuguese man o' war", "orang utan",
    "Orang-utan", "non-human", "Non human primate", "not person", "Hunter's hartebeest", "mandrill",
    "Pediculus humanus", "Homoptera", "mantis", "Sturgeon poacher", "人面蜘蛛", "Grey tinamou", "",
    "adult male", "unknown", "?", "Tinamus tao", "primate non-human", "dog without person",
    "human head lice", "Human-habituated gorilla",
]  # fmt: skip


@pytest.mark.parametrize("label", SYNONYMS)
def test_synonym_is_the_person_category(label):
    assert (resolve_category(label), is_person(label)) == ("person", True)


@pytest.mark.parametrize("label", OTHER_PEOPLE)
def test_kind_of_person_keeps_its_name(label):
    assert (resolve_category(label), is_person(label)) == (None, True)


@pytest.mark.parametrize("label", OTHER_SPECIES)
def test_name_that_only_resembles_a_person_is_a_species(label):
    assert (resolve_category(label), is_person(label)) == (None, False)


def test_scientific_name_makes_any_species_a_person():
    assert is_person("Maasai", "Homo sapiens")
    assert not is_person("Chimpanzee", "Pan troglodytes")
