"""Decides which levels and words may identify a person, and so must not be saved readably."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from fivefold.arrays import Array
from fivefold.summary import WarningDict
from fivefold.tables.cells.boolean import BOOLEAN_BY_YES_NO_WORD
from fivefold.tables.levels import fold_case_and_spaces
from fivefold.tables.rows import Rows

MIN_ANONYMOUS_COUNT = 5  # a value found in fewer rows or texts may identify one of them
MAX_CHOICE_LIST_LEVELS = 30  # more levels than this are seldom a fixed list of choices

_PERSON_NOUNS = set(
    """account address advisor agent applicant artist assigned assignee attendee author borrower
    buyer by caller candidate cardholder cashier cc child clerk client cliente clinician coach
    colleague consultant contact courier cust customer doctor donor driver email emp employee fax
    friend guest holder host household iban inspector instructor interviewer ip kunde landlord
    lawyer login mail manager member mobile mrn nom nombre nurse officer operator owner parent
    participant passenger passport patient payee payer people person phone physician player pupil
    recipient referrer rep reporter representative requester respondent reviewer rider salesman
    salesperson seller sender speaker ssn staff student subscriber supervisor surgeon teacher
    technician tel telephone tenant therapist user visitor voter who worker
    achternaam agente alumno apellido arzt autor bearbeiter benutzer berater betreuer cognome
    conseiller dipendente eleve empleado employé funcionario klant medecin medewerker medico
    mitarbeiter médecin médico naam nome paciente paziente personne prenom prénom responsable
    sachbearbeiter sobrenome telefon telefono usuario utente utilisateur vendedor vendeur venditore
    verkaeufer verkoper verkäufer voornaam élève""".split()  # noqa: SIM905
)
_NON_PERSON_NOUNS = set(
    """airline airport area article branch brand breed campaign carrier category cause channel
    city class color colour company condition continent country county course currency day
    department dept dest destination device district drug education event genre genus
    industry item job language line location machine make manufacturer market material
    method mode model month nation nationality neighborhood neighbourhood occupation origin place
    plan plant postal postcode product province purpose quarter race reason region route sector
    segment sensor series service shop site size sku species state station status store style tag
    team territory title town type variety warehouse week year zip zipcode zone
    artikel categoria categorie catégorie cidade città ciudad filiale gemeinde kategorie land marca
    marke marque ort pais país prodotto producto produit produkt produto provincia regione región
    région stad stadt tienda ville""".split()  # noqa: SIM905
)
# These first names are common in many countries, and are seldom also a word or a place.
_GIVEN_NAMES = set(
    """aaron adam ahmed aisha alan alex alexander ali alice amanda amir amy ana andrea andreas
    andrew angela ann anna anne anthony antonio barbara ben benjamin betty bob brian bruno carla
    carlos carmen carol catherine charles charlie chen chloe chris christian christine christopher
    claire claudia dan dana daniel dave david deborah diana diego dmitri donna edward elena
    elizabeth emily emma eric erik erin eva eve fatima fiona francesco francisco frank fred gary
    george giovanni giulia giuseppe greg hannah hans harry hassan heidi helen henry hiroshi hugo ian
    ingrid isabel ivan jack jacob james jane jason javier jean jeff jennifer jessica jim joe john
    jorge jose joseph josé juan judy julia julie karen kate kevin kim klaus lars laura lena leo liam
    linda lisa luca lucas lucia lucy luis marco margaret maria marie marta martin mary maría matthew
    mei melissa mia michael michelle miguel mike mohamed mohammed muhammad nancy natalia nick nicole
    nina noah olga oliver olivia omar oscar pablo patricia patrick paul paula pedro peter pierre
    priya rachel rahul raj ravi rebecca richard robert ryan sabine sam samuel sandra sara sarah
    scott sergei simon sofia sophia sophie stefan stephen steve steven sue susan thomas tim tina tom
    tony victor wei william yuki yusuf zoe""".split()  # noqa: SIM905
)
_NON_NAME_WORD_PATTERN = re.compile(
    r"(?i)\b(?:(?:north|south)?(?:east|west)(?:ern)?|(?:north|south)(?:ern)?|central|new|united"
    r"|no|not|too|very|high|medium|small|large|first|second|full|other)\b"
)
_FREE_TEXT_NOUNS = {"comment", "feedback", "memo", "message", "note", "remark"}
_NAME_OR_ID_WORDS = {"name", "id", "uuid", "guid", "key"}
_NUMBER_OR_CODE_WORDS = {"no", "nr", "num", "number", "code", "ref"}
_COLUMN_NAME_WORD = re.compile(r"[A-Z]+s?(?![a-z])|[^\W\d_][^\W\d_A-Z]*")
_COUNT_LIKE_COLUMN_NAME = re.compile(
    r"(?i:[^s]s$|^(?:n|num|no)[\W_]|(?:^|[\W_])(?:per|of)[\W_])|[a-z]Per[A-Z]"
)
_PERSON_ID_VALUE_THRESHOLD = 100
_RUN_TOGETHER_COLUMN_NAME = re.compile(
    rf"(.+)(name)|({'|'.join(sorted(_PERSON_NOUNS))})(id|no|num|number)"
)

_EMAIL = r"[^\s@]{1,64}@[^\s@.]+\.\S+"
_PHONE = re.compile(
    r"\+\d[\d ().-]{6,20}\d|\(?\b\d{2,5}\)?[ .-]\d{2,4}[ .-]\d{3,6}\b|\b0\d{2,4}[ -]?\d{6,8}\b"
)
_EMAIL_OR_PHONE = re.compile(f"{_EMAIL}|{_PHONE.pattern}")
_DATE_NOT_PHONE_PATTERN = re.compile(r"\d\d[ .-]\d\d[ .-]\d{4}")
_FULL_NAME = re.compile(
    r"[^\W\d_]+(?:['’-][^\W\d_]+)*\.?(?:,? [^\W\d_]+(?:['’-][^\W\d_]+)*\.?){1,3}"
)
_SERIAL_NUMBER = r"[a-z]{1,10}[-_ #]?\d{3,}|\d{5,}|[\da-f-]{12,}"
_LOGIN = r"[a-z]+\.[a-z]{3,}\d*|[a-z]{4,}\d\d|@\w+"
_URL_OR_JSON = r'.*(?:://|": ).*'
_PERSONAL_VALUE_PATTERN = re.compile(
    f"(?i){_FULL_NAME.pattern}|{_SERIAL_NUMBER}|{_LOGIN}|{_URL_OR_JSON}"
)
_MIN_PERSONAL_LEVELS = 10
_MIN_PERSONAL_LEVEL_SHARE = 0.8
_MAX_IMPERSONAL_CODE_LENGTH = 4
_MIN_WORDS_IN_FREE_TEXT_LEVEL = 4
_WORD = re.compile(r"\w+")
# Matches a word and the capitalised word that follows it.
_NAME_IN_TEXT = re.compile(r"\b(\w++) +(?=([^\W\d_a-z]\w*))")
_MIN_SHARE_OF_TEXTS_WITH_SAFE_WORD = 0.01
# A word found in this share and number of rows identifies none of them.
_MIN_FREQUENT_WORD_SHARE = 0.1
_MIN_FREQUENT_WORD_ROWS = 20
# a word written like a name must be this many times as frequent
_NAME_LIKE_WORD_MIN_ROWS_FACTOR = 3
_QUOTED_VALUE_TO_REDACT = re.compile(
    r"""(?<![\w=])(?:'((?:[^'\\]|\\.)*)'|"((?:[^"\\]|\\.)*)")(?!\w)"""
)
_HARMLESS_QUOTED_VALUE = re.compile(r".{0,3}|[\W\d]{0,6}|%.*")  # such as n/a, -999 or %d/%m


