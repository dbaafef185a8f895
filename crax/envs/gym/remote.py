"""Copies of a Gymnasium environment that step in another process, so that a slow one can use more cores."""

import multiprocessing
import pickle
import weakref
from collections.abc import Callable, Iterable
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

import cloudpickle
import gymnasium

from crax.errors import CraxError


class Remote:
    """A process with some copies. `begin` sets them all stepping, and each `step` waits for its result."""

    def __init__(self, make: Callable[[], gymnasium.Env], count: int) -> None:
        self.pipe, theirs = multiprocessing.Pipe()
        arguments = theirs, cloudpickle.dumps(make), count
        multiprocessing.get_context("spawn").Process(target=_serve, args=arguments, daemon=True).start()
        theirs.close()
        weakref.finalize(self, self.pipe.close)
        self.results: dict[int, Any] | None = {}  # None while they are on their way
        has_masks = self.receive()
        self.envs = [_Proxy(self, n, has_masks) for n in range(count)]

    def begin(self, actions: Iterable[Any]) -> None:
        self.pipe.send([(n, "step", {"action": action}) for n, action in enumerate(actions)])
        self.results = None

    def call(self, n: int, method: str, keys: dict[str, Any]) -> Any:
        if self.results is None:
            self.results = dict(enumerate(map(pickle.loads, self.receive())))
        if n in self.results:
            return self.results.pop(n)
        self.pipe.send([(n, method, keys)])
        return pickle.loads(self.receive()[0])

    def receive(self) -> Any:
        try:
            answer = self.pipe.recv()
        except EOFError, ConnectionError:
            raise CraxError("one of the processes of env_workers has died") from None
        if isinstance(answer, CraxError):
            raise answer
        return answer


class _Proxy(gymnasium.Env):
    def __init__(self, remote: Remote, n: int, has_masks: bool) -> None:
        self.remote, self.n, self.mask = remote, n, None
        if has_masks:
            self.action_masks = lambda: self.mask

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        result, self.mask = self.remote.call(self.n, "reset", {"seed": seed})
        return result

    def step(self, action: Any) -> Any:
        result, self.mask = self.remote.call(self.n, "step", {"action": action})
        return result


def _serve(pipe: Connection, make: bytes, count: int) -> None:
    envs = [cloudpickle.loads(make)() for _ in range(count)]
    has_masks = envs[0].has_wrapper_attr("action_masks")

    def run(n: int, method: str, keys: dict[str, Any]) -> Any:
        result = envs[n].step(keys["action"]) if method == "step" else envs[n].reset(**keys)
        return result, envs[n].get_wrapper_attr("action_masks")() if has_masks else None

    pipe.send(has_masks)
    with suppress(EOFError, ConnectionError):
        while requests := pipe.recv():
            try:
                # Each is pickled at once, as the copies may all write to one array.
                pipe.send([pickle.dumps(run(*request)) for request in requests])
            except Exception as error:
                pipe.send(CraxError(f"{type(error).__name__}: {error}. To see where, set env_workers=1"))
    for env in envs:
        env.close()
