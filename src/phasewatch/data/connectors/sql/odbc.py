"""`odbc://DSN`, for historians whose SQL is their own. It sends nothing but the user's query."""

import re
from typing import Any

from sqlalchemy import URL
from sqlalchemy.connectors.pyodbc import PyODBCConnector
from sqlalchemy.engine.default import DefaultDialect


class OdbcDialect(PyODBCConnector, DefaultDialect):
    name = "odbc"
    supports_statement_cache = True

    def create_connect_args(self, url: URL) -> Any:
        settings = {"DSN": url.host, "UID": url.username, "PWD": url.password, **url.query}
        quoted = {name: _quoted(str(value)) for name, value in settings.items() if value}
        return [";".join(f"{name}={value}" for name, value in quoted.items())], {"readonly": True}

    def initialize(self, connection: Any) -> None:
        pass


def _quoted(value: str) -> str:
    """Only where it must be, since some drivers take braces as part of a value."""
    return "{" + value.replace("}", "}}") + "}" if re.search(r"[;{}]|^\s|\s$", value) else value
