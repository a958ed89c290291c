"""Cues that deny a finding, and the faculties whose denial is itself a finding."""

import re
from typing import NamedTuple

from cuilink.language.words import stem, word_set

_AUXILIARY = r"(?:do|does|did|is|are|was|were|has|have|had|am)"
_FIRM = (
    r"den(?:y|ies|ied|ying)(?: having)?|neg(?:ative)? for|(?:ruled|rules) out(?: for)?|free (?:of|from)"
    r"|(?:no|without|w/o)(?: \w+)? (?:evidence|signs?|symptoms?|history|hx|complaints?|reports?|episodes?) (?:of|for)"
)
_PLAIN = rf"no longer|no more|no|not|never|neither|nor|without|w/o|absence of|nil|{_AUXILIARY}n['’]?t"
_NOT_A_DENIAL = (
    r"only|just|sure|certain|unlike|doubt|wonder|change|better|worse|relief|improve\w*|otherwise|elsewhere"
    r"|(?:be )?(?:ruled? out|excluded?)"
)
_CUE = re.compile(
    rf"(?<![\w-])(?:(?P<firm>{_FIRM})|{_PLAIN})(?![\w-])(?! (?:{_NOT_A_DENIAL})\b)"
    r"(?::?\s+(?:have|has|had|having|been|got|report\w*|experienc\w+|show\w*|any|an?)\b)*:?\s*",
    re.IGNORECASE,
)
_CUE_AFTER = re.compile(
    r"(?:\s{0,3}[:=]\s{0,40}(?:no|none|nil|neg)|\s{1,3}-\s{1,3}(?:no|none)|[- ]free"
    r"|(?<!not)(?<!not be)(?<!not been)[\s:,-]{1,8}\(?(?:(?:is|was|are|were|has been)\s+)?"
    r"(?:denied|absent|ruled out|excluded|negative|not (?:present|seen|found|noted|observed|reported|detected))\)?)"
    r"(?=\s*(?:[.,;!\n]|$))",
    re.IGNORECASE,
)
_SCOPE_END = re.compile(
    r"[;!?\n]|\.(?!\d)|\b(?:but|however|although|though|except|apart from|aside from|yet|just|only|because|since"
    r"|which|who|whereas|while|when|until|so|due to|reports?|endorses?|admits?|complains?|presents?|positive for)\b"
    r"|(?:,|\band)\s+(?:i|he|she|they|we|it|the patient|patient|has|have|had|is|was|were|now|still|with|some)\b",
    re.IGNORECASE,
)

# Things that a healthy person has or does: "no appetite" and "not sleeping" are complaints.
FACULTIES = frozenset(
    map(
        stem,
        """appetite hunger hungry eat drink swallow energy strength stamina sleep rest smell taste sense
        sensation feel emotion empathy joy pleasure happy happiness enjoy enjoyment interest desire drive libido
        sex orgasm erection ejaculation motivation ambition initiative willpower will want care concentration
        concentrate focus attention memory remember think patience confidence esteem hope control balance
        coordination able ability function breathe breath air voice speech speak talk hear hearing see vision
        sight walk move movement period menses menstruation urine urinate pulse reflex well myself""".split(),
    )
)
# Beside a faculty, these make a problem, and then it is the problem that is denied.
PROBLEMS = frozenset(
    map(
        stem,
        word_set(
            """problem trouble difficulty issue change loss disturbance disorder impairment deficit abnormality
            abnormal altered decrease decreased increase increased reduced poor lack short shortness complaint
            pain painful sick ill unwell dizzy tired blurred blurry double"""
        ),
    )
)


class Denial(NamedTuple):
    """The text from `start` to `end` is denied by the cue at `cue`."""

    cue: int
    start: int
    end: int
    firm: bool


def find_denials(text: str) -> list[Denial]:
    denials = []
    after = list(_CUE_AFTER.finditer(text))
    for cue in after:
        reach = max(0, cue.start() - 200)
        breaks = re.finditer(r"[.;,!?\n]\s*|\b(?:but|with)\s+", text[reach : cue.start()])
        start = reach + max((found.end() for found in breaks), default=0)
        denials.append(Denial(cue.start(), start, cue.start(), firm=False))
    taken = {position for cue in after for position in range(*cue.span())}
    for cue in _CUE.finditer(text):
        if cue.start() not in taken:
            reach = min(len(text), cue.end() + 300)
            stop = _SCOPE_END.search(text, cue.end(), reach)
            denials.append(Denial(cue.start(), cue.end(), stop.start() if stop else reach, bool(cue["firm"])))
    return sorted(denial for denial in denials if denial.end > denial.start)
