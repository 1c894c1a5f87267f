"""Optional parts of phasewatch, and how to get them."""

from importlib.util import find_spec

from phasewatch.errors import InputError

_MODULES = {
    "live": ("fastapi", "httpx", "prometheus_client", "uvicorn"),
    "opcua": ("asyncua",),
    "mqtt": ("paho", "google"),
    "postgres": ("psycopg", "adbc_driver_postgresql", "pyarrow"),
    "dask": ("distributed",),
}


def require(extra: str) -> None:
    if not all(map(find_spec, _MODULES[extra])):
        raise InputError(
            f'this needs the "{extra}" extra: in a clone of phasewatch, run: pip install ".[{extra}]"'
        )
