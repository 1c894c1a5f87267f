"""Who may come in: a program with the token, or an operator who has signed in with it."""

import hmac
import time
from urllib.parse import quote, unquote

LIFE = 30 * 86400  # seconds; a control room's screen stays open


class Sessions:
    """A session is a signed cookie. It outlasts a restart, and a new token ends them all."""

    def __init__(self, token: str, secret: str, service_id: str) -> None:
        self.token = token
        self.cookie_name = f"phasewatch-{service_id}"  # cookies ignore the port, so each service has its own
        self._key = f"{secret}{token}".encode()

    def is_token(self, given: bytes) -> bool:
        return hmac.compare_digest(given.strip(), self.token.encode())

    def cookie(self, operator: str) -> str:
        claim = f"{int(time.time()) + LIFE}:{quote(operator, safe='')}"
        return f"{claim}:{self._signature(claim)}"

    def operator(self, cookie: str) -> str | None:
        claim, _, signature = cookie.rpartition(":")
        if not hmac.compare_digest(signature.encode(), self._signature(claim).encode()):
            return None
        expires, _, operator = claim.partition(":")
        return unquote(operator) if time.time() < int(expires) else None

    def _signature(self, claim: str) -> str:
        return hmac.digest(self._key, claim.encode(), "sha256").hex()
