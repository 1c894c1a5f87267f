"""Who is calling: a program with a token, or a person who has signed in."""

import hmac
import secrets
import time

from phasewatch.live.app import passwords
from phasewatch.live.app.accounts import Accounts, token_digest
from phasewatch.live.domain.accounts import LONGEST_NAME, AccessChange, Account, Session, name_key
from phasewatch.live.domain.audit import Audited
from phasewatch.live.domain.callers import THE_SERVICE, WITH_THE_TOKEN, Caller, Via
from phasewatch.live.domain.refusals import Forbidden
from phasewatch.live.domain.throttle import Attempt, PasswordThrottle, TokenThrottle


class Sessions:
    """`token` is the service's own, if it has one. It may do everything but sign a report."""

    def __init__(
        self, accounts: Accounts, token: str | None, secret: str, service_id: str, life: float
    ) -> None:
        self.accounts = accounts
        self.cookie_name = f"phasewatch-{service_id}"  # cookies ignore the port, so each service has its own
        self.life = life  # seconds
        self._token = token.encode() if token else None
        self._secret = secret.encode()
        self._throttle = PasswordThrottle()
        self._token_throttle = TokenThrottle()

    def of_bearer(self, given: bytes, address: str) -> Caller | None:
        """A program's token is too long to guess, so no guess from its address shuts that program out."""
        digest, now = token_digest(given.strip()), time.monotonic()
        if (program := self.accounts.directory.programs.get(digest)) or not self._token:
            return program
        self._token_throttle.admit(address, now)
        if self._is_token(given):
            return WITH_THE_TOKEN
        self._token_throttle.count(address, digest, now)
        return None

    def of_cookie(self, cookie: str) -> Caller | None:
        session = self._session(cookie)
        return self.accounts.directory.holder(session, time.time()) if session else None

    async def sign_in(self, name: str, password: str, address: str) -> str:
        """The new session's cookie. The service's token serves as the password of any name that is free."""
        name = "".join(filter(str.isprintable, name)).strip()[:LONGEST_NAME] or "operator"
        if not self._is_token(password.encode()):
            return await self.open(await self._verified(name, password, address), address)
        attempt = Attempt(time.monotonic(), name_key(name), address)
        self._throttle.admit(attempt)
        if self.accounts.directory.find(name):
            raise Forbidden("that name has an account; give its password, or another name with the token")
        self._throttle.forgive(attempt)
        return await self._open(WITH_THE_TOKEN._replace(name=name), None, address)

    async def open(self, account: Account, address: str) -> str:
        return await self._open(account.caller, account.generation, address)

    async def sign_out(self, cookie: str, caller: Caller) -> None:
        if session := self._session(cookie):
            entry = Audited(time.time(), caller, "signed out")
            await self.accounts.note(AccessChange(entry, session=session._replace(expires=0.0)))

    async def prove(self, caller: Caller, password: str, address: str) -> Account:
        """That the person at the keyboard is the one who signed in."""
        if caller.via != Via.ACCOUNT:
            raise Forbidden("this needs a person's own account, and not a token")
        return await self._verified(caller.name, password, address)

    async def _verified(self, name: str, password: str, address: str) -> Account:
        attempt = Attempt(time.monotonic(), name_key(name), address)
        self._throttle.admit(attempt)
        account = self.accounts.directory.find(name)
        secret = account.secret if account and account.active and not account.program else None
        if await passwords.matches(password, secret) and account:
            self._throttle.forgive(attempt)
            return account
        if account:  # any other name may be a password that was typed into the wrong field
            refusal = Audited(time.time(), THE_SERVICE, "password refused", subject=account.name)
            await self.accounts.note(AccessChange(refusal._replace(new={"address": address})))
        raise Forbidden("the name or the password is wrong")

    async def _open(self, caller: Caller, generation: int | None, address: str) -> str:
        cookie, now = secrets.token_urlsafe(32), time.time()
        session = Session(self._digest(cookie, generation is None), caller.name, generation, now + self.life)
        entry = Audited(now, caller, "signed in", new={"address": address})
        await self.accounts.note(AccessChange(entry, session=session))
        return cookie

    def _session(self, cookie: str) -> Session | None:
        sessions = self.accounts.directory.sessions
        return sessions.get(self._digest(cookie, False)) or sessions.get(self._digest(cookie, True))

    def _digest(self, cookie: str, by_token: bool) -> str:
        """The token is part of the key, so a new one ends the sessions that were opened with it."""
        key = self._secret + (self._token or b"") if by_token else self._secret
        return hmac.digest(key, cookie.encode(), "sha256").hex()

    def _is_token(self, given: bytes) -> bool:
        return self._token is not None and hmac.compare_digest(given.strip(), self._token)
