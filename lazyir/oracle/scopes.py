"""Name each site, so that the scope of a node leads back to the call that traced it."""

import re

from lazyir.ir import Node
from lazyir.oracle.records import Site

_SCOPE = re.compile(r"\{lazyir(\d+)")


class Scopes:
    def __init__(self) -> None:
        self._names: dict[Site, str] = {}
        self._sites: list[Site] = []

    def scope(self, site: Site) -> str:
        """The unclosed brace is what makes torch-xla 2.2 and later print a node's attributes."""
        name = self._names.get(site)
        if name is None:
            name = self._names[site] = f"{{lazyir{len(self._sites)}"
            self._sites.append(site)
        return name

    def of(self, node: Node) -> Site | None:
        """The site that traced `node`."""
        return self.within(node.scope)

    def within(self, scope: str) -> Site | None:
        """The innermost site that `scope` names."""
        numbers = _SCOPE.findall(scope)
        return self._sites[int(numbers[-1])] if numbers and int(numbers[-1]) < len(self._sites) else None
