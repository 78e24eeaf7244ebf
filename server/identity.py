"""Who is asking: an API key's user, the host app's user, a browser, or nobody."""

import hashlib
import hmac
import secrets
from collections.abc import Callable
from typing import NamedTuple
from uuid import UUID

from flask import request
from itsdangerous import BadSignature, Signer
from werkzeug.wrappers import Response

from ..agent import AgentError, Unauthorized

Identify = Callable[[], object]
COOKIE_SECONDS = 400 * 24 * 3600


class Identity(NamedTuple):
    """`owner` is what conversations are filed under, and `user` the name that tools are given."""

    owner: str | None = None
    user: str | None = None

    @classmethod
    def named(cls, user: str) -> Identity:
        return cls(f"user:{user}", user)


def _name_of(user: object) -> str:
    """`False`, or the printed form of a user object, could be the same for different people."""
    if user is None or user is False:
        return ""
    if user is True or not isinstance(user, str | int | UUID):
        raise AgentError("`identify` must return a user's name or id, or None.")
    return str(user)


class Identities:
    def __init__(self, secret: str, api_keys: dict[str, str], identify: Identify | None) -> None:
        self.needs_key = bool(api_keys)
        self.has_users = bool(api_keys or identify)
        self._secret, self._identify = secret.encode(), identify
        self._users = {self._mark(key): user for key, user in api_keys.items()}
        self._signer = Signer(self._secret, "cookie", digest_method=hashlib.sha256)
        # Cookies ignore ports, so two agents on one host need different names.
        self._cookie = f"ontoken_{self._mark('cookie name')[:8]}"

    def of_request(self) -> Identity:
        """Raises `Unauthorized` if keys are set and the request has none of them."""
        if self.needs_key:
            scheme, _, key = request.headers.get("Authorization", "").partition(" ")
            mark = (
                self._mark(key.strip()) if scheme.lower() == "bearer" else self._remembered("key")
            )
            if user := self._users.get(mark):
                return Identity.named(user)
            raise Unauthorized("Send a valid API key, as `Authorization: Bearer KEY`.")
        if self._identify and (user := _name_of(self._identify())):
            return Identity.named(user)
        browser = self._remembered("browser")
        return Identity(f"browser:{browser}" if browser else None)

    def new_browser(self) -> tuple[Identity, Callable[[Response], Response]]:
        """An identity for a page's visitor who has none, and the function that sets its cookie."""
        browser = secrets.token_hex(16)
        return Identity(f"browser:{browser}"), lambda r: self._remember(r, "browser", browser)

    def sign_in(self, key: str, response: Response) -> Response:
        """The cookie stands for the key without holding it, so removing the key signs out."""
        if (mark := self._mark(key.strip())) not in self._users:
            raise Unauthorized("That key is not valid.")
        return self._remember(response, "key", mark)

    def sign_out(self, response: Response) -> Response:
        response.delete_cookie(f"{self._cookie}_key")
        return response

    def _mark(self, key: str) -> str:
        return hmac.new(self._secret, key.encode(errors="replace"), "sha256").hexdigest()

    def _remember(self, response: Response, kind: str, value: str) -> Response:
        secure = request.is_secure or request.headers.get("X-Forwarded-Proto") == "https"
        response.set_cookie(
            f"{self._cookie}_{kind}",
            self._signer.sign(value).decode(),
            COOKIE_SECONDS,
            secure=secure,
            httponly=True,
            samesite="Lax",
        )
        return response

    def _remembered(self, kind: str) -> str:
        if "HTTP_COOKIE" not in request.environ:
            return ""
        try:
            return self._signer.unsign(request.cookies.get(f"{self._cookie}_{kind}", "")).decode()
        except BadSignature:
            return ""
