"""People's and programs' accounts, and the sessions of those who have signed in."""

import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

from phasewatch.data.names import folded
from phasewatch.errors import InputError
from phasewatch.live.domain.audit import Audited
from phasewatch.live.domain.callers import THE_SERVICE, WITH_THE_TOKEN, Caller, Role, Via
from phasewatch.live.domain.refusals import Conflict, NotFound
from phasewatch.live.domain.samples import Record

LONGEST_NAME = 60


def name_key(name: str) -> str:
    """Names that read alike are one name."""
    return folded(unicodedata.normalize("NFKC", name))


@dataclass(frozen=True)
class Account:
    """It is never deleted or renamed, so a name in the audit trail means one person for ever."""

    name: str
    role: Role
    full_name: str = ""
    program: bool = False  # it has a token, and no password
    active: bool = True
    secret: str = field(default="", repr=False)  # the hash of a password, or of a program's token
    temporary: bool = False  # someone else chose the password
    generation: int = 0  # sessions of an earlier one are over

    @property
    def caller(self) -> Caller:
        return Caller(self.name, self.role, Via.PROGRAM if self.program else Via.ACCOUNT)

    @property
    def shown(self) -> Record:
        return {name: value for name, value in vars(self).items() if name not in ("secret", "generation")}

    def check_role(self) -> None:
        if self.role == (Role.ADMINISTRATOR if self.program else Role.GATEWAY):
            raise InputError(f"a {'program' if self.program else 'person'} cannot have the role {self.role}")

    def with_secret(self, secret: str, temporary: bool = False) -> Self:
        return replace(self, secret=secret, temporary=temporary, generation=self.generation + 1)


class Session(NamedTuple):
    digest: str  # of its cookie, which is kept nowhere
    name: str
    generation: int | None  # the account's; None for a name that was typed with the service's token
    expires: float


class AccessChange(NamedTuple):
    entry: Audited
    account: Account | None = None
    session: Session | None = None  # one that has ended has expired


class Directory:
    def __init__(self, accounts: Iterable[Account] = (), sessions: Iterable[Session] = ()) -> None:
        self.accounts = {name_key(account.name): account for account in accounts}
        self.sessions = {session.digest: session for session in sessions}
        self._index_programs()

    def apply(self, change: AccessChange) -> None:
        if change.account:
            self.accounts[name_key(change.account.name)] = change.account
            self._index_programs()
        if change.session:
            self.sessions[change.session.digest] = change.session

    def find(self, name: str) -> Account | None:
        return self.accounts.get(name_key(name))

    def known(self, name: str) -> Account:
        if not (account := self.find(name)):
            raise NotFound(f"there is no account {name[:LONGEST_NAME]!r}")
        return account

    def administrators(self) -> list[Account]:
        return [each for each in self.accounts.values() if each.active and each.role == Role.ADMINISTRATOR]

    def holder(self, session: Session, now: float) -> Caller | None:
        """A change of role counts at once, as the role is the account's and not the session's."""
        if session.expires <= now:
            return None
        if session.generation is None:
            return WITH_THE_TOKEN._replace(name=session.name)
        account = self.find(session.name)
        return account.caller if account and account.generation == session.generation else None

    def check_new(self, name: str) -> None:
        if not (
            0 < len(name) <= LONGEST_NAME and name.isprintable() and name.strip(". ") and "/" not in name
        ):
            raise InputError(f"a name has 1 to {LONGEST_NAME} printable characters, and no slash")
        if self.find(name) or name_key(name) in (THE_SERVICE.name, WITH_THE_TOKEN.name):
            raise Conflict(f"the name {name} is taken")

    def edited(self, old: Account, changes: Record) -> Account:
        new = replace(old, **changes)
        new.check_role()
        if old.program and new.active and not old.active:
            raise InputError("a revoked token stays revoked; give the program a new one")
        if self.administrators() == [old] and not (new.active and new.role == old.role):
            raise Conflict(f"{old.name} is the only administrator; make another one first")
        return replace(new, generation=new.generation + 1) if old.active and not new.active else new

    def _index_programs(self) -> None:
        programs = (each for each in self.accounts.values() if each.program and each.active)
        self.programs = {account.secret: account.caller for account in programs}
