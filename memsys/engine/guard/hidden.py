"""Characters that hide text from a person but not from a model."""

import regex

# What real writing needs: emoji sequences and flags, joiners in Arabic and Indic scripts, ideograph variants.
_LEGITIMATE = regex.compile(
    r"\U0001f3f4[\U000e0061-\U000e007a\U000e0030-\U000e0039]{4,6}\U000e007f"
    r"|(?<=[\p{Extended_Pictographic}\p{Emoji_Modifier}0-9#*])[\ufe0e\ufe0f]?(?:\u200d(?=\p{Extended_Pictographic}))?"
    r"|(?<=[[\p{L}\p{M}]--[\p{Latin}\p{Han}\p{Cyrillic}\p{Greek}\p{Inherited}]])[\u200b-\u200d]"
    r"|(?<=\p{Han})[\ufe00-\ufe0f\U000e0100-\U000e01ef]",
    regex.V1,
)
_RIGHT_TO_LEFT = regex.compile(r"[\p{Bidi_Class=R}\p{Bidi_Class=AL}]")
_DIRECTION_MARKS = regex.compile(r"[\u061c\u202a-\u202c\u2066-\u2069]")
# Tags and stray variation selectors can spell a whole message; overrides reverse one.
_CARRIERS = regex.compile(r"[\U000e0000-\U000e0fff\u202d\u202e]|[\ufe00-\ufe0f]{2}")
_ZERO_WIDTH = r"[\u180e\u200b-\u200d\u2060-\u2064\ufeff]"
# One of these between words is common debris from copying. Inside a word or in numbers, it is a disguise.
_DISGUISE = regex.compile(rf"(?<=[\p{{Latin}}\p{{Han}}]){_ZERO_WIDTH}(?=[\p{{Latin}}\p{{Han}}])")
_MANY = 3


def hides_text(text: str) -> bool:
    if text.isascii():
        return False
    rest = _LEGITIMATE.sub("", text)
    if _CARRIERS.search(rest) or _DISGUISE.search(rest) or len(regex.findall(_ZERO_WIDTH, rest)) >= _MANY:
        return True
    return bool(_DIRECTION_MARKS.search(rest)) and not _RIGHT_TO_LEFT.search(regex.sub(r"\p{Cf}", "", rest))
