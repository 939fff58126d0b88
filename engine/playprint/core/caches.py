"""Bounded, thread-safe caches for functions of a design. Callers must not mutate the results."""

import random
from collections import OrderedDict
from collections.abc import Callable, Hashable
from itertools import islice
from threading import Condition
from typing import Any, TypeVar, cast

from cachetools import Cache, LRUCache, cached

MAX_BYTES = 220_000_000
MAX_SELECTOR_BYTES = 800_000_000
MAX_TRANSIENT_BYTES = 60_000_000
MAX_DERIVED_BYTES = 20_000_000

Function = TypeVar("Function", bound=Callable[..., Any])
_caches: list[tuple[Cache[Hashable, Any], Condition]] = []


class TableCache(Cache[Hashable, Any]):
    """Sizes items by `nbytes`, and evicts at random outside the most recently used quarter.

    A server uses its designs in turn. Once they exceed the capacity by any amount, evicting the
    least recently used item would make every lookup miss.
    """

    def __init__(self, max_bytes: int) -> None:
        super().__init__(max_bytes, lambda value: value.nbytes)
        self._order: OrderedDict[Hashable, None] = OrderedDict()
        self._random = random.Random(0)

    def __getitem__(self, key: Hashable) -> Any:
        value = super().__getitem__(key)
        self._order.move_to_end(key)
        return value

    def __setitem__(self, key: Hashable, value: Any) -> None:
        super().__setitem__(key, value)
        self._order[key] = None

    def __delitem__(self, key: Hashable) -> None:
        super().__delitem__(key)
        del self._order[key]

    def popitem(self) -> tuple[Hashable, Any]:
        if not self._order:
            raise KeyError("the cache is empty")
        index = self._random.randrange(len(self._order) - len(self._order) // 4)
        key = next(islice(self._order, index, None))
        return key, self.pop(key)

    def clear(self) -> None:
        super().clear()
        self._order.clear()


def _create_decorator(cache: Cache[Hashable, Any]) -> Callable[[Function], Function]:
    """Return a decorator that keys on a design's fingerprint and further hashable arguments."""
    condition = Condition()
    _caches.append((cache, condition))

    def decorate(function: Function) -> Function:
        def get_key(design: Any, *arguments: Any) -> Hashable:
            return function, design.fingerprint, *arguments

        return cast(Function, cached(cache, get_key, condition=condition)(function))

    return decorate


def clear_design_caches() -> None:
    """Discard all cached results, for when a player model's name gets a new meaning."""
    for cache, condition in _caches:
        with condition:
            cache.clear()


cache_per_design = _create_decorator(LRUCache(128))
cache_shared_tensor = _create_decorator(TableCache(MAX_BYTES))
# For what one player needs for a few moves, which must not evict what all players share.
cache_transient_tensor = _create_decorator(LRUCache(MAX_TRANSIENT_BYTES, lambda t: t.nbytes))
# For what a few additions give again, which must evict neither.
cache_derived_tensor = _create_decorator(LRUCache(MAX_DERIVED_BYTES, lambda t: t.nbytes))
# For the tables of adaptive designs in live play, which take seconds to rebuild.
cache_selector = _create_decorator(LRUCache(MAX_SELECTOR_BYTES, lambda selector: selector.nbytes))
