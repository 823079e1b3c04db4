"""Keeps a tracker's web pages for whoever has its token. A browser holds no certificate."""

from __future__ import annotations

import secrets
from typing import Any

from tornado import httputil, routing, web


class TokenGuard(routing.Router):
    """Takes the token from an address's `?token=`, or from the cookie that `/?token=` sets."""

    def __init__(self, pages: web.Application, port: int) -> None:
        self.token = secrets.token_urlsafe(32)
        # Browsers share cookies among the ports of a host.
        self._pages, self._cookie = pages, f"oneflow-iree-{port}"
        self._entrance = web.Application([("/", _Entrance, {"cookie": self._cookie})])
        self._refusal = web.Application(default_handler_class=_Refusal, log_function=lambda _: None)

    def find_handler(
        self, request: httputil.HTTPServerRequest, **kwargs: Any
    ) -> httputil.HTTPMessageDelegate | None:
        cookie = request.cookies.get(self._cookie)
        is_in_address = self._is_token(request.query_arguments.get("token", [b""])[-1])
        if is_in_address and request.path == "/":
            return self._entrance.find_handler(request, **kwargs)
        if is_in_address or (cookie and self._is_token(cookie.value.encode(errors="replace"))):
            return self._pages.find_handler(request, **kwargs)
        return self._refusal.find_handler(request, **kwargs)

    def _is_token(self, given: bytes) -> bool:
        return secrets.compare_digest(given, self.token.encode())


class _Entrance(web.RequestHandler):
    def initialize(self, cookie: str) -> None:
        self._cookie = cookie

    def get(self) -> None:
        token = self.get_query_argument("token")
        self.set_cookie(self._cookie, token, httponly=True, samesite="Lax")
        self.redirect("/")


class _Refusal(web.RequestHandler):
    def prepare(self) -> None:
        self.set_status(403)
        self.finish("Open the address that `oneflow-iree tracker` printed, with its token.\n")
