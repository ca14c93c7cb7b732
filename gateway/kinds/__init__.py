"""One object for each kind of channel. All else asks it, and so needs to know no channel by name."""

from importlib import import_module

from channels.contract import CHANNELS, Channel
from gateway.kinds.contract import Kind, Part, View

KINDS: dict[Channel, Kind] = {name: import_module(f"{__name__}.{name}").KIND for name in CHANNELS}
# Each file that a template's folder may hold, with the kind that reads it and the part that it is.
FILES: dict[str, tuple[Kind, Part]] = {
    file: (kind, part) for kind in KINDS.values() for part in kind.parts for file in part.files
}
VIEWS: dict[str, View] = {view.name: view for kind in KINDS.values() for view in kind.views}
