"""The spellings of true and false."""

from collections.abc import Collection

from mlcli.io.numbers import is_marker

_SPELLINGS = (
    "true/false yes/no 1/0 y/n t/f 1.0/0.0 on/off checked/unchecked ✓/✗ wahr/falsch vrai/faux "
    "verdadero/falso vero/falso waar/onwaar ja/nein ja/nee ja/nej oui/non sí/no si/no sim/não "
    "да/нет 是/否"
)
PAIRS = tuple(tuple(pair.split("/")) for pair in _SPELLINGS.split())
_TRUTH = {word: word == pair[0] for pair in PAIRS for word in pair}
# A letter is a truth value only beside its opposite or its word: f and n may be any two codes.
_COMPANIONS = {"t": {"f", "true"}, "f": {"t", "false"}, "y": {"n", "yes"}, "n": {"y", "no"}}


def to_boolean(text: str) -> bool | None:
    return _TRUTH.get(text.lower())


def are_booleans(texts: Collection[str]) -> bool:
    """Say whether these values have true and false, and nothing else but a few words."""
    if len(texts) > 30:
        return False
    words = {text.lower() for text in texts}
    others = (word for word in words if word not in _TRUTH and not is_marker(word))
    return (
        {True, False} <= set(map(to_boolean, words))
        and all(len(word) > 2 and word[0].isalpha() for word in others)
        and all(_COMPANIONS[word] & words for word in words & _COMPANIONS.keys())
    )
