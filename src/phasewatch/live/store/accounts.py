"""Accounts and sessions. Each change is written with its entry in the audit trail."""

from sqlalchemy import Connection, delete, select

from phasewatch.live.domain.accounts import AccessChange, Account, Directory, Session
from phasewatch.live.store import audit, history, tables
from phasewatch.live.store.backend import Backend, put


def save(sql: Connection, backend: Backend, changes: list[AccessChange]) -> None:
    for entry, account, session in changes:
        if account:
            put(sql, backend, tables.accounts, [vars(account)])
        if session:
            put(sql, backend, tables.sessions, [session._asdict()])
            sql.execute(delete(tables.sessions).where(tables.sessions.c.expires <= entry.at))
    audit.append(sql, backend, [change.entry for change in changes])


def load(sql: Connection, seen: int | None) -> tuple[Directory, int] | None:
    """With the number of the trail's last entry; or None if that is still `seen`, as nothing has changed."""
    if (last := history.last_id(sql, tables.audit)) == seen:
        return None
    accounts = [Account(**row) for row in sql.execute(select(tables.accounts)).mappings()]
    return Directory(accounts, map(Session._make, sql.execute(select(tables.sessions)))), last
