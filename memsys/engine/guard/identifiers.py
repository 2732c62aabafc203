"""Identity, card and account numbers, recognised by their checksums."""

import regex
from stdnum import iban, luhn
from stdnum.br import cpf
from stdnum.cn import ric
from stdnum.gb import nhs
from stdnum.pt import cc, nif
from stdnum.us import ssn

from memsys.text.normalise import flatten

_IBAN = r"[a-z]{2}\d\d(?: ?[a-z0-9]{4}){2,7}(?: ?[a-z0-9]{1,3})?"


def _is_iban(text: str) -> bool:
    """The pattern may run on into the next word, so try each shorter run of groups too."""
    groups = text.split()
    return any(iban.is_valid("".join(groups[:count])) for count in range(1, len(groups) + 1))


def _is_card(text: str) -> bool:
    return bool(luhn.is_valid(regex.sub(r"\D", "", text)))


# One number in ten passes a check digit by chance. So a bare run of digits, which could be an order
# number, counts only when its name stands shortly before it.
_KINDS = [
    (_IBAN, _is_iban),
    (r"[2-6]\d{3}(?:[ -]\d{4}){3}|3[47]\d\d[ -]\d{6}[ -]\d{5}", _is_card),
    (r"(?<=(?:card|cc|visa|amex|cartão|cartao|卡)\D{0,40})\d{12,19}", _is_card),
    (r"\d{3}\.\d{3}\.\d{3}-\d\d|(?<=cpf\D{0,30})\d{11}", cpf.is_valid),
    (r"\d{17}[\dx]", ric.is_valid),
    (r"\d{3}-\d\d-\d{4}|(?<=(?:ssn|social security)\D{0,30})\d{3} ?\d\d ?\d{4}", ssn.is_valid),
    (r"(?<=nhs\D{0,30})\d{3}[ -]?\d{3}[ -]?\d{4}", nhs.is_valid),
    (r"(?<=(?:nif|contribuinte)\D{0,30})[1-3]\d\d ?\d{3} ?\d{3}", nif.is_valid),
    (r"\d{8} ?\d ?[a-z]{2}\d", cc.is_valid),
]
_CHECKS = [(regex.compile(rf"(?<![a-z0-9-])(?:{pattern})(?![a-z0-9])"), is_valid) for pattern, is_valid in _KINDS]


def has_identifier(text: str) -> bool:
    if not regex.search(r"\d{3}", text):
        return False
    flat = flatten(text)
    return any(is_valid(found) for pattern, is_valid in _CHECKS for found in pattern.findall(flat))
