"""Lists whose members share words: "loss of (taste and) smell", "neck (and shoulder) pain"."""

from collections.abc import Iterator
from itertools import chain

from cuilink.annotate.spans import CONJUNCTIONS, LINKS, Span, Token, is_paraphrase, span_of

_BARE_LIST = 8  # Tokens. In a text so short, commas alone make a list.
_REACH = 24  # Tokens.


def coordinations(tokens: list[Token], ends: set[int]) -> Iterator[Span]:
    """Each member of a list with the shared words. `ends` has the places where a noun phrase may end."""
    for at, token in enumerate(tokens):
        second = at + 1 if token.word in CONJUNCTIONS else at
        if not at or token.joint == "." or not (token.joint or _joins(token)):
            continue
        if second == len(tokens) or tokens[second].word in CONJUNCTIONS:
            continue
        first, last = _list_edge(tokens, at - 1, -1)[::-1], _list_edge(tokens, second, 1)
        before, after = _stretch(tokens, at - 1, -1)[::-1], _stretch(tokens, second, 1)
        if not (before and after):
            continue
        if _joins(token):  # ", and" after a single member starts a new clause.
            is_list = token.joint != "," or before[0].joint == "," or len(tokens) <= _BARE_LIST
        else:
            closing = (last or after)[0].start
            rest = tokens[at : at + _REACH]
            is_list = len(tokens) <= _BARE_LIST or any(_joins(t) and t.start <= closing for t in rest)
        if is_list:
            shared = chain(_shared_before(first, after), _shared_after(before, last))
            yield from (span for span in shared if span.end in ends and is_paraphrase(span))


def _joins(token: Token) -> bool:
    return token.word in CONJUNCTIONS or token.joint == "&"


def _stretch(tokens: list[Token], at: int, step: int) -> list[Token]:
    """The tokens from `at` to the end of its phrase, walking by `step`."""
    found: list[Token] = []
    while 0 <= at < len(tokens) and len(found) < 6 and (tokens[at].is_content or tokens[at].word in LINKS):
        if found and tokens[max(at, at - step)].joint:
            break
        found.append(tokens[at])
        at += step
    return found


def _list_edge(tokens: list[Token], at: int, step: int) -> list[Token]:
    """The outermost member of the list, passing over members of one word."""
    member = _stretch(tokens, at, step)
    for _ in range(8):
        beyond = at + step * len(member)
        if len(member) != 1 or not 0 <= beyond < len(tokens) or tokens[max(at, beyond)].joint == ".":
            break
        if tokens[beyond].word in CONJUNCTIONS:
            beyond += step
        elif tokens[max(at, beyond)].joint not in (",", "&"):
            break
        at, member = beyond, _stretch(tokens, beyond, step)
    return member


def _shared_before(first: list[Token], member: list[Token]) -> Iterator[Span]:
    member = member[1:] if member and member[0].word in LINKS else member
    for dropped in (1, 2):
        for start in range(len(first) - dropped):
            shared = first[start:-dropped]
            for size in range(1, min(len(member), 2) + 1):
                if (
                    shared[0].is_content
                    and member[size - 1].is_content
                    and (dropped == 1 or not shared[-1].is_content)
                ):
                    yield span_of([*shared, *member[:size]], assembled=True)


def _shared_after(member: list[Token], last: list[Token]) -> Iterator[Span]:
    for size in range(1, min(len(member), 2) + 1):
        for end in range(2, len(last) + 1):
            if (
                member[-size].is_content
                and member[-1].is_content
                and last[0].is_content
                and last[end - 1].is_content
            ):
                yield span_of([*member[-size:], *last[1:end]], assembled=True)