def _subject_noun_and_holds_ids(name: str) -> tuple[str, bool]:
    """Returns the noun that a column's name is about, and whether the column holds names or ids.

    For CustomerID, the result is ("customer", True).
    """
    words: list[str] = []
    for word in map(str.lower, _COLUMN_NAME_WORD.findall(name)):
        singular = word[:-3] + "y" if word.endswith("ies") else word.removesuffix("s")
        word = word if word in _PERSON_NOUNS or word in _NON_PERSON_NOUNS else singular
        words += (
            filter(None, joined.groups())
            if (joined := _RUN_TOGETHER_COLUMN_NAME.fullmatch(word))
            else [word]
        )
    rest = [
        word for word in words if word not in {*_NAME_OR_ID_WORDS, *_NUMBER_OR_CODE_WORDS, "to"}
    ]
    subject = rest[-1] if rest else ""
    return subject, not _NAME_OR_ID_WORDS.isdisjoint(words) or (
        subject in _PERSON_NOUNS and rest != words
    )


def is_named_like_person(name: str) -> bool:
    """Whether a column's name says that each value is a person: `customer` does, and `customers`
    does not."""
    return _subject_noun_and_holds_ids(name)[
        0
    ] in _PERSON_NOUNS and not _COUNT_LIKE_COLUMN_NAME.search(name)


