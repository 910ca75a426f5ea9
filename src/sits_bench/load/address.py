"""What a `--url` means."""

import ipaddress
import re
from typing import Literal
from urllib.parse import quote, unquote, urlsplit

import msgspec

from sits_bench.errors import BadInput
from sits_bench.text import _

Endpoint = Literal["chat", "completions"]
ROUTES: dict[Endpoint, str] = {"chat": "/chat/completions", "completions": "/completions"}
_URL_SAFE = "/%:@!$&'()*+,;=?~"


class Address(msgspec.Struct, frozen=True):
    scheme: str
    host: str
    port: int
    api_path: str = "/v1"
    query: str = ""  # like the login, it may hold a key
    login: str | None = None
    endpoint: Endpoint | None = None

    @property
    def authority(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def host_header(self) -> str:
        return self.authority.removesuffix(":443" if self.scheme == "https" else ":80")

    @property
    def origin(self) -> str:
        return f"{self.scheme}://{self.host_header}"

    @property
    def url(self) -> str:
        """Safe to show and to store."""
        return self.origin + self.api_path

    @property
    def is_loopback(self) -> bool:
        try:
            address = ipaddress.ip_address(self.host)
        except ValueError:
            return self.host == "localhost"
        return address.is_loopback or address.is_unspecified

    def api(self, route: str) -> str:
        return self.api_path + route + (f"?{self.query}" if self.query else "")

    def beside_api(self, route: str) -> str:
        return self.api_path.removesuffix("/v1") + route


def parse_address(url: str) -> Address:
    """With or without the scheme, `/v1`, or the route."""
    try:
        parts = urlsplit(url.strip() if "://" in url else f"http://{url.strip()}")
        host, port = (parts.hostname or "").encode("idna").decode(), parts.port
        if parts.scheme not in ("http", "https") or not re.fullmatch(r"[\w.:%-]+", host) or port == 0:
            raise ValueError
    except ValueError:
        shown = re.sub(r"[^/]*@|\?.*", "", url)
        raise BadInput(_("'{url}' is not an HTTP address; write it like http://127.0.0.1:8000.", url=shown)) from None
    path = quote(parts.path, _URL_SAFE).rstrip("/").removesuffix("/models")
    endpoint = next((name for name, route in ROUTES.items() if path.endswith(route)), None)
    if endpoint:
        path = path.removesuffix(ROUTES[endpoint])
    elif not re.search(r"/v\d+\w*(/openai)?$", path):
        path += "/v1"
    login = None if parts.username is None else f"{unquote(parts.username)}:{unquote(parts.password or '')}"
    port = port or (443 if parts.scheme == "https" else 80)
    return Address(parts.scheme, host, port, path, quote(parts.query, _URL_SAFE), login, endpoint)


def parse_endpoint(name: str) -> Endpoint:
    if "chat" in name:
        return "chat"
    if name.rstrip("/").endswith(("completions", "completion")):
        return "completions"
    raise BadInput(_("There is no endpoint '{name}'; use chat or completions.", name=name))
