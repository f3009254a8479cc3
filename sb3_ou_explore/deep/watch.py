"""Noticing, in a microsecond or so, that something which the kernels rely on has changed."""

from collections.abc import Iterable, Mapping
from operator import is_
from typing import Any

import torch as th

_data_ptr = th.Tensor.data_ptr


class Watch:
    """A snapshot, checked by loops that run in C.

    :param slots: Pairs of a dict and a key, whose value must stay the same object, or stay absent.
    :param empty: Containers that must stay empty.
    :param tensors: Tensors whose memory must not move.
    :param tables: Dicts whose values compare by identity, as modules do, and that must stay as they are.
    :param methods: Pairs of a class and a name, which must go on meaning the same function.
    """

    def __init__(
        self,
        slots: Iterable[tuple[Mapping[Any, Any], Any]],
        empty: Iterable[Any] = (),
        tensors: Iterable[th.Tensor] = (),
        tables: Iterable[dict[Any, Any]] = (),
        methods: Iterable[tuple[type, str]] = (),
    ) -> None:
        self._dicts, self._keys = zip(*slots, strict=True)
        self._values = list(map(dict.get, self._dicts, self._keys))
        self._tables = list(tables)
        self._copies = [table.copy() for table in self._tables]
        pairs = list(methods)
        self._classes, self._names = [kind for kind, _ in pairs], [name for _, name in pairs]
        self._methods = list(map(getattr, self._classes, self._names))
        self._empty, self._tensors = list(empty), list(tensors)
        self._addresses = list(map(_data_ptr, self._tensors))
        # While the old memory is alive, new memory cannot be given its address.
        self._alive = [tensor.detach() for tensor in self._tensors]

    def holds(self) -> bool:
        return (
            all(map(is_, map(dict.get, self._dicts, self._keys), self._values))
            and self._tables == self._copies
            and (not self._methods or list(map(getattr, self._classes, self._names)) == self._methods)
            and not any(self._empty)
            and list(map(_data_ptr, self._tensors)) == self._addresses
        )