def holds_person_ids(name: str, values: Array) -> bool:
    """Whether a numeric column holds people's ids. Small numbers may be counts of people."""
    return is_named_like_person(name) and bool((values > _PERSON_ID_VALUE_THRESHOLD).any())


def person_id_column_positions(rows: Rows) -> list[int]:
    """Returns the positions of the numeric columns that hold people's ids."""
    numbers = rows.column_positions("number")
    return [j for j in numbers if holds_person_ids(rows.columns[j].name, rows.values[:, j])]


def has_email_or_phone(cell: str) -> bool:
    """Whether a cell contains an email address or a phone number."""
    return bool(_EMAIL_OR_PHONE.search(cell)) and not _DATE_NOT_PHONE_PATTERN.match(cell)


def has_given_names(name: str, levels: Collection[str]) -> bool:
    """Whether enough of a column's levels contain common first names for the levels to be people.

    A column named after a thing, such as `city` or `product`, never counts.
    """
    given = _GIVEN_NAMES.intersection(_WORD.findall(" ".join(levels).lower()))
    enough = max(2, min(len(levels), MAX_CHOICE_LIST_LEVELS) / 3)
    return len(given) >= enough and _subject_noun_and_holds_ids(name)[0] not in _NON_PERSON_NOUNS


def levels_identify_people(name: str, levels: Sequence[str]) -> bool:
    """Whether a category's levels identify people, judging by the column's name or else by the
    levels."""
    subject, holds_ids = _subject_noun_and_holds_ids(name)
    if subject in _NON_PERSON_NOUNS:
        return False
    if holds_ids or has_given_names(name, levels):
        return True
    if subject in _FREE_TEXT_NOUNS and any(" " in level for level in levels):
        return True
    if subject in _PERSON_NOUNS:  # but `contact` may be post or phone, and `customer` New or Old
        if len(levels) <= 2:
            return _are_full_names(levels)
        return len(levels) > 3 or not all(level.isalpha() and level.islower() for level in levels)
    if len(levels) > MAX_CHOICE_LIST_LEVELS:  # they could be names, unless they are codes like JFK
        return any(len(level) > _MAX_IMPERSONAL_CODE_LENGTH for level in levels)
    personal = sum(bool(_PERSONAL_VALUE_PATTERN.fullmatch(level.strip())) for level in levels)
    return personal >= max(_MIN_PERSONAL_LEVELS, _MIN_PERSONAL_LEVEL_SHARE * len(levels)) or (
        len(levels) > 2 and _are_full_names(levels)
    )


