"""What stands where a file of data does: a database's URL, or plant.toml. Show a URL only through `shown`."""

import os
import re
from pathlib import Path
from urllib.parse import unquote

LOOPBACK = ("127.0.0.1", "::1", "localhost")

_SCHEME = re.compile(r"[a-zA-Z][\w+.-]+://")
_QUERY = re.compile(r"(?i)#\s*(select|with)\s")
_SQLITE = re.compile(r"sqlite(?:\+\w+)?:///([^?#]+)")


def is_url(source: object) -> bool:
    return isinstance(source, str) and bool(_SCHEME.match(source))


def is_plant_file(source: object) -> bool:
    return (
        isinstance(source, str | os.PathLike)
        and not is_url(source)
        and Path(source).suffix.lower() == ".toml"
    )


def shown(url: str) -> str:
    """Without the sign-in and options, even if a password's `@`, `/` or `#` was not escaped."""
    scheme, _, rest = url.partition("://")
    if scheme.startswith("sqlite"):
        return re.split("[?#]", url)[0]
    rest = _QUERY.split(rest)[0]
    if re.search(r"[?#].*@", rest, re.DOTALL) and not re.match(r"[^?#@:]*(:[^?#@/]*)?@[^?#@]*/", rest):
        return f"{scheme}://..."  # what follows that @ may be the host, or part of a secret
    return f"{scheme}://{re.split('[?#]', rest)[0].rpartition('@')[2]}"


def sqlite_file(url: str) -> Path | None:
    return Path(unquote(found[1])) if (found := _SQLITE.match(url)) else None
