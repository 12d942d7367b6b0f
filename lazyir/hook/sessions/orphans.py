"""Parameters that `Module.to` replaced, where on a CPU or a GPU it would have moved them in place."""

import weakref
from collections.abc import Iterable

import torch
from torch.utils.weak import WeakIdKeyDictionary

from lazyir.hook.checks.ledger import Ledger
from lazyir.hook.checks.wording import finding_at, quoted
from lazyir.hook.sessions.modules import Place
from lazyir.hook.sites import Sites


class Orphans:
    def __init__(self, sites: Sites, ledger: Ledger) -> None:
        self._sites, self._ledger = sites, ledger
        self._places = WeakIdKeyDictionary()

    def moved(self, replaced: Iterable[tuple[torch.Tensor, Place]]) -> None:
        site = self._sites.here("Module.to", with_module=False)
        for parameter, (owner, name) in replaced:
            self._places[parameter] = weakref.ref(owner), name, site

    def stepped(self, optimizer: torch.optim.Optimizer) -> None:
        """A program that keeps a copy on the host on purpose gives that copy its gradients."""
        for parameter in (p for group in optimizer.param_groups for p in group["params"]) if self._places else ():
            if parameter not in self._places:
                continue
            owner, name, move = self._places[parameter]
            successor = getattr(owner(), name, None)
            if parameter.grad is None and successor is not None and successor.is_leaf and successor.grad is not None:
                site = self._sites.here(f"{type(optimizer).__name__}.step", with_module=False)
                message = f"{site} updates nothing: it holds the parameters from before the module was moved"
                evidence = f"`{type(owner()).__name__}.{name}` was replaced at {quoted(move)}"
                remedy = "make the optimizer after model.to(device)"
                self._ledger.add(finding_at(site, "stale-parameter", "error", message, evidence, remedy=remedy))
                return
