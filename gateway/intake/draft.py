"""A notification while its deliveries are being chosen."""

from typing import Any

from msgspec import Struct

from gateway.model.requests import AcceptedDelivery, NotifyRequest
from gateway.model.statuses import Status
from gateway.people.tenants import Snapshot
from gateway.store.records import StoredDelivery
from gateway.templating import Template


class Draft(Struct, gc=False):
    id: str
    request: NotifyRequest
    tenant: Snapshot
    template: Template
    parameters: dict[str, Any]
    now: int
    due: int
    status: Status
    priority: str
    deliveries: list[StoredDelivery]
    shown: list[AcceptedDelivery]

    def add(self, delivery: StoredDelivery, recipient: int) -> None:
        if delivery.status != "standby":
            id = f"{self.id}-{len(self.deliveries)}"
            self.shown.append(AcceptedDelivery(id, recipient, delivery.channel, self.status))
        self.deliveries.append(delivery)
