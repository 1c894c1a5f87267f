"""What every connection to PostgreSQL gets, the service's own too, unless its URL says otherwise."""

import os
import ssl
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from phasewatch.data.connectors.urls import LOOPBACK


def with_defaults(given: Mapping[str, Any]) -> dict[str, Any]:
    """libpq's settings. Left alone, it would accept any certificate of another machine, or none."""
    settings = {"application_name": "phasewatch", "client_encoding": "utf8"}
    hosts = ",".join(
        given.get(name) or os.environ.get(f"PG{name.upper()}", "") for name in ("host", "hostaddr")
    )
    is_remote = any(host and host not in LOOPBACK and host[0] not in "/@" for host in hosts.split(","))
    if is_remote and not ("sslmode" in given or "PGSSLMODE" in os.environ):
        settings["sslmode"] = "verify-full"
        if not ("PGSSLROOTCERT" in os.environ or Path("~/.postgresql/root.crt").expanduser().exists()):
            settings["sslrootcert"] = ssl.get_default_verify_paths().cafile or "system"
    return settings | dict(given)


def with_advice(cause: str) -> str:
    """How to mend a refusal that those defaults led to."""
    if any(word in cause for word in ("sslmode", "SSL was required", "certificate")):
        return f"{cause} (name the server's authority in sslrootcert, or choose another sslmode)"
    return cause
