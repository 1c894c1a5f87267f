"""Hashing passwords with the standard library's scrypt, in a thread, where it holds up no sample."""

import asyncio
import hashlib
import hmac
import secrets
import unicodedata
from concurrent.futures import ThreadPoolExecutor

from phasewatch.errors import InputError

SHORTEST, LONGEST = 10, 200
COST = (2**15, 8, 3)  # scrypt's N, r and p, which take 32 MiB. Each hash names its own.

_thread = ThreadPoolExecutor(1, "passwords")  # one at a time bounds the memory


async def hashed(password: str, name: str) -> str:
    if not SHORTEST <= len(password) <= LONGEST:
        raise InputError(f"a password has {SHORTEST} to {LONGEST} characters")
    if password.casefold() == name.casefold() or len(set(password)) < 4:
        raise InputError("this password is too easy to guess")
    return await _hash(password, secrets.token_hex(16), *COST)


async def matches(password: str, stored: str | None) -> bool:
    """With nothing `stored` it takes as long, so that the time does not tell which names exist."""
    if not stored:
        await _hash(password, "", *COST)
        return False
    _, *cost, salt, _ = stored.split("$")
    return hmac.compare_digest(await _hash(password, salt, *map(int, cost)), stored)


async def _hash(password: str, salt: str, n: int, r: int, p: int) -> str:
    typed = unicodedata.normalize("NFKC", password).encode(errors="replace")  # keyboards compose differently
    work = _thread.submit(hashlib.scrypt, typed, salt=salt.encode(), n=n, r=r, p=p, maxmem=256 * n * r)
    return f"scrypt${n}${r}${p}${salt}${(await asyncio.wrap_future(work)).hex()}"
