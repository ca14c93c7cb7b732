"""Templates as tenants' overrides make them. Tenants times codes may be a million, so each is built when needed."""

from gateway.rendering.errors import Broken, TemplateProblem
from gateway.rendering.files import check_encoding
from gateway.templating.layers import Layers
from gateway.templating.template import Template

Pair = tuple[str, str]  # a code and a tenant

_KEPT = 2_048


class Variants:
    """Only for pairs that are overridden. `get` belongs to the event loop; the rest may run on any thread."""

    def __init__(self, layers: Layers) -> None:
        self._layers = layers
        self.broken: dict[Pair, tuple[TemplateProblem, ...]] = {}  # as far as they have been built
        self._recent: dict[Pair, Template] = {}  # the least recently used first
        self._with_own_spec: dict[Pair, Template] = {}

    def get(self, code: str, tenant: str) -> Template | None:
        """Compiled and kept for the next request; None if it is broken."""
        if template := self._recent.pop((code, tenant), None) or self.build(code, tenant):
            self._recent[code, tenant] = template
            if len(self._recent) > _KEPT:
                del self._recent[next(iter(self._recent))]
        return template

    def with_own_spec(self, code: str, tenant: str) -> Template | None:
        """To read its spec from. There is one for each such file, and it is small while it is not compiled."""
        if (code, tenant) in self.broken:
            return None
        if template := self._with_own_spec.get((code, tenant)) or self.build(code, tenant, compiled=False):
            self._with_own_spec[code, tenant] = template
        return template

    def build(self, code: str, tenant: str, *, compiled: bool = True) -> Template | None:
        """None if it is broken, and then `broken` says why."""
        if (code, tenant) in self.broken:
            return None
        layer = self._layers.tenants[tenant]
        try:
            for path in layer.locked_for(code):
                check_encoding(layer.prefix + path, layer.files[path])
            template = Template(code, self._layers.files_for(code, tenant), tenant)
            if compiled and template.problems:
                raise Broken(*template.problems)
        except Broken as error:
            self.broken[code, tenant] = error.problems
            return None
        return template

    def inherit(self, previous: "Variants") -> None:
        """Keep what is known of each pair whose files are the same, so that a reload slows no request."""
        old, new = previous._layers, self._layers

        def is_same(code: str, tenant: str) -> bool:
            same_layer = old.tenants[tenant] is new.tenants.get(tenant)
            return same_layer and old.files_for(code, tenant) == new.files_for(code, tenant)

        # Copies, as requests go on changing the originals.
        self.broken = {pair: each for pair, each in previous.broken.copy().items() if is_same(*pair)}
        self._recent = {pair: each for pair, each in previous._recent.copy().items() if is_same(*pair)}
        self._with_own_spec = {pair: each for pair, each in previous._with_own_spec.copy().items() if is_same(*pair)}
