"""Secrets that their form gives away: vendors' keys, credentials in URLs, config lines and headers."""

from collections.abc import Iterator
from functools import cache
from typing import Any

import regex

Span = tuple[int, int]

_KEY_NAME = (
    r"(?:pass(?:word|wd|phrase)|(?:\b|_)pass|pwd|senha|secret|token|(?:api|access|private|secret|account)[_-]?key)"
)
# A variable, a placeholder, a look-up, a link, or a count of tokens.
_NO_VALUE = (
    r"(?![<{*\[\"']|\$[{(]|(?-i:\$[A-Z_]+\b)|(?:true|false|none|null|os|process|https?)\b|(?<=token\W+)\d{1,6}\b)"
)
# Where a pattern has a group named `value`, only that is secret.
_PATTERNS = [
    regex.compile(pattern)
    for pattern in (
        r"(?s)-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----.*?(?:-----END [A-Z ]*-----|\Z)",
        r"://[^\s:/@]{0,100}:(?!\d+/)(?P<value>\S{1,300})@",
        r"(?<=curl\b.{0,200} )(?:-u|--user) ?[\"']?[^\s:]{1,100}:(?P<value>[^\s\"'$]+)",
        r"(?i)[?&](?:[a-z_-]{0,30}(?:token|key|secret|signature|password|pwd)|sig|auth)=(?P<value>[^\s&#\"']{6,})",
        r"(?i)(?:\bbearer|authorization: *(?:basic|token)) +(?P<value>(?=[a-z_]*[^a-z_\s,])[a-z0-9._~+/=-]{12,})",
        # An assignment. After a colon, which prose uses too, the value must be quoted or be no plain word.
        rf"(?i){_KEY_NAME}[\"']? {{0,20}}[=:] {{0,20}}(?P<quote>[\"']){_NO_VALUE}(?P<value>[^\n]{{4,300}}?)(?P=quote)",
        rf"(?i){_KEY_NAME} {{0,20}}= {{0,20}}{_NO_VALUE}(?P<value>[!-~]{{4,}})",
        rf"(?i){_KEY_NAME}: {{1,20}}{_NO_VALUE}(?=[!-~]*[a-z])(?=[!-~]*\d)(?P<value>[!-~]{{8,}})",
        # Prefixes that vendors chose so that their keys can be found, beyond those that detect-secrets knows.
        r"(?<![A-Za-z0-9])(?:sk-|[sr]k_(?:live|test)_|whsec_|github_pat_|gh[pousr]_|glpat-|hf_|AIza|ya29\.|xox[a-z]-)"
        r"(?=[A-Za-z_-]*\d|[a-z0-9_-]*[A-Z])[A-Za-z0-9_.-]{16,}",
    )
]
_NOT_SECRETS = ("IPPublicDetector", "PrivateKeyDetector", "BasicAuthDetector", "ArtifactoryDetector")
_REST_OF_KEY = regex.compile(r"[A-Za-z0-9_+/=.-]*(?<!\.)")
# Some of the vendors' patterns take quadratic time, so they see a long text in overlapping windows.
_WINDOW, _OVERLAP = 1500, 500


def formatted_secrets(text: str) -> Iterator[Span]:
    for pattern in _PATTERNS:
        for match in pattern.finditer(text):
            yield match.span("value" if "value" in pattern.groupindex else 0)
    for start in range(0, max(len(text) - _OVERLAP, 1), _WINDOW - _OVERLAP):
        for vendor_pattern in _vendor_patterns():
            for found in vendor_pattern.finditer(text, start, start + _WINDOW):
                rest = _REST_OF_KEY.match(text, found.end())
                yield found.start(), rest.end() if rest else found.end()


@cache
def _vendor_patterns() -> list[Any]:
    """The patterns alone: the detectors themselves may call the vendor to verify a key."""
    from detect_secrets.core.plugins.util import get_mapping_from_secret_type_to_class

    detectors = get_mapping_from_secret_type_to_class().values()
    return [
        pattern
        for detector in detectors
        if detector.__name__ not in _NOT_SECRETS
        for pattern in getattr(detector(), "denylist", ())
    ]
