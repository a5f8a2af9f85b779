"""Requests to one catalog."""

import json
import os
from typing import Any, NamedTuple
from urllib.parse import quote, urlsplit

from tidegate.catalog.client import deadline
from tidegate.connectors.registry import find_backend
from tidegate.document.diagnostic import Mistake
from tidegate.document.secrets import Secrets
from tidegate.document.wording import shortened, shown
from tidegate.plan.loads import Connection

KEY_VARIABLE = "TIDEGATE_API_KEY"
UNAVAILABLE, BAD_KEY = "catalog-unavailable", "catalog-key"

_PREFIX = "/api/v1"
_LONGEST_ANSWER = 10_000_000
_LONGEST_DETAIL = 500
_CHECK_ADDRESS = "check the address, and that `tidegate catalog serve` is running there"


class CatalogReply(NamedTuple):
    """The status and the JSON body of one of the catalog's replies."""

    status: int
    body: Any

    @property
    def ok(self) -> bool:
        return self.status < 300

    @property
    def detail(self) -> str:
        return shortened(" ".join(str(self.body["detail"]).split()), _LONGEST_DETAIL)


class Catalog:
    """Asks one catalog, for the length of one command. Once the catalog has failed, it is not asked again."""

    def __init__(self, url: str) -> None:
        self.url = url.strip().rstrip("/").removesuffix(_PREFIX)
        self._key = os.environ.get(KEY_VARIABLE, "").strip()
        self.secrets = Secrets([self._key])
        self._failure: Mistake | None = None
        self._connections: dict[str, Connection | None] = {}

    def connection(self, name: str) -> Connection | None:
        if name not in self._connections:
            answer = self.ask(f"/connections/{quote(name, safe='')}")
            self._connections[name] = self._as_connection(name, answer.body) if answer.ok else None
        return self._connections[name]

    def ask(self, path: str, content: object = None, seconds: float | None = None) -> CatalogReply:
        """POSTs any `content`. Raises Mistake, unless the catalog agrees or refuses this one request with a reason."""
        if not self._failure:
            try:
                return self._answer(path, content, seconds or deadline.PATIENCE_SECONDS)
            except Mistake as mistake:
                self._failure = mistake
        raise self._failure

    def nonsense(self) -> Mistake:
        self._failure = self._unavailable("does not answer as a Tidegate catalog does")
        return self._failure

    def _as_connection(self, name: str, body: Any) -> Connection:
        match body:
            case {"type": str(kind), "config": dict(config)} if all(isinstance(v, str | int) for v in config.values()):
                if not (backend := find_backend(kind)) or backend.name != kind:
                    message = f"the catalog's connection {shown(name)} has the unknown type {shown(kind)}"
                    raise Mistake("connection-type", message, "use the same version of Tidegate as the catalog")
                return Connection(name, kind, {key: str(value) for key, value in config.items()})
        raise self.nonsense()

    def _answer(self, path: str, content: object, seconds: float) -> CatalogReply:
        from http.client import HTTPException

        self._check_settings()
        data = content if content is None or isinstance(content, bytes) else json.dumps(content).encode()
        try:
            url, headers = self.url + _PREFIX + path, {"X-API-KEY": self._key}
            status, text = deadline.within(seconds, lambda: exchange(url, data, headers, seconds))
        except OSError as error:
            cause = getattr(error, "reason", error)
            if isinstance(cause, TimeoutError):
                raise self._unavailable(f"did not answer in {seconds:g} seconds") from None
            raise self._unavailable(f"cannot be reached: {getattr(cause, 'strerror', None) or cause}") from None
        except (HTTPException, ValueError):
            raise self.nonsense() from None
        self._check_status(status)
        try:
            answer = CatalogReply(status, json.loads(text))
        except (ValueError, RecursionError):
            raise self.nonsense() from None
        if not (answer.ok or (isinstance(answer.body, dict) and "detail" in answer.body)):
            raise self.nonsense()
        return answer

    def _check_settings(self) -> None:
        """Neither value is shown: a faulty address may hold a password."""
        if not _is_address(self.url):
            hint = f"write it as http://host:8000, and put the key in {KEY_VARIABLE}"
            raise Mistake(UNAVAILABLE, "the catalog's address is not a plain http or https URL", hint)
        if not (self._key and self._key.isascii() and self._key.isprintable()):
            raise _bad_key(f"{KEY_VARIABLE} {'is not a key' if self._key else 'is not set'}")

    def _check_status(self, status: int) -> None:
        if status == 401:
            raise _bad_key(f"the catalog at {self.url} does not accept the key in {KEY_VARIABLE}")
        if status == 403:
            raise _bad_key(f"the key in {KEY_VARIABLE} may not write to the catalog at {self.url}")
        if 300 <= status < 400:
            raise self._unavailable("redirects elsewhere", "give its final address: the key follows no redirect")
        if status >= 500 or status == 429:
            raise self._unavailable(f"answered with HTTP {status}", "see its log, and try again")

    def _unavailable(self, problem: str, hint: str = _CHECK_ADDRESS) -> Mistake:
        return Mistake(UNAVAILABLE, self.secrets.hide(f"the catalog at {self.url} {problem}"), hint)


def exchange(url: str, data: bytes | None, headers: dict[str, str], seconds: float) -> tuple[int, bytes]:
    """POSTs JSON, or GETs without it, and gives the status and the body. No redirect is followed."""
    from urllib import request

    # With no handler for redirects, a key goes to this address alone.
    opener = request.OpenerDirector()
    for handler in (request.ProxyHandler(), request.HTTPHandler(), request.HTTPSHandler(), request.UnknownHandler()):
        opener.add_handler(handler)
    headers = headers | {"Content-Type": "application/json", "User-Agent": "tidegate"}
    with opener.open(request.Request(url, data, headers), timeout=seconds) as response:
        return response.status, response.read(_LONGEST_ANSWER)


def _is_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        is_http = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
    return is_http and not set(url) & set("@?# ")


def _bad_key(message: str) -> Mistake:
    return Mistake(BAD_KEY, message, "set it to what `tidegate catalog key create NAME --role write` prints")
