"""Kustomize's forms of a Git URL."""

import posixpath
import re
from dataclasses import dataclass
from urllib.parse import parse_qsl

from kustos.api.duration import parse_duration
from kustos.kustomize.remote import RemoteError

DEFAULT_TIMEOUT = 27.0

_START = re.compile(r"(?:git::)?(?P<scheme>(?:ssh|https?|file)://)?(?P<user>[a-z][a-z0-9-]*@)?", re.IGNORECASE)
_GITHUB = re.compile(r"github\.com[/:]", re.IGNORECASE)
_HTTP = re.compile(r"https?://", re.IGNORECASE)
# Tried in turn; each gives the repository and the folder within it.
_SPLITS = [
    re.compile(pattern, re.DOTALL)
    for pattern in (r"(.*?_git/[^/]*)/?(.*)", r"(.*?)//(.*)", r"(.*?\.git)(.*)", r"([^/]*/[^/]*)/?(.*)")
]
_CREDENTIALS = re.compile(r"(?<=://)[^/\s]*@")
_FALSE = frozenset({"0", "f", "F", "false", "False", "FALSE"})


@dataclass(frozen=True, slots=True)
class GitUrl:
    repository: str
    folder: str
    ref: str
    submodules: bool
    timeout: float


def is_http(ref: str) -> bool:
    return _HTTP.match(ref) is not None


def is_remote(ref: str) -> bool:
    start = _START.match(ref)
    assert start
    return bool(start["scheme"]) or _split(ref.partition("?")[0]) is not None


def redact(text: str) -> str:
    """Hides the user and password of each URL in a text."""
    return _CREDENTIALS.sub(lambda found: found[0] if found[0] == "git@" else "***@", text)


def parse_git_url(url: str) -> GitUrl:
    def refuse(why: str) -> RemoteError:
        return RemoteError(f"{redact(url)}: {why}")

    address, _, query = url.partition("?")
    if address.lower().removeprefix("git::").startswith("file://"):
        raise refuse("file:// URLs are not allowed, since they lead outside the root")
    parts = _split(address)
    if parts is None:
        raise refuse("not a Git URL: expected a host and a repository")
    host, path, folder = parts
    if posixpath.normpath(folder).partition("/")[0] == "..":
        raise refuse("the path leaves the repository")
    # The first of a repeated parameter counts.
    options = dict(reversed(parse_qsl(query, keep_blank_values=True)))
    ref = options.get("ref") or options.get("version") or "HEAD"
    if ref.startswith("-") or path.startswith("-") or re.search(r"(?:^|://|@)\[?-", host):
        raise refuse("a host, repository or ref may not begin with '-'")
    if re.search(r"[\x00-\x1f\x7f]", address + ref):
        raise refuse("a URL may not hold control characters")
    submodules = options.get("submodules") not in _FALSE
    return GitUrl(host + path, folder, ref, submodules, _timeout(options.get("timeout", "")))


def _split(address: str) -> tuple[str, str, str] | None:
    """Returns the host with its scheme, user and separator; the repository; the folder."""
    start = _START.match(address)
    assert start
    scheme, user, rest = (start["scheme"] or "").lower(), start["user"] or "", address[start.end() :]
    on_github = _GITHUB.match(rest)
    if not (scheme or user or on_github):
        return None
    found = re.match("[^/]*/" if scheme else "[^/:]*[/:]", rest)
    if found is None:
        return None
    host = scheme + user + found[0]
    if on_github:
        host = f"{user}github.com:" if user or scheme == "ssh://" else "https://github.com/"
    for split in _SPLITS:
        if parts := split.fullmatch(rest, found.end()):
            return (host, parts[1], parts[2].removeprefix("/")) if parts[1] else None
    return None


def _timeout(text: str) -> float:
    try:
        seconds = parse_duration(text + "s" if text.isdigit() else text)
    except ValueError:
        return DEFAULT_TIMEOUT
    return seconds if seconds > 0 else DEFAULT_TIMEOUT