def _are_full_names(levels: Sequence[str]) -> bool:
    """Whether the levels look like full names, which seldom share a word as First Class and Second
    Class do."""
    names = [
        level
        for level in levels
        if _FULL_NAME.fullmatch(level) and not _NON_NAME_WORD_PATTERN.search(level)
    ]
    words = " ".join(names).split()
    if all(name.istitle() or name.isupper() for name in names):
        return (
            min(len(names) / len(levels), len(set(words)) / max(len(words), 1))
            >= _MIN_PERSONAL_LEVEL_SHARE
        )
    return len(names) == len(levels) > 3 and len(set(words)) == len(words) == 2 * len(names)


def private_level_mask(name: str, levels: Sequence[str], rare: Collection[int]) -> list[bool]:
    """Returns, for each level of a column, whether it must be hashed in a saved file.

    `rare` gives the positions of the rare levels, which may be anything that someone typed.
    """
    all_private = levels_identify_people(name, levels)
    if _subject_noun_and_holds_ids(name)[0] in _NON_PERSON_NOUNS:
        rare = {j for j in rare if len(levels[j].split()) >= _MIN_WORDS_IN_FREE_TEXT_LEVEL}
    return [
        (all_private or j in rare or has_email_or_phone(level))
        and fold_case_and_spaces(level) not in BOOLEAN_BY_YES_NO_WORD
        for j, level in enumerate(levels)
    ]


def words_safe_to_show(texts: Iterable[str]) -> set[str]:
    """Returns the words of a text column that are common enough to show safely, in lower case.

    A word qualifies if it does not look like a name or a long number, and is in at least five
    distinct texts and 1% of them. Any word qualifies if it is in at least 20 rows and 10% of the
    rows, or three times that if it is written like a name. No part of an email address or a phone
    number counts.
    """
    copies, spellings, rows, names = Counter(texts), Counter[str](), Counter[str](), set[str]()
    for text, count in copies.items():
        text = (_EMAIL_OR_PHONE if "@" in text else _PHONE).sub(" ", text)
        spellings.update(words := set(_WORD.findall(text)))
        rows.update(list(set(map(str.lower, words))) * count)
        names.update(*_NAME_IN_TEXT.findall(text))
    min_texts = max(MIN_ANONYMOUS_COUNT, _MIN_SHARE_OF_TEXTS_WITH_SAFE_WORD * len(copies))
    min_rows = max(_MIN_FREQUENT_WORD_ROWS, _MIN_FREQUENT_WORD_SHARE * copies.total())
    names = {name.lower() for name in names if name.istitle()}
    plain = {
        word.lower()
        for word, n in spellings.items()
        if n >= min_texts and _is_impersonal_word(word)
    }
    return plain | {
        w
        for w, n in rows.items()
        if n >= min_rows * (_NAME_LIKE_WORD_MIN_ROWS_FACTOR if w in names else 1)
    }


def _is_impersonal_word(word: str) -> bool:
    return (
        not word.istitle() and word.lower() not in _GIVEN_NAMES and sum(map(str.isdigit, word)) < 5
    )


def redact_cell_values(warnings: list[WarningDict], readable: Iterable[Any]) -> list[WarningDict]:
    """Replaces quoted cell values in warnings by '…', except for the `readable` ones, such as
    column names."""
    known = {fold_case_and_spaces(str(one)[:end]) for one in readable for end in (60, None)}

    def redact(quote: re.Match[str]) -> str:
        text = quote[1] or quote[2] or ""
        return (
            quote[0]
            if fold_case_and_spaces(text) in known or _HARMLESS_QUOTED_VALUE.fullmatch(text)
            else "'…'"
        )

    return [
        one | {"message": _QUOTED_VALUE_TO_REDACT.sub(redact, one["message"])} for one in warnings
    ]
