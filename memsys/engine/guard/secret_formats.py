"""Secrets that their form gives away: vendors' keys, credentials in URLs, config lines and headers."""

from collections.abc import Iterator
from functools import cache
from typing import Any

import regex

Span = tuple[int, int]

_KEY_NAME = (
    r"(?:pass(?:word|wd|phrase)|(?:\b|_)pass|pwd|senha|secret|token|(?:api|access|private|secret|account)[_-]?key)"
)
_KEYS = [
    regex.compile(pattern)
    for pattern in (
        r"(?s)-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----.*?(?:-----END [A-Z ]*-----|\Z)",
        # Prefixes that vendors chose so that their keys can be found, beyond those that detect-secrets knows.
        r"(?<![A-Za-z0-9])(?:sk-|[sr]k_(?:live|test)_|whsec_|github_pat_|gh[pousr]_|glpat-|hf_|AIza|ya29\.|xox[a-z]-)"
        r"(?=[A-Za-z_-]*\d|[a-z0-9_-]*[A-Z])[A-Za-z0-9_.-]{16,}",
    )
]
# Places where a credential stands; so does a placeholder, or the name of one.
_PLACES = [
    regex.compile(pattern)
    for pattern in (
        r"://[^\s:/@]{0,100}:(?!\d+/)(?P<value>\S{1,300})@",
        r"(?<=curl\b.{0,200} )(?:-u|--user) ?[\"']?[^\s:]{1,100}:(?P<value>[^\s\"'$]+)",
        r"(?i)[?&](?:[a-z_-]{0,30}(?:token|key|secret|signature|password|pwd)|sig|auth)=(?P<value>[^\s&#\"']{6,})",
        r"(?i)(?:\bbearer|authorization: *(?:basic|token)) +(?P<value>[a-z0-9._~+/=-]{12,})",
        rf"(?i){_KEY_NAME}[\"']? {{0,20}}[=:] {{0,20}}(?P<quote>[\"'])(?P<value>[^\n]{{4,300}}?)(?P=quote)",
        rf"(?i){_KEY_NAME}(?: {{0,20}}= {{0,20}}|: {{1,20}})(?![\"'])(?P<value>[!-~]{{4,}})",
    )
]
# Letters and digits, and neither a variable, a placeholder, a call, a path nor a link.
_LITERAL = regex.compile(
    r"(?![~./`]|[a-z_]+[.:/][a-z_/]|[A-Za-z]+(?:_[A-Za-z0-9]+)+\W*$)(?=.*\d)(?=.*[A-Za-z])[^<{$(\[]{8,}"
)
# A string that code assigns to such a name, unless it only describes what belongs there.
_ASSIGNED = regex.compile(rf"(?i){_KEY_NAME} {{0,20}}= {{0,20}}([\"'])(?P<value>[^\n\"']{{4,300}})\1")
_PLACEHOLDER = regex.compile(r"(?i)pass|senha|secret|token|key|your|example|test|xxx|\.\.\.|\*\*\*|[<{$]|^[~./]")
_NOT_SECRETS = ("IPPublicDetector", "PrivateKeyDetector", "BasicAuthDetector", "ArtifactoryDetector")
_REST_OF_KEY = regex.compile(r"[A-Za-z0-9_+/=.-]*(?<!\.)")
# Some of the vendors' patterns take quadratic time, so they see a long text in overlapping windows.
_WINDOW, _OVERLAP = 1500, 500


def suspected_secrets(text: str) -> Iterator[Span]:
    return (match.span("value") for pattern in _PLACES for match in pattern.finditer(text))


def formatted_secrets(text: str) -> Iterator[Span]:
    """Those that need no second opinion."""
    yield from (match.span() for pattern in _KEYS for match in pattern.finditer(text))
    yield from (span for span in suspected_secrets(text) if _LITERAL.fullmatch(text, *span))
    yield from (match.span("value") for match in _ASSIGNED.finditer(text) if not _PLACEHOLDER.search(match["value"]))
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
