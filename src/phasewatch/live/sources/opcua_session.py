"""One session's subscriptions: within the server's limits, proved alive, and mended as nodes come and go."""

import asyncio
import logging
import time
from collections import defaultdict
from contextlib import suppress
from typing import Any, NamedTuple, NoReturn

from asyncua import Client, Node, ua
from asyncua.common.subscription import Subscription

from phasewatch.data.connectors.opcua import cell_of, resolved, time_of
from phasewatch.live.sources.sampler import LAG, Sampler

TIMEOUT = 5.0  # seconds, as are the next two
PUBLISH_EVERY = LAG / 4
RETRY_EVERY = 5.0
QUEUE = 100
NODES_AT_ONCE = 500  # unless the server takes fewer
LIMIT = ua.NodeIds.Server_ServerCapabilities_OperationLimits_MaxMonitoredItemsPerCall
GONE = (ua.StatusCodes.BadNodeIdUnknown, ua.StatusCodes.BadNodeIdInvalid)  # as after a download to the PLC

log = logging.getLogger(__name__)


class Wanted(NamedTuple):
    sampler: Sampler
    address: str
    node_id: ua.ExpandedNodeId


class Session:
    def __init__(self, client: Client, wanted: list[Wanted]) -> None:
        self._client = client
        self._wanted = wanted
        self._samplers = list(dict.fromkeys(each.sampler for each in wanted))
        self._namespaces: list[str] = []
        self._readers: dict[ua.NodeId, list[Wanted]] = defaultdict(list)
        self._items: dict[ua.NodeId, tuple[Subscription, int]] = {}
        self._gone: set[ua.NodeId] = set()
        self._refused: dict[Wanted, str] = {}
        self._subscriptions: dict[Subscription, float] = {}  # with the seconds between keep-alives
        self._at_once = NODES_AT_ONCE
        self._ended: str | None = None  # why the server ended a subscription

    async def open(self) -> None:
        self._namespaces = await self._client.get_namespace_array()
        with suppress(ua.UaStatusCodeError):  # stating it is optional
            self._at_once = min(
                await self._client.get_node(LIMIT).read_value() or NODES_AT_ONCE, NODES_AT_ONCE
            )
        for sampler in self._samplers:
            sampler.confirmed = time.time()
        for wanted in self._wanted:
            if node_id := resolved(wanted.node_id, self._namespaces):
                self._readers[node_id].append(wanted)
            else:
                self._refuse([wanted], "it has no such namespace")
        await self._add_subscription()
        await self._monitor(list(self._readers))

    async def keep_alive(self) -> NoReturn:
        """Values are held only up to each subscription's last word, so stale ones are never judged."""
        retried = time.monotonic()
        while not self._ended:
            asked = time.monotonic()
            if (state := await self._client.nodes.server_state.read_value()) != ua.ServerState.Running:
                raise ConnectionError(f"the server's state is {ua.ServerState(state).name}")
            heard = {each: each.last_publish_at or 0.0 for each in self._subscriptions}
            if any(
                asked - heard[each] > 2 * interval + TIMEOUT for each, interval in self._subscriptions.items()
            ):
                raise ConnectionError("the subscription has fallen silent")
            for sampler in self._samplers:
                sampler.confirmed = time.time() - (time.monotonic() - min(asked, *heard.values()))
            if asked - retried > RETRY_EVERY:
                await self._retry()
                retried = time.monotonic()
            await asyncio.sleep(PUBLISH_EVERY)
        raise ConnectionError(f"the subscription ended: {self._ended}")

    def close(self) -> None:
        self._readers.clear()

    def datachange_notification(self, node: Node, value: Any, data: Any) -> None:
        reading = data.monitored_item.Value
        code = reading.StatusCode.value if reading.StatusCode else 0
        if code & 0xFFFF0000 in GONE:
            self._gone.add(node.nodeid)
        for sampler, address, _ in self._readers.get(node.nodeid, ()):
            sampler.put(address, cell_of(reading), time_of(reading))

    def status_change_notification(self, change: ua.StatusChangeNotification) -> None:
        self._ended = change.Status.name

    async def _retry(self) -> None:
        namespaces = await self._client.get_namespace_array()
        if any(
            resolved(each.node_id, namespaces) != resolved(each.node_id, self._namespaces)
            for each in self._wanted
        ):
            raise ConnectionError("the server's namespaces have changed")
        gone, self._gone = self._gone, set()
        for node_id in gone & self._items.keys():
            subscription, handle = self._items.pop(node_id)
            with suppress(ua.UaStatusCodeError):
                await subscription.unsubscribe(handle)
        await self._monitor([node_id for node_id in self._readers if node_id not in self._items])

    async def _add_subscription(self) -> Subscription:
        """Not through the client, which makes keep-alives rare if the server revises the interval."""
        parameters = ua.CreateSubscriptionParameters(1000 * PUBLISH_EVERY, 240, 1, 0, True, 0)
        subscription = Subscription(self._client.uaclient.session, parameters, self)
        revised = await subscription.init()
        subscription.last_publish_at = time.monotonic()
        self._subscriptions[subscription] = (
            revised.RevisedPublishingInterval * revised.RevisedMaxKeepAliveCount / 1000
        )
        return subscription

    async def _monitor(self, node_ids: list[ua.NodeId]) -> None:
        shortest = min(sampler.inlet.liveness.period or LAG for sampler in self._samplers)
        interval = ua.Double(500 * min(shortest, LAG))
        while node_ids:
            *_, subscription = self._subscriptions
            some, node_ids = node_ids[: self._at_once], node_ids[self._at_once :]
            try:
                nodes = [self._client.get_node(node_id) for node_id in some]
                answers = await subscription.subscribe_data_change_many(
                    nodes, queuesize=QUEUE, sampling_interval=interval
                )
            except ua.uaerrors.BadTooManyOperations:
                if len(some) == 1:
                    raise
                self._at_once, node_ids = len(some) // 2, some + node_ids
                continue
            surplus = self._note(subscription, dict(zip(some, answers, strict=True)))
            if surplus and any(holder is subscription for holder, _ in self._items.values()):
                with suppress(ua.UaStatusCodeError):  # it may have no more subscriptions either
                    await self._add_subscription()
                    node_ids = surplus + node_ids
                    continue
            for node_id in surplus:
                self._refuse(self._readers[node_id], "BadTooManyMonitoredItems")
        for sampler in self._samplers:
            tag = sampler.inlet.config.batch_tag
            own = (
                why for each, why in self._refused.items() if each.sampler is sampler and each.address == tag
            )
            sampler.inlet.liveness.trouble = next(own, None)

    def _note(
        self, subscription: Subscription, answers: dict[ua.NodeId, int | ua.UaStatusCodeError]
    ) -> list[ua.NodeId]:
        """Return the nodes for which the subscription had no room."""
        surplus = []
        for node_id, answer in answers.items():
            if not isinstance(answer, ua.UaStatusCodeError):
                self._items[node_id] = subscription, answer
                for wanted in self._readers[node_id]:
                    self._refused.pop(wanted, None)
            elif answer.code == ua.StatusCodes.BadTooManyMonitoredItems:
                surplus.append(node_id)
            else:
                self._refuse(self._readers[node_id], ua.StatusCode(answer.code).name)
        return surplus

    def _refuse(self, readers: list[Wanted], why: str) -> None:
        for wanted in readers:
            reason = f"The OPC UA server refuses the node {wanted.address}: {why}."
            if self._refused.get(wanted) != reason:
                log.warning("%s: %s", wanted.sampler.inlet.name, reason)
                wanted.sampler.inlet.report(reason)
            self._refused[wanted] = reason
