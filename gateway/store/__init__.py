"""Redis holds the truth. Only this package knows its keys."""

from gateway.settings import Settings
from gateway.store.acl import Acl
from gateway.store.commit import GroupCommit
from gateway.store.connection import Connection
from gateway.store.health import Figures
from gateway.store.lanes import Lanes
from gateway.store.log import DeliveryLog
from gateway.store.partition import Partition
from gateway.store.people import People
from gateway.store.profiles import Profiles
from gateway.store.routing import Routing
from gateway.store.sessions import StoredSessions
from gateway.store.suppressions import StoredSuppressions
from gateway.store.tokens import CallbackTokens
from gateway.store.upgrade import Upgrade

PREFIX = "gw:"


class Store:
    def __init__(self, settings: Settings, prefix: str = PREFIX) -> None:
        self.connection = Connection(settings)
        self.partition = partition = Partition(self.connection, prefix)
        self.upgrade = Upgrade(partition)
        self.commit = GroupCommit(partition)
        self.lanes = Lanes(partition)
        self.routing = Routing(partition)
        self.log = DeliveryLog(partition, self.upgrade)
        self.tokens = CallbackTokens(partition)
        self.people = People(partition)
        self.suppressions = StoredSuppressions(partition, self.upgrade)
        self.profiles = Profiles(partition)
        self.acl = Acl(partition)
        self.figures = Figures(partition)
        self.sessions = StoredSessions(partition)
