"""What a heading says. Only the whole heading can name criteria or exclusions; a word in it can only rule that out."""

import re
import unicodedata
from typing import Literal

HeadingKind = Literal["criteria", "out_of_scope"]

_CRITERIA = """acceptance, acceptance criteria, acceptance criterion, acceptance scenarios, success criteria,
    completion criteria, definition of done, done when, critères d acceptation, criterios de aceptación,
    critérios de aceitação, critérios de aceite, akzeptanzkriterien, abnahmekriterien, критерии приёмки,
    критерии приемки, 验收标准, 验收条件, 驗收標準, 驗收條件, 受け入れ基準, 受け入れ条件, 完了条件,
    수용 기준, 완료 조건"""
_OUT_OF_SCOPE = """out of scope, not in scope, non goals, non goal, nongoals, hors périmètre, hors du périmètre,
    fuera de alcance, fuera del alcance, fora de escopo, fora do escopo, nicht im umfang, nicht ziele, вне рамок,
    范围外, 范围之外, 不在范围, 不在范围内, 非目标, 対象外, 範囲外, スコープ外, 범위 외, 범위 밖"""
_NAMES: dict[str, HeadingKind] = {name.strip(): "criteria" for name in _CRITERIA.split(",")}
_NAMES |= {name.strip(): "out_of_scope" for name in _OUT_OF_SCOPE.split(",")}
# Words that leave a name's meaning as it is, as in "Success Criteria *(mandatory)*".
_QUALIFIER = re.compile(r"\b(?:explicit(?:ly)?|mandatory|required|optional|(?:for|in) this \w+|for now|dod|ac)\b")
_JOINER = re.compile(r"[/&(),（）]|\band\b")
_DECORATION = re.compile(r"^[\W_]*+(?:\d+(?>\.\d+)*+[.)]?|[ivx]+\.)[ *_]|\{#[\w-]+\}|^:\w+:")
_WORD = re.compile(r"[^\W_]+")
_MAX_NAME = 80

# Parts of a document that hold neither criteria nor exclusions, even when they are nested under those.
_OTHER_PART = re.compile(
    r"(?:\w+ )?(?:notes?|plan|steps|tasks|approach|context|background|references|questions|risks|assumptions)"
    r"|goals?|(?:still )?in scope|scope|why|summary|overview|description|design|implementation|rationale|hints?|todo"
    r"|files(?: to \w+)?|dependencies|links|see also|status|priority|(?:task|step|iteration) \d+\b.*"
)
# Work that is described, and not asked for.
_NOT_ASKED = re.compile(
    r"(?:\w+ )?(?:future|later|deferred|postponed|dropped|rejected|superseded|alternatives?|stretch|nice to haves?"
    r"|out of scope|not in scope|non goals?|not required|follow ups?)\b|option \w\b|(?:optional|examples?|template)$"
)
_CLAUSE_EDGE = re.compile(r"[(\[:,/–—]| - ")
_GENERIC_WORDS = frozenset(
    """a about added additional and approach architecture assumptions background behavior behaviour boundaries bug
    change changes checklist constraints context current decision decisions describe description design detailed
    details document expected feature functional goal goals high impact implementation in information introduction
    issue level list modified motivation non notes objective objectives of out overview plan prd prerequisites
    problem product proposal proposed purpose removed renamed report reproduce request requirement requirements
    scope solution spec specification statement steps stories story summary task tasks technical the title to todo
    user what why
    """.split()  # noqa: SIM905
)


def words_of(heading: str) -> str:
    """Lower-case words, without numbering, emphasis, emoji or punctuation."""
    return " ".join(_WORD.findall(_DECORATION.sub("", _folded(heading))))


def heading_kind(heading: str) -> HeadingKind | None:
    """The kind that every part names: "Non-goals (out of scope)" has one, and "Goals / Non-Goals" has none."""
    if len(heading) > _MAX_NAME or heading.rstrip("*_ ").endswith((".", "?")) or "~~" in heading:
        return None
    parts = [" ".join(_QUALIFIER.sub("", words_of(part)).split()) for part in _JOINER.split(_folded(heading))]
    kinds = {_NAMES.get(part) for part in parts if part}
    return kinds.pop() if len(kinds) == 1 else None


def is_other_part(heading: str) -> bool:
    return _OTHER_PART.fullmatch(words_of(heading)) is not None


def is_not_asked(heading: str) -> bool:
    return any(_NOT_ASKED.match(words_of(clause)) for clause in _CLAUSE_EDGE.split(_folded(heading)))


def is_generic(heading: str) -> bool:
    """Whether any task could have this heading, so that it names neither this one nor a step of it."""
    return bool(heading_kind(heading)) or _GENERIC_WORDS.issuperset(words_of(heading).split())


def _folded(text: str) -> str:
    return unicodedata.normalize("NFC", text[: _MAX_NAME * 4]).lower()
