"""Notices as HTTP posts: the journal's own entry, or a message for Slack or Teams."""

import html
import ssl
import time
from collections.abc import Callable
from datetime import datetime
from http import HTTPStatus
from urllib.parse import urlsplit

import httpx

from phasewatch.data.connectors.urls import LOOPBACK
from phasewatch.live.app.notices import Send
from phasewatch.live.config import WebhookConfig
from phasewatch.live.domain.alarms import State
from phasewatch.live.domain.samples import Record

TIMEOUT = 10.0  # seconds, as is the next
ERROR_PATIENCE = 300.0  # after which a notice that keeps getting 500 is taken to be its cause
PASSING = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_EARLY, HTTPStatus.TOO_MANY_REQUESTS)


def webhook(config: WebhookConfig) -> Send:
    headers = {"Authorization": f"Bearer {config.token.get_secret_value()}"} if config.token else {}
    trust = ssl.create_default_context()
    # HTTPS_PROXY and NO_PROXY count, but a receiver on this machine is never reached through them.
    from_environment = urlsplit(config.address).hostname not in LOOPBACK
    erring_since: float | None = None

    async def send(notice: Record) -> None:
        """Errors leave out the addresses, which may be secrets."""
        nonlocal erring_since
        body, key = FORMATS[config.format](notice), {"Idempotency-Key": notice["id"]}
        try:
            async with (
                httpx.AsyncClient(
                    verify=trust, proxy=config.proxy_address, trust_env=from_environment, timeout=TIMEOUT
                ) as client,
                client.stream("POST", config.address, json=body, headers=headers | key) as answer,
            ):
                status = answer.status_code
        except (httpx.HTTPError, httpx.InvalidURL, ImportError, ValueError) as error:  # as from a SOCKS proxy
            raise ConnectionError(type(error).__name__) from None
        if status == HTTPStatus.INTERNAL_SERVER_ERROR:
            erring_since = erring_since or time.monotonic()
            refused = time.monotonic() - erring_since > ERROR_PATIENCE
        else:
            erring_since, refused = None, answer.is_client_error and status not in PASSING
        if not answer.is_success:
            raise (ConnectionRefusedError if refused else ConnectionError)(f"the receiver answered {status}")

    return send


def _lines(notice: Record) -> list[str]:
    place = ", batch ".join(filter(None, (notice["unit"], notice["batch"])))
    remark = ": ".join(filter(None, (notice["operator"], notice["comment"])))
    title, since = f"{place}: {notice['kind']} alarm {notice['event']}", notice["late_from"]
    late = since and f"Late, from {datetime.fromisoformat(since):%Y-%m-%d %H:%M:%S %Z}"
    return list(filter(None, (title, late, notice["message"], remark)))


def _slack(notice: Record) -> Record:
    """Escaped, and with no markup, so that a batch's name cannot become a link or a mention."""
    return {"text": html.escape("\n".join(_lines(notice)), quote=False), "mrkdwn": False}


def _teams(notice: Record) -> Record:
    """An Adaptive Card, as Workflows takes it. A text run, unlike a text block, is not read as Markdown."""
    title, *others = ({"type": "TextRun", "text": line} for line in _lines(notice))
    colour = "attention" if notice["state"] == State.UNACKNOWLEDGED else "default"
    runs = [title | {"weight": "bolder", "color": colour}, *others]
    body = [{"type": "RichTextBlock", "inlines": [run]} for run in runs]
    card = {"type": "AdaptiveCard", "version": "1.2", "body": body}
    return {
        "type": "message",
        "attachments": [{"contentType": "application/vnd.microsoft.card.adaptive", "content": card}],
    }


FORMATS: dict[str, Callable[[Record], Record]] = {"json": dict, "slack": _slack, "teams": _teams}
