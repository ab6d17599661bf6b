"""Overlaps one photograph's decoding and writing with another's network pass."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")
WORKERS = min((os.cpu_count() or 1) + 1, 8)


def map_ahead(
    function: Callable[[Item], Result], items: Iterable[Item], workers: int = WORKERS
) -> Iterator[Result]:
    """`map` on threads, in order. Unlike `Executor.map`, it holds only a few items at a time."""
    pending: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(workers) as pool:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def first_call_alone(graph: Callable[..., Result]) -> Callable[..., Result]:
    """TensorFlow optimises a graph anew in each thread that calls it before one has finished."""
    lock, called = threading.Lock(), threading.Event()

    def call(*inputs: Any) -> Result:
        with lock:
            if not called.is_set():
                outputs = graph(*inputs)
                called.set()
                return outputs
        return graph(*inputs)

    return call
