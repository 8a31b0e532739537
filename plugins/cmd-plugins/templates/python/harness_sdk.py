"""Write a harness plugin in Python. Copy this file beside your script: it needs only Python 3.9.

    plugin = Plugin("weather")

    @plugin.tool(effect="read")
    def forecast(city: str) -> str:
        "Say what tomorrow will be like."
        return f"Snow in {city}"

    plugin.run()  # Last: nothing below it runs.

A `def` runs in a thread, and an `async def` on one event loop. Whatever waits for the harness gives
its answer in the first, and something to `await` in the second. Values are plain JSON, in which a
blob is `bytes`, a stream is an iterator and a handler is a function.

The manual is docs/python.md in the harness's repository, and the wire is docs/protocol.md.
"""

from __future__ import annotations

import atexit
import binascii
import contextlib
import contextvars
import dataclasses
import enum
import inspect
import io
import itertools
import json
import math
import os
import queue
import stat
import sys
import threading
import types
import typing
import weakref
from collections import deque
from collections.abc import (
    AsyncIterable,
    Awaitable,
    Callable,
    Coroutine,
    Iterable,
    Iterator,
    Mapping,
    Sequence,
)
from typing import TYPE_CHECKING, Any, Generic, Literal, TypeVar, overload

if TYPE_CHECKING:
    # It takes longer to import than all of the above, so only an `async def` pays for it.
    import asyncio

__all__ = [
    "Blobs",
    "Call",
    "Error",
    "Handler",
    "Output",
    "Plugin",
    "Secret",
    "Service",
    "Stream",
    "current",
    "unpack",
]

_C = TypeVar("_C")
_T = TypeVar("_T")
_F = TypeVar("_F", bound=Callable[..., Any])
_Json = dict[str, Any]
_Function = Callable[..., Any]
_Work = Callable[..., Coroutine[Any, Any, Any]]

_PROTOCOL = 1
# A line holds 64 MiB, and a scope and ids need some of that.
_MAX_BYTES = 63 << 20
_MAX_DEPTH = 100
# How many items a stream's writer may be ahead of its reader.
_WINDOW = 16
_END = object()


# ---- Errors


class Error(Exception):
    """A failure, with its cause, place and remedy. Raise one to fail; a failed call raises one.

    Usual codes: `failed`, `invalid`, `not_found`, `denied`, `config`, `timeout`, `cancelled`.
    """

    def __init__(
        self,
        message: str,
        *,
        code: str = "failed",
        place: str | None = None,
        remedy: str | None = None,
        retryable: bool = False,
        details: Any = None,
    ) -> None:
        super().__init__(message)
        self.message = message
        self.code = code
        self.place = place
        self.remedy = remedy
        self.retryable = retryable
        self.details = details

    def __str__(self) -> str:
        lines = [self.message, self.place and f"at {self.place}", self.remedy]
        return "\n  ".join(str(line) for line in lines if line)


class _Interrupted(BaseException):
    """To a thread what `CancelledError` is to a task."""


def _is_interruption(error: BaseException) -> bool:
    aio = sys.modules.get("asyncio")
    return isinstance(error, (_Interrupted, getattr(aio, "CancelledError", _Interrupted)))


def _explained(error: BaseException) -> Error:
    """Any exception as an `Error`, placed at the last line of the plugin's own that it passed."""
    if isinstance(error, Error):
        return error
    if _is_interruption(error):
        return Error("cancelled", code="cancelled")
    import traceback

    with contextlib.suppress(OSError, ValueError):
        traceback.print_exception(type(error), error, error.__traceback__)
    frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename != __file__]
    libraries = (os.path.dirname(os.__file__), "<")
    own = [f for f in frames if not (f.filename.startswith(libraries) or "-packages" in f.filename)]
    place = None
    for frame in (own or frames)[-1:]:
        place = f"{os.path.basename(frame.filename)}:{frame.lineno}, in {frame.name}"
    try:
        cause = str(error)
    except Exception:  # noqa: BLE001 - the call must be answered whatever `__str__` does
        cause = ""
    return Error(type(error).__name__ + (f": {cause}" if cause else ""), place=place)


def _failure(cause: BaseException) -> bytes:
    error = _explained(cause)
    texts = {"code": error.code, "place": error.place, "remedy": error.remedy}
    data: _Json = {key: str(text)[:10_000] for key, text in texts.items() if text is not None}
    data.update(message=str(error.message)[:100_000], retryable=bool(error.retryable))
    data.setdefault("code", "failed")
    with contextlib.suppress(Error):
        details = _Packet(error.details)
        if error.details is not None and len(details.head) < _MAX_BYTES // 2:
            data["details"] = json.loads(details.head)
    return _dumps({"code": -32000, "message": data["message"], "data": data})


def _raised(failure: _Json) -> Error:
    data = failure.get("data") or {}
    known = {k: data[k] for k in ("code", "place", "remedy", "retryable", "details") if k in data}
    return Error(str(data.get("message", failure.get("message", ""))), **known)


# ---- Threads and tasks
#
# All that waits is written once, as a coroutine. On an event loop it suspends. In a thread it
# blocks and never suspends, so `_finish` can run it with no loop at all.


def _running_loop() -> asyncio.AbstractEventLoop | None:
    get = getattr(sys.modules.get("asyncio"), "get_running_loop", None)
    try:
        return get() if get else None
    except RuntimeError:
        return None


def _finish(work: Coroutine[Any, Any, _T]) -> _T:
    try:
        work.send(None)
    except StopIteration as end:
        return typing.cast("_T", end.value)
    raise RuntimeError("a thread has no event loop to wait on")


def _either(work: Coroutine[Any, Any, Any]) -> Any:
    """The answer in a thread, and something to await on an event loop."""
    return work if _running_loop() else _finish(work)


class _Flag:
    """Set once, by any thread, with a value. Threads and tasks can both wait for it."""

    __slots__ = ("is_set", "value", "wakers")

    def __init__(self) -> None:
        self.is_set = False
        self.value: Any = None
        self.wakers: set[Callable[[], object]] = set()

    def set(self, value: Any = None) -> None:
        if not self.is_set:
            self.value, self.is_set = value, True
            for wake in list(self.wakers):
                with contextlib.suppress(RuntimeError):  # The waiter's loop has closed.
                    wake()

    async def wait(self, seconds: float | None = None) -> bool:
        loop = _running_loop()
        if loop is None:
            return self.block(seconds, _stop.get())
        woken = loop.create_future()

        def settle() -> None:
            if not woken.done():
                woken.set_result(None)

        def wake() -> None:
            loop.call_soon_threadsafe(settle)

        timer = None if seconds is None else loop.call_later(seconds, settle)
        self.wakers.add(wake)
        try:
            if not self.is_set:
                await woken
        finally:
            self.wakers.discard(wake)
            if timer:
                timer.cancel()
        return self.is_set

    def block(self, seconds: float | None = None, stop: _Flag | None = None) -> bool:
        # A stop interrupts one wait only, so that a `finally` can still make calls.
        flags = [self, stop] if stop and not stop.value else [self]
        gate: queue.SimpleQueue[None] = queue.SimpleQueue()

        def wake() -> None:
            gate.put(None)

        for flag in flags:
            flag.wakers.add(wake)
        if not any(flag.is_set for flag in flags):
            with contextlib.suppress(queue.Empty):
                gate.get(timeout=None if seconds is None else max(seconds, 0))
        for flag in flags:
            flag.wakers.discard(wake)
        if flags[-1].is_set and not self.is_set:
            flags[-1].value = "delivered"
            raise _Interrupted
        return self.is_set


_stop: contextvars.ContextVar[_Flag | None] = contextvars.ContextVar("stop", default=None)


class _Workers:
    """As many threads as there are functions running, and one event loop once it is needed."""

    def __init__(self) -> None:
        self.loop: asyncio.AbstractEventLoop | None = None
        self.lock = threading.Lock()
        self.idle = 0
        self.jobs: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self.tasks: set[asyncio.Task[None]] = set()

    def spawn(self, work: _Work, on_loop: bool, context: contextvars.Context, stop: _Flag) -> None:
        """Starts `work`, which must catch all that it raises. Setting `stop` interrupts it."""
        context.run(_stop.set, stop)
        if on_loop:
            self.event_loop().call_soon_threadsafe(self.begin_task, work, stop, context=context)
            return
        self.jobs.put(lambda: context.run(_finish, work()))
        with self.lock:
            if self.idle:
                self.idle -= 1
                return
        threading.Thread(target=self.take_jobs, daemon=True).start()

    def take_jobs(self) -> None:
        while True:
            self.jobs.get()()
            with self.lock:
                if self.idle >= 8:
                    return
                self.idle += 1

    def event_loop(self) -> asyncio.AbstractEventLoop:
        with self.lock:
            if self.loop is None:
                import asyncio

                self.loop = asyncio.new_event_loop()
                threading.Thread(target=self.loop.run_forever, daemon=True).start()
            return self.loop

    def begin_task(self, work: _Work, stop: _Flag) -> None:
        loop = self.event_loop()

        def interrupt() -> None:
            loop.call_soon_threadsafe(task.cancel)

        async def run() -> None:
            stop.wakers.add(interrupt)
            if stop.is_set:
                task.cancel()
            try:
                await work()
            finally:
                stop.wakers.discard(interrupt)

        task = loop.create_task(run())
        self.tasks.add(task)
        task.add_done_callback(self.tasks.discard)


_workers = _Workers()


def _is_async(function: object) -> bool:
    forms = (function, type(function).__call__)
    return any(inspect.iscoroutinefunction(f) or inspect.isasyncgenfunction(f) for f in forms)


async def _invoke(function: _Function, /, *arguments: Any, **named: Any) -> Any:
    """Runs one of the plugin's functions in a thread, or on the loop if it is async."""
    if _running_loop() and not _is_async(function):
        return await _move(lambda: _invoke(function, *arguments, **named), on_loop=False)
    result = function(*arguments, **named)
    if not isinstance(result, Awaitable):
        return result
    return await (result if _running_loop() else _move(lambda: result, on_loop=True))


async def _move(work: Callable[[], Awaitable[Any]], *, on_loop: bool) -> Any:
    done, stop = _Flag(), _Flag()

    async def run() -> None:
        try:
            done.set((await work(), None))
        except BaseException as error:  # noqa: BLE001 - raised again below
            done.set((None, error))

    _workers.spawn(run, on_loop, contextvars.copy_context(), stop)
    try:
        await done.wait()
    except BaseException:
        stop.set()
        raise
    (result, failure), done.value = done.value, None
    try:
        if failure:
            raise failure
        return result
    finally:
        del failure  # Its traceback holds this frame.


# ---- The call being served


class _Signal:
    """One call's cancel signal. It is released once no function, stream or task refers to it."""

    def __init__(self, link: _Link | None = None, number: int = 0) -> None:
        self.link, self.number = link, number
        self.cancelled = _Flag()
        self.nested: set[int] = set()
        self.waits: list[None] = []

    def __del__(self) -> None:
        if self.link:
            self.link.notify(b"release", self.number)

    @contextlib.contextmanager
    def waiting(self) -> Iterator[None]:
        """Marks a wait for the harness, which will hear of a cancel and end that wait itself."""
        self.waits.append(None)
        try:
            yield
        finally:
            self.waits.pop()


class Call:
    """The call being served. Those that are made for it get its scope, and its cancel."""

    def __init__(self, scope: _Json, depth: int, signal: _Signal) -> None:
        self.scope = scope
        """On whose behalf it is, and what it may reach: `labels`, `identity`, `grants` and more."""
        self.tool_use: _Json = {}
        """In a tool: the call's `id`, `name`, `arguments` and `claims`."""
        self._depth = depth
        self._signal = signal

    @property
    def cancelled(self) -> bool:
        """Whether the caller wants it wound up."""
        return self._signal.cancelled.is_set

    def wait(self, seconds: float | None = None) -> Any:
        """Waits until it is cancelled, or this long. Gives whether it is cancelled."""
        return _either(self._signal.cancelled.wait(seconds))

    @contextlib.contextmanager
    def narrowed(
        self,
        *,
        labels: Mapping[str, str] | None = None,
        identity: Mapping[str, str] | None = None,
        grants: Mapping[str, Sequence[str]] | None = None,
        bars: Mapping[str, Sequence[str]] | None = None,
        limits: Mapping[str, float] | None = None,
    ) -> Iterator[Call]:
        """Calls inside this `with` get these keys in their scope. Widening it fails."""
        scope = {part: dict(keys) for part, keys in self.scope.items()}
        rules: list[tuple[str, Mapping[str, Any] | None, Callable[[Any, Any], bool]]] = [
            ("labels", labels, lambda old, new: True),
            ("identity", identity, lambda old, new: new == old),
            ("limits", limits, lambda old, new: new <= old),
            ("grants", grants, lambda old, new: all(_is_granted(entry, old) for entry in new)),
            ("bars", bars, lambda old, new: True),
        ]
        for part, change, is_no_wider in rules:
            for key, new in (change or {}).items():
                held = scope.setdefault(part, {})
                if not _suits_scope(part, new):
                    raise Error(f"a scope's {part} can't have {new!r} for `{key}`", code="invalid")
                if key in held and not is_no_wider(held[key], new):
                    message = f"a nested call may narrow its scope's `{key}`, not widen it"
                    raise Error(message, code="denied")
                held[key] = [*dict.fromkeys([*held.get(key, ()), *new])] if part == "bars" else new
        call = Call(scope, self._depth, self._signal)
        call.tool_use = self.tool_use
        token = _call.set(call)
        try:
            yield call
        finally:
            _call.reset(token)


def _suits_scope(part: str, value: object) -> bool:
    if part == "limits":
        return type(value) in (int, float) and math.isfinite(typing.cast("float", value))
    if part in ("grants", "bars"):
        return isinstance(value, (list, tuple)) and all(isinstance(entry, str) for entry in value)
    return isinstance(value, str)


def _is_granted(entry: str, grant: Sequence[str]) -> bool:
    folders = tuple(held.rstrip("/") + "/" for held in grant)
    return entry in grant or (entry.startswith(folders) and ".." not in entry.split("/"))


_call: contextvars.ContextVar[Call] = contextvars.ContextVar("call")


def current() -> Call:
    """The call being served. Outside any, it has an empty scope and is never cancelled."""
    return _call.get(None) or Call({}, 0, _Signal())


# ---- Blobs, streams and handlers
#
# A head names these by index, and only the contract says which numbers are indices. A *shape*
# says it here: `bytes`, `Blobs`, `Stream.of(…)`, `Handler.of(…)`, or a dict or list of shapes.


class Blobs(list[bytes]):
    """A list of blobs. Any list of `bytes` that is not empty is sent as one."""


class _Held:
    """Something of the host's, which is released when nothing refers to it any more."""

    def __init__(self, link: _Link, number: int) -> None:
        self._link, self._number = link, number
        self._is_held = True

    def _release(self) -> None:
        if self._is_held:
            self._is_held = False
            self._link.notify(b"release", self._number)

    def __del__(self) -> None:
        self._release()

    def __deepcopy__(self, _: object = None) -> Any:
        return self

    __copy__ = __deepcopy__


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class _Shape:
    kind: type
    takes: Any = None
    gives: Any = None


class Handler(_Held):
    """A function of another plugin, such as a listener's `next`. Call it with one value."""

    _shape = _Shape(object)

    @staticmethod
    def of(takes: Any = None, gives: Any = None) -> Any:
        """The shape of a handler, for `unpack`."""
        return _Shape(Handler, takes, gives)

    def __call__(self, value: Any = None) -> Any:
        return _either(self._ask(value))

    async def _ask(self, value: Any) -> Any:
        packet = _Packet(value, self._shape.takes)
        return await self._link.ask(self._number, "", packet, self._shape.gives)


class Stream(_Held):
    """Items from another plugin, for `for` or `async for`. Dropping it stops its writer."""

    def __init__(self, link: _Link, number: int) -> None:
        super().__init__(link, number)
        self._shape: Any = None
        self._inbox: deque[Any] = deque()
        self._arrival = _Flag()
        self._credit = 0
        link.inboxes[number] = self

    @staticmethod
    def of(item: Any = None) -> Any:
        """The shape of a stream, for `unpack`."""
        return _Shape(Stream, gives=item)

    def close(self) -> None:
        """Stops its writer now."""
        self._release()
        self._inbox.clear()
        self._put(_END)

    def _put(self, item: object) -> None:
        if self._is_held or item is _END:
            self._inbox.append(item)
            self._arrival.set()

    async def _next(self) -> Any:
        if self._is_held and self._credit <= _WINDOW // 2:
            self._link.notify(b"pull", self._number, b',"count":%d' % (_WINDOW - self._credit))
            self._credit = _WINDOW
        while not self._inbox:
            if self._arrival.is_set:
                self._arrival = _Flag()
                continue
            with current()._signal.waiting():
                await self._arrival.wait()
        if self._inbox[0] is _END:
            self._release()
            return _END
        self._credit -= 1
        return _opened(self._inbox.popleft(), self._shape)

    def __iter__(self) -> Stream:
        return self

    def __aiter__(self) -> Stream:
        return self

    def __next__(self) -> Any:
        if _running_loop():
            raise TypeError("in an `async def`, read a stream with `async for`")
        if (item := _finish(self._next())) is _END:
            raise StopIteration
        return item

    async def __anext__(self) -> Any:
        if (item := await self._next()) is _END:
            raise StopAsyncIteration
        return item


class _Attached:
    """The attachments of one envelope that was received."""

    def __init__(self, blobs: list[bytes], streams: list[Stream], handlers: list[Handler]) -> None:
        self.all: dict[type, list[Any]] = {bytes: blobs, Stream: streams, Handler: handlers}
        self.named: set[tuple[type, int]] = set()

    def take(self, kind: type, index: int) -> Any:
        if not 0 <= index < len(self.all[kind]):
            raise Error(f"the value has no {kind.__name__} at index {index}", code="invalid")
        self.named.add((kind, int(index)))  # An `_Index` here would be a cycle, and delay releases.
        return self.all[kind][index]

    def open(self, head: Any, shape: Any) -> Any:
        """`head` with the attachments that `shape` knows, and marks where the others may be."""
        value = _unpack(head, shape, self)
        if len(self.named) == sum(map(len, self.all.values())):
            return value
        unnamed = {
            index
            for kind, items in self.all.items()
            for index in range(len(items))
            if (kind, index) not in self.named
        }
        return self.mark(value, unnamed)

    def mark(self, value: Any, unnamed: set[int]) -> Any:
        if type(value) is dict:
            return {key: self.mark(part, unnamed) for key, part in value.items()}
        if type(value) is list:
            return [self.mark(part, unnamed) for part in value]
        if type(value) is int and value in unnamed:
            value = _Index(value)
            value.attached = self
        return value


class _Index(int):
    """A number that may name an attachment. Wherever it is sent, the attachments go along."""

    attached: _Attached

    def __deepcopy__(self, _: object) -> _Index:
        return self

    def __reduce__(self) -> tuple[type, tuple[int]]:
        return int, (int(self),)


def unpack(value: Any, shape: Any) -> Any:
    """Gets at the attachments of a contract that this file does not know.

    `unpack(reply, {"logo": bytes, "pages": Blobs, "log": Stream.of(bytes), "undo": Handler.of()})`
    """
    return _unpack(value, shape, None)


def _unpack(value: Any, shape: Any, attached: _Attached | None) -> Any:
    if isinstance(shape, dict) and isinstance(value, dict):
        keys = shape.keys() & value.keys()
        return {**value, **{key: _unpack(value[key], shape[key], attached) for key in keys}}
    if isinstance(shape, list) and isinstance(value, list):
        return [_unpack(part, shape[0], attached) for part in value]
    if shape is Blobs and type(value) is list and len(value) == 2 and isinstance(value[0], int):
        first, count = value
        attached = attached or getattr(first, "attached", None)
        return Blobs(_unpack(first + offset, bytes, attached) for offset in range(count))
    if not isinstance(value, int) or not (shape is bytes or isinstance(shape, _Shape)):
        return value
    attached = attached or getattr(value, "attached", None)
    if attached is None:
        raise Error(f"{value} names no attachment", code="invalid")
    if not isinstance(shape, _Shape):
        return attached.take(bytes, value)
    held = attached.take(shape.kind, value)
    held._shape = shape.gives if shape.kind is Stream else shape
    return held


def _opened(outcome: tuple[Any, _Attached] | _Json, shape: Any) -> Any:
    if isinstance(outcome, dict):
        raise _raised(outcome)
    head, attached = outcome
    return attached.open(head, shape)


def _dumps(value: Any) -> bytes:
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    try:
        return text.encode()
    except UnicodeEncodeError:
        return _utf8(text)


def _utf8(text: str) -> bytes:
    """Lone surrogates, which undecodable file names have, become U+FFFD."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace").encode()


class _Export:
    """A function that the host may call. `run` is given the opened request."""

    def __init__(
        self, function: _Function, shape: Any = None, run: _Work | None = None, *, kind: str = ""
    ) -> None:
        self.function = function
        self.shape = shape if isinstance(shape, _Shape) else _Shape(Handler)
        self.run = run
        self.kind = kind
        self.on_loop = _is_async(function)
        self.check: Callable[[Any], Any] = _same

    def method(self, name: str) -> _Export:
        return self

    async def serve(self, head: Any, attached: _Attached) -> Any:
        rest = []
        if self.kind == "waterfall":
            rest.append(attached.all[Handler].pop())
            rest[0]._shape = self.shape
        value = attached.open(head, self.shape.takes)
        if self.run:
            return await self.run(value)
        if value is None and not rest and not inspect.signature(self.function).parameters:
            return await _invoke(self.function)
        result = await _invoke(self.function, value, *rest)
        return None if self.kind == "emit" else self.check(result)


class _Methods(_Export):
    """An object whose public methods the host may call."""

    def __init__(self, name: str, provider: Any) -> None:
        super().__init__(provider)
        self.name = name

    def method(self, name: str) -> _Export:
        function = None if name.startswith("_") else getattr(self.function, name, None)
        if not callable(function):
            raise Error(f"`{self.name}` has no method `{name}`", code="unsupported")
        return _Export(function, _SERVICES.get(self.name, {}).get(name))


class _Packet:
    """A value on its way out: its head as JSON, and the attachments that the head names."""

    def __init__(self, value: Any, shape: Any = None, last: _Export | None = None) -> None:
        self.origin: _Attached | None = None
        self.all: dict[type, list[Any]] = {bytes: [], Stream: [], Handler: []}
        head = self.walk(value, shape, 0)
        if self.origin and any(self.all.values()):
            # What the value came with must keep its indices, so the rest is placed anew.
            self.all = self.inherited(self.origin)
            head = self.walk(value, shape, 0)
        elif self.origin:
            self.all = self.inherited(self.origin)
        if last:
            self.all[Handler].append(last)
        self.head = _dumps(head)
        size = len(self.head) + 20 * sum(map(len, self.all.values()))
        size = max([size, *(len(blob) * 4 // 3 for blob in self.all[bytes])])
        if size > _MAX_BYTES:
            message = f"the value takes {size >> 20} MiB to send, and the limit is 63"
            raise Error(message, code="invalid", remedy="send less, or stream it in parts")

    @staticmethod
    def inherited(origin: _Attached) -> dict[type, list[Any]]:
        return {
            bytes: list(origin.all[bytes]),
            Stream: [(stream, stream._shape) for stream in origin.all[Stream]],
            Handler: [_Export(handler, handler._shape) for handler in origin.all[Handler]],
        }

    def add(self, kind: type, *items: Any) -> int:
        self.all[kind].extend(items)
        return len(self.all[kind]) - len(items)

    def walk(self, value: Any, shape: Any, depth: int) -> Any:
        if value is None or (shape is None and type(value) in (str, bool)):
            return value
        if depth > _MAX_DEPTH:
            message = f"the value holds itself, or is nested more than {_MAX_DEPTH} deep"
            raise Error(message, code="invalid")
        if isinstance(value, _Index):
            if self.origin not in (None, value.attached):
                message = "the value joins two others, each with attachments of an unknown shape"
                raise Error(message, code="invalid", remedy="`unpack` them first")
            self.origin = value.attached
            return int(value)
        if isinstance(value, enum.Enum):
            return self.walk(value.value, shape, depth + 1)
        if isinstance(value, int):
            return value if value.bit_length() < 1000 else None
        if isinstance(value, float):
            return value if math.isfinite(value) else None
        if isinstance(value, Stream):
            return self.add(Stream, (value, value._shape))
        is_stream = isinstance(shape, _Shape) and shape.kind is Stream
        if is_stream or isinstance(value, (AsyncIterable, Iterator)):
            source = [value] if isinstance(value, (str, bytes)) else value
            return self.add(Stream, (source, shape.gives if is_stream else None))
        if isinstance(value, str):
            return self.add(bytes, _utf8(value)) if shape is bytes else value
        if isinstance(value, (bytes, bytearray, memoryview)):
            return self.add(bytes, bytes(value))
        if isinstance(value, (list, tuple, set, frozenset)):
            is_bytes = bool(value) and all(isinstance(part, bytes) for part in value)
            is_marked = any(isinstance(part, _Index) for part in value)
            if is_bytes or isinstance(value, Blobs) or (shape is Blobs and not is_marked):
                blobs = [_utf8(part) if isinstance(part, str) else bytes(part) for part in value]
                return [self.add(bytes, *blobs), len(blobs)]
            each = shape[0] if isinstance(shape, list) else None
            return [self.walk(part, each, depth + 1) for part in value]
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        if isinstance(value, Mapping):
            shapes = shape if isinstance(shape, dict) else {}
            return {
                str(key.value if isinstance(key, enum.Enum) else key): self.walk(
                    part, shapes.get(key), depth + 1
                )
                for key, part in value.items()
            }
        if isinstance(value, _Export):
            return self.add(Handler, value)
        if callable(value):
            own = value._shape if isinstance(value, Handler) else shape
            return self.add(Handler, _Export(value, own))
        if isinstance(value, os.PathLike):
            return os.fsdecode(value)
        if hasattr(value, "isoformat"):
            return value.isoformat()
        remedy = "give JSON values, dataclasses, bytes, iterators or functions"
        if inspect.iscoroutine(value):
            value.close()
            remedy = "`await` it first"
        raise Error(f"cannot send a `{type(value).__name__}`", code="invalid", remedy=remedy)


class _Pump:
    """Writes one of our streams, never more than one item ahead of its credit."""

    def __init__(self, link: _Link, number: int, source: Any, shape: Any) -> None:
        self.link, self.number, self.source, self.shape = link, number, source, shape
        self.on_loop = isinstance(source, AsyncIterable) and not isinstance(source, Iterator)
        self.context: contextvars.Context | None = contextvars.copy_context()
        self.granted = 0
        self.more, self.stop = _Flag(), _Flag()

    def pull(self, count: int) -> None:
        self.granted += count
        self.more.set()
        context, self.context = self.context, None
        if context is not None:
            _workers.spawn(self.run, self.on_loop, context, self.stop)

    async def run(self) -> None:
        try:
            try:
                await self.write()
            finally:
                if inspect.isasyncgen(self.source):
                    await self.source.aclose()
                elif inspect.isgenerator(self.source):
                    self.source.close()
        except BaseException as error:  # noqa: BLE001 - nobody is left to tell but the log
            _explained(error)
        self.source = None
        if not self.stop.is_set:
            self.link.notify(b"end", self.number)

    async def write(self) -> None:
        opening = b'{"jsonrpc":"2.0","method":"item","params":{"id":%d,' % self.number
        items = None
        for sent in itertools.count():
            item: _Packet | bytes
            try:
                if items is None:
                    items = self.source.__aiter__() if self.on_loop else iter(self.source)
                value = await items.__anext__() if self.on_loop else next(items)
                item = _Packet(value, self.shape)
            except (StopIteration, StopAsyncIteration):
                return
            except BaseException as error:  # noqa: BLE001 - it becomes the stream's next item
                item = _failure(error)
            if self.on_loop:
                # A generator that never waits would keep the loop from all else.
                await sys.modules["asyncio"].sleep(0)
            while sent >= self.granted and not self.stop.is_set:
                self.more = more = _Flag()
                if sent >= self.granted:
                    await more.wait()
            if self.stop.is_set:
                return
            self.link.send_outcome(opening, item, b"}}\n")
            if isinstance(item, bytes) and not isinstance(self.source, Stream):
                return


# ---- Where the stock contracts have attachments

_HEADER = {"system": bytes, "tools": bytes}
_REQUEST = {"header": _HEADER, "messages": Blobs}
_EVENT = {"message": bytes}
_CHUNK = Handler.of(gives={"bytes": bytes})
_PLAIN = Handler.of()
_SLASH = {"run": _PLAIN, "complete": _PLAIN}
_MODEL = Handler.of(_REQUEST, Stream.of())
_EVENTS = Handler.of(gives=Stream.of(Blobs))
_MEDIA_JOBS = {
    "transcribe": Handler.of({"bytes": bytes}),
    "generate": Handler.of({"progress": _PLAIN}, bytes),
}

_SERVICES: dict[str, _Json] = {
    "apis": {"fetch": Handler.of(gives={"bytes": bytes}), "read": Handler.of({"bytes": bytes})},
    "approval": {
        "ask": Handler.of({"covered": _PLAIN}, {"ticket": {"execute": _PLAIN, "resolve": _PLAIN}}),
        "attend": Handler.of(gives=Stream.of()),
    },
    "artifacts": {"store": Handler.of({"content": Stream.of(bytes)}), "read": _CHUNK},
    "documents": {"read": Handler.of({"bytes": bytes})},
    "fs": {"read": _CHUNK, "write": Handler.of({"content": bytes})},
    "graph": {"import": Handler.of({"bytes": bytes, "progress": _PLAIN})},
    "http": {
        "send": Handler.of({"body": bytes}, {"body": Stream.of(bytes)}),
        "upgrade": Handler.of({"outgoing": Stream.of(bytes)}, {"body": Stream.of(bytes)}),
    },
    "inbox": {"watch": Handler.of(gives=Stream.of())},
    "knowledge": {
        "add": Handler.of({"files": [{"bytes": bytes}], "progress": _PLAIN}),
        "mend": Handler.of({"progress": _PLAIN}),
    },
    "llm": {"stream": _MODEL},
    "mcp-auth": {"login": Handler.of({"show": _PLAIN})},
    "mcp-client": {
        "connect": Handler.of(
            gives={
                "request": Handler.of({"progress": _PLAIN, "elicit": _PLAIN}),
                "events": Stream.of(),
            }
        )
    },
    "media": {"prepare": Handler.of({"bytes": bytes})},
    "memory-store": {
        "load": Handler.of(gives={"entries": [{"vector": bytes}]}),
        "commit": Handler.of({"put": [{"vector": bytes}]}),
    },
    "models": _MEDIA_JOBS,
    "secrets": dict.fromkeys(["unmask", "locate"], Handler.of({"original": bytes})),
    "session": {
        "append": Handler.of({"events": [_EVENT]}),
        "publish": Handler.of(_EVENT),
        "history": Handler.of(gives={"messages": Blobs}),
        "latest": Handler.of(gives=bytes),
        "standing": Handler.of(gives=bytes),
        "read": _EVENTS,
        "subscribe": _EVENTS,
    },
    "shell": {
        "run": Handler.of(
            {"stdin": Stream.of(bytes), "ask": _PLAIN}, {"events": Stream.of({"bytes": bytes})}
        )
    },
    "tools": {"snapshot": Handler.of(gives={"specs": bytes, "execute": _PLAIN, "resolve": _PLAIN})},
    "vectors": {
        "put": Handler.of({"points": [{"vector": bytes}]}),
        "nearest": Handler.of({"vector": bytes}),
    },
}
_HOOKS: _Json = {
    "agent/post-step": Handler.of({"calls": [{"text": bytes}]}),
    "agent/request": Handler.of(_HEADER, _HEADER),
    "agent/request-failed": Handler.of({"header": _HEADER}),
    "llm/stream": _MODEL,
    "session/appended": Handler.of(bytes),
}
_LISTS: _Json = {
    "agent/pins": _PLAIN,
    "commands": {"run": _PLAIN, "wind_down": _PLAIN},
    "doctor/checks": {"run": _PLAIN},
    "llm/adapters": {"stream": Handler.of({"request": _REQUEST}, Stream.of())},
    "models/backends": {"embed": _PLAIN, "rerank": _PLAIN, "classify": _PLAIN, **_MEDIA_JOBS},
    "models/configured": None,
    "prompt/sections": {"compute": _PLAIN},
    "questions/answerers": _PLAIN,
    "secrets/known": {"values": _PLAIN},
    "server/pages": {"content": bytes},
    "slash/commands": _SLASH,
    "slash/openers": _PLAIN,
    "slash/sources": Handler.of(gives=[_SLASH]),
    "status/badges": _PLAIN,
    "subagents/definitions": _PLAIN,
    "tools/always-asked": _PLAIN,
    "tools/catalog": {"run": _PLAIN, "claims": _PLAIN, "hide": _PLAIN, "preview": _PLAIN},
    "tools/explainers": {"explain": _PLAIN},
    "tools/filters": {"hide": _PLAIN},
    "tools/guards": {"check": _PLAIN},
    "tools/sources": Handler.of(gives=[{"tools": bytes, "run": _PLAIN}]),
}


# ---- Mistakes that would otherwise pass in silence, or be blamed on nobody

_STOCK_SERVICES = (
    *("accounts", "agent", "approval", "artifacts", "fs", "gc", "host", "http", "inbox", "link"),
    *("llm", "media", "prompt", "rules", "secrets", "session", "shell", "terminal", "tools"),
    *("mcp", "mcp-auth", "mcp-client", "models", "web-search", "workspace"),
    *("scheduler", "structured", "subagents", "workflows"),
    *("documents", "graph", "graph-store", "knowledge", "memory", "memory-store", "passages"),
    *("apis", "credentials", "database", "records", "turns", "vectors"),
)
_MODES = {
    "agent/post-step": "waterfall",
    "agent/pre-step": "waterfall",
    "agent/request": "waterfall",
    "agent/request-failed": "serial",
    "agent/turn": "waterfall",
    "agent/turn-stopping": "serial",
    "host/booted": "serial",
    "host/closing": "serial",
    "host/reloading": "serial",
    "llm/spent": "serial",
    "llm/stream": "waterfall",
    "policy/only-reads": "serial",
    "session/appended": "emit",
    "tools/claims": "waterfall",
    "tools/execute": "waterfall",
    "tools/post-execute": "waterfall",
    "tools/pre-execute": "waterfall",
}
_DECORATORS = {"waterfall": "waterfall", "serial": "serial", "emit": "on"}
_VERDICTS = ("allow", "ask", "deny")


def _letters(name: str) -> str:
    return "".join(filter(str.isalnum, name.lower()))


def _is_near_miss(name: str, stock: str) -> bool:
    """Whether only case and punctuation differ or, in a long name, one letter or the prefix."""
    given, meant = _letters(name), _letters(stock)
    if len(meant) < 8:  # `lint` is not a misspelt `link`.
        return given == meant
    if len(given) >= 8 and given == _letters(stock.partition("/")[2]):
        return True
    shared = len(os.path.commonprefix([given, meant]))
    given, meant = given[shared:], meant[shared:]
    swapped = given[:2][::-1] + given[2:]
    return meant in (swapped, given[1:]) or meant[1:] in (given, given[1:])


def _vet_name(kind: str, name: str, stock: Iterable[str]) -> str | None:
    """Refuses a misspelt stock name. One that a later harness might have only gives a warning."""
    if name in stock:
        return None
    for known in stock:
        if _is_near_miss(name, known):
            raise ValueError(
                f"there is no stock {kind} `{name}`. Did you mean `{known}`? "
                f"A {kind} of your own needs a name that is less like it"
            )
    area, slash, _ = name.partition("/")
    kin = ", ".join(f"`{known}`" for known in stock if known.startswith(f"{area.lower()}/"))
    if slash and kin:
        return f"this SDK knows no {kind} `{name}`, so it may never be used. It knows {kin}"
    return None


def _name_of(function: object) -> str:
    return getattr(function, "__name__", type(function).__name__)


def _vet_parameters(function: _Function, mode: str, hook: str) -> None:
    try:
        signature = inspect.signature(function, follow_wrapped=False)
    except ValueError:  # Some built-in functions have none.
        return
    may_be_null = hook.startswith("host/") or hook not in _MODES
    if mode != "waterfall" and may_be_null and not signature.parameters:
        return
    wanted = {"waterfall": ["input", "next"], "serial": ["question"], "emit": ["event"]}[mode]
    try:
        signature.bind(*wanted)
    except TypeError:
        name, given = _name_of(function), ", ".join(signature.parameters)
        raise TypeError(
            f"`{name}({given})` has the wrong parameters for a listener of `{hook}`. "
            f"Write `def {name}({', '.join(wanted)})`"
        ) from None


def _output_fault(hook: str, output: Any) -> tuple[str, str] | None:
    """What is wrong with a stock waterfall's output, and the remedy."""
    if output is None:
        return "returned None", "`return` the hook's output, which `next(input)` gives"
    if inspect.iscoroutine(output):
        output.close()
        return "returned a coroutine", "write `return await next(input)`"
    if hook != "tools/pre-execute":
        return None
    decision = json.loads(_Packet(output).head)
    remedy = 'return `next(input)`, or `{"verdict": …}` with "allow", "ask" or "deny"'
    if not isinstance(decision, dict) or "verdict" not in decision:
        return f"returned {decision!r:.80}, which is not a dict with a `verdict`", remedy
    if decision["verdict"] not in _VERDICTS:
        return f"gave the unknown verdict {decision['verdict']!r:.80}", remedy
    return None


def _defined_too_late(frame: types.FrameType | None) -> list[str]:
    """The functions and classes that a script has below the line which led to this frame."""
    while frame and frame.f_code.co_name != "<module>":
        frame = frame.f_back
    if not frame:
        return []
    bodies = [each for each in frame.f_code.co_consts if isinstance(each, types.CodeType)]
    below = [body.co_name for body in bodies if body.co_firstlineno > frame.f_lineno]
    return [name for name in below if name.isidentifier() and name != "__annotate__"]


# ---- The pipe

_pipe: list[int] = []


def _take_pipe() -> list[int]:
    """Moves the messages to descriptors that neither `print` nor a child process can reach."""
    if not _pipe:
        _pipe.extend([os.dup(0), os.dup(1)])
        nothing = os.open(os.devnull, os.O_RDONLY)
        os.dup2(nothing, 0)
        os.close(nothing)
        os.dup2(2, 1)
        sys.stdout.flush()
        sys.stdout = sys.stderr
    return _pipe


def _enter_script_folder() -> None:
    """A plugin starts beside the file that has its row, which may be far from its own files."""
    script = os.path.realpath(getattr(sys.modules["__main__"], "__file__", ""))
    folder = os.path.dirname(script)
    if not os.path.isfile(script) or os.path.samefile(folder, "."):
        return
    sys.path[:] = [os.path.abspath(entry) for entry in sys.path]
    sys.argv[:] = [os.path.abspath(word) if os.path.isfile(word) else word for word in sys.argv]
    os.chdir(folder)
    os.environ["PWD"] = folder


def _is_started_as_plugin() -> bool:
    """Whether a script that talks through pipes is importing this file itself."""
    frame: types.FrameType | None = sys._getframe()
    while frame and (frame.f_globals is globals() or "importlib" in frame.f_code.co_filename):
        frame = frame.f_back
    if not frame or frame.f_globals["__name__"] != "__main__" or "__file__" not in frame.f_globals:
        return False
    try:
        modes = [os.fstat(descriptor).st_mode for descriptor in (0, 1)]
    except OSError:
        return False
    return all(stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode) for mode in modes)


def _remind_to_run() -> None:
    if not hasattr(sys, "last_value"):  # Otherwise a traceback has said why.
        print("The script ended without calling `plugin.run()`.", file=sys.stderr)


class _Link:
    """Both directions of the pipe. One thread reads and one writes; neither runs plugin code."""

    def __init__(self, manifest: _Json, root: _Export) -> None:
        self.manifest = manifest
        self.numbers = itertools.count(1)
        # `put` is safe even inside `__del__`, where no lock would be.
        self.outbox: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self.lock = threading.RLock()
        # By our numbers.
        self.exports = {0: root}
        self.pumps: dict[int, _Pump] = {}
        self.replies: dict[int, _Flag] = {}
        self.callers: dict[int, _Signal] = {}
        # By the host's.
        self.unanswered: dict[int, _Flag] = {}
        self.signals: weakref.WeakValueDictionary[int, _Signal] = weakref.WeakValueDictionary()
        self.inboxes: weakref.WeakValueDictionary[int, Stream] = weakref.WeakValueDictionary()
        self.blobs: dict[int, bytes] = {}
        # Our number for each blob of the host's, once it has been sent back. It lasts as long as
        # the host's does, so a history crosses once each way. All others are forgotten at once.
        self.echoes: dict[bytes, int] = {}

    def run(self, reading: int, writing: int) -> None:
        writer = threading.Thread(target=self.write, args=(writing,), daemon=True)
        writer.start()
        with open(reading, "rb", buffering=1 << 16) as lines:
            for line in lines:
                if line.endswith(b"\n") and not line.isspace():
                    self.receive(json.loads(line))
        self.outbox.put(b"")
        writer.join(0.5)

    def write(self, descriptor: int) -> None:
        with contextlib.suppress(OSError), open(descriptor, "wb", buffering=1 << 16) as pipe:
            while line := self.outbox.get():
                pipe.write(line)
                if self.outbox.empty():
                    pipe.flush()

    def notify(self, method: bytes, number: int, more: bytes = b"") -> None:
        self.outbox.put(
            b'{"jsonrpc":"2.0","method":"%b","params":{"id":%d%b}}\n' % (method, number, more)
        )

    def send(self, opening: bytes, packet: _Packet, closing: bytes) -> None:
        with self.lock:
            fleeting: list[int] = []
            numbers = {
                b"blobs": [self.send_blob(blob, fleeting) for blob in packet.all[bytes]],
                b"streams": [next(self.numbers) for _ in packet.all[Stream]],
                b"handlers": [next(self.numbers) for _ in packet.all[Handler]],
            }
            for number, (source, shape) in zip(numbers[b"streams"], packet.all[Stream]):
                self.pumps[number] = _Pump(self, number, source, shape)
            self.exports.update(zip(numbers[b"handlers"], packet.all[Handler]))
            named = [b',"%b":%b' % (key, _dumps(ids)) for key, ids in numbers.items() if ids]
            self.outbox.put(b"".join([opening, b'{"head":', packet.head, *named, b"}", closing]))
            for number in fleeting:
                self.notify(b"forget", number)

    def send_blob(self, blob: bytes, fleeting: list[int]) -> int:
        if number := self.echoes.get(blob):
            return number
        number = next(self.numbers)
        self.notify(b"blob", number, b',"base64":"%b"' % binascii.b2a_base64(blob, newline=False))
        if blob in self.echoes:
            self.echoes[blob] = number
        else:
            fleeting.append(number)
        return number

    def send_outcome(self, opening: bytes, outcome: _Packet | bytes, closing: bytes) -> None:
        if isinstance(outcome, bytes):
            self.outbox.put(b'%b"error":%b%b' % (opening, outcome, closing))
        else:
            self.send(opening + b'"result":', outcome, closing)

    def answer(self, number: int, outcome: _Packet | bytes) -> None:
        if self.unanswered.pop(number, None):
            self.send_outcome(b'{"jsonrpc":"2.0","id":%d,' % number, outcome, b"}\n")

    def begin(self, handler: int, method: str, packet: _Packet, call: Call) -> tuple[int, _Flag]:
        number, reply = next(self.numbers), _Flag()
        params = {"handler": handler, "method": method, "scope": call.scope, "depth": call._depth}
        opening = b'{"jsonrpc":"2.0","id":%d,"method":"call","params":%b,"cancelled":%b,"request":'
        with self.lock:
            self.replies[number], self.callers[number] = reply, call._signal
            call._signal.nested.add(number)
            cancelled = b"true" if call.cancelled else b"false"
            self.send(opening % (number, _dumps(params)[:-1], cancelled), packet, b"}}\n")
        return number, reply

    async def ask(self, handler: int, method: str, packet: _Packet, gives: Any = None) -> Any:
        call = current()
        number, reply = self.begin(handler, method, packet, call)
        try:
            with call._signal.waiting():
                await reply.wait()
        except BaseException:
            self.notify(b"cancel", number)
            self.notify(b"abandon", number)
            raise
        return _opened(reply.value, gives)

    def tell(self, method: str, packet: _Packet) -> _Flag:
        """Calls the host's handler 0 on nobody's behalf, and does not wait."""
        return self.begin(0, method, packet, Call({}, 0, _Signal()))[1]

    def receive(self, message: _Json) -> None:
        method, params = message.get("method"), message.get("params") or {}
        if method is None:
            outcome = self.outcome(message)
            if reply := self.replies.pop(message["id"], None):
                reply.set(outcome)
        elif "id" not in message:
            if isinstance(params, dict) and "id" in params:
                self.hear(method, params["id"], params)
        elif method == "call":
            self.serve(message["id"], params)
        else:
            answer: _Json = {"result": {"protocol": _PROTOCOL, "manifest": self.manifest}}
            if method != "hello":
                answer = {"error": {"code": -32601, "message": f"unknown method `{method}`"}}
            self.outbox.put(_dumps({"jsonrpc": "2.0", "id": message["id"], **answer}) + b"\n")

    def outcome(self, holder: _Json) -> tuple[Any, _Attached] | _Json:
        return self.adopt(holder["result"]) if holder.get("error") is None else holder["error"]

    def adopt(self, envelope: _Json) -> tuple[Any, _Attached]:
        return envelope.get("head"), _Attached(
            [self.blobs[number] for number in envelope.get("blobs", ())],
            [Stream(self, number) for number in envelope.get("streams", ())],
            [Handler(self, number) for number in envelope.get("handlers", ())],
        )

    def hear(self, method: str, number: int, params: _Json) -> None:
        if method == "release":
            self.exports.pop(number, None)
            if caller := self.callers.pop(number, None):
                caller.nested.discard(number)
            if pump := self.pumps.pop(number, None):
                pump.stop.set()
        elif method in ("item", "end"):
            item = self.outcome(params) if method == "item" else _END
            if stream := self.inboxes.get(number):
                stream._put(item)
        elif method == "pull":
            if pump := self.pumps.get(number):
                pump.pull(params["count"])
        elif method == "blob":
            self.blobs[number] = blob = binascii.a2b_base64(params["base64"])
            self.echoes.setdefault(blob, 0)
        elif method == "forget" and number in self.blobs:
            with self.lock:
                if echo := self.echoes.pop(self.blobs.pop(number), 0):
                    self.notify(b"forget", echo)
        elif method == "cancel":
            if signal := self.signals.get(number):
                self.cancel(signal)
        elif method == "abandon" and (stop := self.unanswered.get(number)):
            self.answer(number, _failure(_Interrupted()))
            stop.set()
            if signal := self.signals.get(number):
                self.cancel(signal)

    def cancel(self, signal: _Signal) -> None:
        with self.lock:
            if not signal.cancelled.is_set:
                signal.cancelled.set()
                for number in list(signal.nested):
                    self.notify(b"cancel", number)

    def serve(self, number: int, params: _Json) -> None:
        head, attached = self.adopt(params["request"])
        self.signals[number] = signal = _Signal(self, number)
        self.unanswered[number] = stop = _Flag()
        if params.get("cancelled"):
            signal.cancelled.set()
        try:
            export = self.exports[params["handler"]].method(params.get("method", ""))
        except Exception as error:  # noqa: BLE001 - the caller is told
            self.answer(number, _failure(error))
            return
        if export.kind == "job" and export.on_loop:
            waits = signal.waits
            signal.cancelled.wakers.add(lambda: None if waits else stop.set())

        async def work() -> None:
            outcome: _Packet | bytes
            try:
                outcome = _Packet(await export.serve(head, attached), export.shape.gives)
            except BaseException as error:  # noqa: BLE001 - even `sys.exit` ends only this call
                outcome = _failure(error)
            self.answer(number, outcome)

        context = contextvars.Context()
        context.run(_call.set, Call(params.get("scope") or {}, params.get("depth", 0), signal))
        _workers.spawn(work, export.on_loop, context, stop)


# ---- Schemas from type hints


class Secret(str):
    """Config text that `harness config show`, config errors and `repr` all mask."""

    __slots__ = ()

    def __repr__(self) -> str:
        return "Secret"


_Reader = Callable[[Any], Any]
_JSON_TYPES: dict[Any, str] = {
    str: "string",
    bool: "boolean",
    int: "integer",
    float: "number",
    type(None): "null",
    list: "array",
    dict: "object",
}
_SECTIONS = ("Args:", "Arguments:", "Parameters:", "Attributes:")
_NO_DEFAULT: Any = inspect.Parameter.empty


def _same(value: _T) -> _T:
    return value


def _documented(subject: Any) -> tuple[str, dict[str, str]]:
    """A docstring's text, and what its `Args:` or `Attributes:` section says of each name."""
    text: list[str] = []
    names: dict[str, str] = {}
    name, margin, is_inside = "", 0, False
    lines = inspect.cleandoc(subject.__doc__ or "").splitlines()
    if lines and lines[0] in _SECTIONS:
        # Nothing else set the margin, so the entries have lost their indent.
        lines[1:] = [f" {line}" for line in lines[1:]]
    for line in lines:
        indent = len(line) - len(line.lstrip())
        if line.strip() in _SECTIONS:
            name, is_inside = "", True
        elif not is_inside or (line and not indent):
            is_inside = False
            text.append(line)
        elif line.strip() and name and indent > margin:
            names[name] = f"{names[name]} {line.strip()}".strip()
        elif line.strip():
            label, _, meaning = line.strip().partition(":")
            name, margin = label.partition("(")[0].strip(), indent
            names[name] = meaning.strip()
    return "\n".join(text).strip(), names


def _typed(hint: Any, within: tuple[Any, ...]) -> tuple[_Json, _Reader]:
    """The JSON Schema of a type, and the function that makes one from JSON that fits."""
    origin, parts = typing.get_origin(hint) or hint, typing.get_args(hint)
    if hint is Any or hint is object:
        return {}, _same
    if origin is typing.Annotated:
        schema, read = _typed(parts[0], within)
        for note in parts[1:]:
            if isinstance(note, (str, dict)):
                schema.update({"description": note} if isinstance(note, str) else note)
        return schema, read
    if hasattr(hint, "__supertype__"):
        return _typed(hint.__supertype__, within)
    if origin is typing.Union or origin is getattr(types, "UnionType", typing.Union):
        return _union([_typed(part, within) for part in parts])
    if origin is Literal:
        return _choice(parts), _same
    if origin in (list, set, frozenset, Sequence) or (origin is tuple and parts[1:] == (...,)):
        items, read = _typed(parts[0] if parts else Any, within)
        make = list if origin is Sequence else origin
        return {"type": "array", "items": items}, lambda value: make(map(read, value))
    if origin in (dict, Mapping) and parts[:1] in ((), (str,)):
        values, read = _typed(parts[1] if parts else Any, within)
        schema = {"type": "object", **({"additionalProperties": values} if values else {})}
        return schema, lambda value: {key: read(part) for key, part in value.items()}
    if hint is Secret:
        return {"type": "string", "writeOnly": True}, Secret
    if hint in (str, bool, int, float, type(None)):
        return {"type": _JSON_TYPES[hint]}, hint if hint in (int, float) else _same
    if isinstance(hint, type) and not parts:
        if issubclass(hint, enum.Enum):
            return _choice([member.value for member in hint]), hint
        if issubclass(hint, os.PathLike):
            return {"type": "string"}, hint
        if dataclasses.is_dataclass(hint) and hint not in within:
            schema, read = _fields(hint, (*within, hint))
            return schema, lambda value: hint(**read(value))
        is_own = hint.__module__ == "__main__" or getattr(hint, "__annotations__", None)
        if is_own and hint.__bases__ == (object,) and hint not in within:
            raise TypeError(
                f"`{hint.__name__}` is not a dataclass. Add `from dataclasses import dataclass`, "
                f"put `@dataclass` above `class {hint.__name__}`, and give each field a type"
            )
    raise TypeError(
        f"`{getattr(hint, '__name__', hint)}` has no JSON form. Use str, int, float, bool, list, "
        "dict, Optional, Literal, an Enum, Any, or a dataclass that does not hold itself"
    )


def _choice(values: Sequence[Any]) -> _Json:
    kinds = {_JSON_TYPES[type(value)] for value in values}
    return {**({"type": kinds.pop()} if len(kinds) == 1 else {}), "enum": list(values)}


def _union(options: list[tuple[_Json, _Reader]]) -> tuple[_Json, _Reader]:
    def fits(value: Any, schema: _Json) -> bool:
        kind = _JSON_TYPES[type(value)]
        if schema.get("type", kind) not in (kind, "number" if kind == "integer" else kind):
            return False
        if "properties" in schema:
            return set(schema.get("required", ())) <= set(value) <= set(schema["properties"])
        return "enum" not in schema or bool(value in schema["enum"])

    def read(value: Any) -> Any:
        others = (read for schema, read in options if schema.get("type") != "null")
        fitting = (read for schema, read in options if fits(value, schema))
        return next(itertools.chain(fitting, others))(value)

    return {"anyOf": [schema for schema, _ in options]}, read


def _fields(subject: Any, within: tuple[Any, ...] = ()) -> tuple[_Json, _Reader]:
    """The schema of a function's parameters or a dataclass's fields, and their reader."""
    hints = typing.get_type_hints(subject, include_extras=True)
    meanings = _documented(subject)[1]
    properties: _Json = {}
    required: list[str] = []
    readers: dict[str, _Reader] = {}
    absent: _Json = {}
    for name, parameter in inspect.signature(subject).parameters.items():
        place = f"`{name}` of `{subject.__name__}`"
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise TypeError(f"{place} can't be passed by name. Remove the `*`, `**` or `/`")
        if name not in hints:
            raise TypeError(f"{place} has no type. Give it one, such as `{name}: str`")
        try:
            schema, readers[name] = _typed(hints[name], within)
        except TypeError as error:
            raise TypeError(f"{place}: {error}") from None
        options = [option for option in schema.get("anyOf", ()) if option != {"type": "null"}]
        if len(options) < len(schema.get("anyOf", ())):
            # Leaving it out says the same as null, which TOML lacks and some providers refuse.
            del schema["anyOf"]
            schema = {**(options[0] if len(options) == 1 else {"anyOf": options}), **schema}
            if parameter.default is _NO_DEFAULT:
                absent[name] = None
        elif parameter.default is _NO_DEFAULT:
            required.append(name)
        if name in meanings:
            schema.setdefault("description", meanings[name])
        is_plain = isinstance(parameter.default, (str, int, float, enum.Enum))
        if is_plain and not schema.get("writeOnly"):
            schema["default"] = json.loads(_Packet(parameter.default).head)
        properties[name] = schema

    def read(value: _Json) -> _Json:
        for name in [*(value.keys() - readers.keys()), *(set(required) - value.keys())]:
            fault = "is not one of its names" if name in value else "is missing"
            raise Error(f"`{subject.__name__}`: `{name}` {fault}", code="invalid")
        return {**absent, **{name: readers[name](part) for name, part in value.items()}}

    schema = {"type": "object", "properties": properties, "additionalProperties": False}
    return {**schema, **({"required": required} if required else {})}, read


# ---- The plugin


@dataclasses.dataclass
class Output:
    """A tool's result, where text alone will not do."""

    text: str
    """What the model reads."""
    status: Literal["ok", "error"] = "ok"
    details: Any = None
    """Logged for front ends and plugins. The model does not see it."""
    media: Sequence[Mapping[str, Any]] = ()
    """Images and PDFs for the model, each with a `media_type`, and `data` in base64."""
    pinned: bool = False
    """Compaction keeps it unchanged."""


def _output(result: Any) -> Any:
    if isinstance(result, Output):
        return result
    if result is None or isinstance(result, str):
        return {"text": "Done." if result is None else result}
    packet = _Packet(result)
    if any(packet.all.values()) and not packet.origin:
        message = "a tool's result can't hold bytes, iterators or functions"
        raise Error(message, remedy="return text, JSON values or an `Output`")
    return {"text": packet.head.decode()}


class Service:
    """Another plugin's service: `fs.stat(path="a.txt")`, or `fs.stat({"path": "a.txt"})`."""

    def __init__(self, plugin: Plugin[Any], name: str) -> None:
        self._plugin, self._name = plugin, name

    def __getattr__(self, method: str) -> _Function:
        if method.startswith("_"):
            raise AttributeError(method)
        shape = _SERVICES.get(self._name, {}).get(method)

        def call(request: Any = None, /, **fields: Any) -> Any:
            request = {**(request or {}), **fields} if fields else request
            return _either(self._plugin._ask(self._name, method, request, shape))

        return call


class _Registration:
    def __init__(
        self, subject: object, kind: str, entry: _Json, handler: Callable[[], _Export] | None = None
    ) -> None:
        self.subject, self.kind, self.entry, self.handler = subject, kind, entry, handler
        self.number = 0


class Plugin(Generic[_C]):
    """One plugin. Add to it with its decorators, then call `run`.

    `config` is a dataclass. `needs` names the services that must run before it starts, and `uses`
    those that it calls if they are there; either may be a dict from names to versions.
    """

    @overload
    def __init__(
        self: Plugin[None],
        name: str,
        *,
        version: str = ...,
        description: str = ...,
        needs: Iterable[str] = ...,
        uses: Iterable[str] = ...,
        exclusive: bool = ...,
    ) -> None: ...

    @overload
    def __init__(
        self,
        name: str,
        *,
        config: type[_C],
        version: str = ...,
        description: str = ...,
        needs: Iterable[str] = ...,
        uses: Iterable[str] = ...,
        exclusive: bool = ...,
    ) -> None: ...

    def __init__(
        self,
        name: str,
        *,
        config: type[_C] | None = None,
        version: str = "0.1.0",
        description: str = "",
        needs: Iterable[str] = (),
        uses: Iterable[str] = (),
        exclusive: bool = False,
    ) -> None:
        self.row = name
        """The id of the row that runs it."""
        self.folders: dict[str, str] = {}
        """The harness's `config`, `data` and `cache` folders, once it has started."""
        self._read_config: _Reader
        schema, self._read_config = _typed(config, ()) if config else ({}, lambda value: None)
        self._manifest: _Json = {
            "name": name,
            "version": version,
            "description": description,
            "provides": [],
            "needs": _versioned(needs),
            "uses": _versioned(uses),
            "config": schema or {"type": "object", "properties": {}, "additionalProperties": False},
            "exclusive": exclusive,
        }
        self._config: list[_C] = []
        self._registrations: list[_Registration] = []
        self._starts: list[_Function] = []
        self._stops: list[_Function] = []
        self._warnings: list[str] = []
        self._link: _Link | None = None
        self._life: Call | None = None

    @property
    def config(self) -> _C:
        """The row's config. A test gets the defaults, and may assign another."""
        if not self._config:
            self._config = [self._read_config({})]
        return self._config[0]

    @config.setter
    def config(self, config: _C) -> None:
        self._config = [config]

    def run(self) -> None:
        """Serves the harness, in the script's folder, until it closes standard input.

        It goes last, since nothing below it runs before then.
        """
        if not _pipe and os.isatty(0):
            command = json.dumps(["python3", os.path.abspath(sys.argv[0])], ensure_ascii=False)
            row = f"[plugins.{self.row}]\ncommand = {command}"
            sys.exit(f"This is a plugin. To have the harness run it, add to config.toml:\n\n{row}")
        atexit.unregister(_remind_to_run)
        if not _pipe:
            _enter_script_folder()
        if late := ", ".join(f"`{name}`" for name in _defined_too_late(sys._getframe())):
            self._warn(f"`plugin.run()` is above {late}, which it never sees. Move it to the end")
        self._link = _Link(self._manifest, _Root(self))
        self._link.run(*_take_pipe())
        self._life = None  # Nobody is left to answer a registration.

    # What it adds. Each of these also works after it has started.

    @overload
    def tool(self, function: _F, /) -> _F: ...

    @overload
    def tool(
        self,
        /,
        *,
        name: str = ...,
        effect: Literal["read", "edit", "delete", "any"] = ...,
        subject: str = ...,
        claims: Mapping[str, str] | _Function | None = ...,
        timeout_s: int | None = ...,
        requires: Sequence[str] = ...,
        hide: _Function | None = ...,
        deferral: Literal["never", "auto", "always"] = ...,
        always_asks: bool = ...,
    ) -> Callable[[_F], _F]: ...

    def tool(
        self,
        function: _Function | None = None,
        /,
        *,
        name: str = "",
        effect: str = "any",
        subject: str = "",
        claims: Mapping[str, str] | _Function | None = None,
        timeout_s: int | None = None,
        requires: Sequence[str] = (),
        hide: _Function | None = None,
        deferral: str = "never",
        always_asks: bool = False,
    ) -> Any:
        """Offers a function to the model, which reads its docstring and type hints.

        It returns text, an `Output`, or anything that can be written as JSON.

        Args:
            name: The tool's name, if not the function's.
            effect: `read` changes nothing. `edit` and `delete` change only files, and only
                through `fs`. `any` asks for approval.
            subject: The argument that says what a call acts on, which front ends show.
            claims: What a call would touch, so that rules cover it: `{"path": "write"}` for an
                argument and its kind, or a function of the arguments that gives a list of `claim`.
            timeout_s: How long a call may run, in place of the usual limit. 0 means no limit.
            requires: Tools without which it is hidden.
            hide: Asked each turn. It gives the reason to hide the tool, or `None`.
            deferral: Whether it leaves the request, to be found by a search.
            always_asks: Every call needs approval, whatever rule allows it.
        """

        def add(function: _F) -> _F:
            schema, read = _fields(function)
            if effect not in ("read", "edit", "delete", "any"):
                raise ValueError(f"`effect` is read, edit, delete or any, and not {effect!r}")
            if deferral not in ("never", "auto", "always"):
                raise ValueError(f"`deferral` is never, auto or always, and not {deferral!r}")
            claimed = list(claims) if isinstance(claims, Mapping) else []
            for argument in filter(None, [subject, *claimed]):
                if argument not in schema["properties"]:
                    raise ValueError(f"`{function.__name__}` has no argument `{argument}`")

            def arguments(use: _Json) -> _Json:
                current().tool_use = use
                bound = inspect.signature(function).bind(**read(use["arguments"]))
                bound.apply_defaults()
                return bound.arguments

            async def run(use: _Json) -> Any:
                current().tool_use = use
                return _output(await _invoke(function, **read(use["arguments"])))

            async def claim(use: _Json) -> Any:
                given = arguments(use)
                if callable(claims):
                    return list(await _invoke(claims, **given))
                return [
                    await self._claim(kind, str(target))
                    for argument, kind in (claims or {}).items()
                    for target in _each(given[argument])
                ]

            description = _documented(function)[0]
            spec = {"name": name or function.__name__, "description": description}
            entry = {
                "spec": {**spec, "parameters": schema},
                "run": _Export(function, run=run, kind="job"),
                "effect": effect,
                "subject": subject or next(iter(claimed), ""),
                "claims": _Export(claims if callable(claims) else str, run=claim)
                if claims
                else None,
                "requires": requires,
                "hide": hide,
                "deferral": deferral,
                "always_asks": always_asks,
                "timeout_s": None if timeout_s is None else math.ceil(timeout_s),
            }
            return self._add(function, "contribution", {"name": "tools/catalog", "item": entry})

        return add(function) if function else add

    def command(self, name: str) -> Callable[[_F], _F]:
        """Supplies a command that a bundle declares: `function(arguments, flags) -> status`."""

        def add(function: _F) -> _F:
            async def run(typed: _Json) -> Any:
                status = _invoke(function, typed.get("arguments", []), typed.get("flags", {}))
                return await status or 0

            item = {"name": name, "run": _Export(function, run=run, kind="job")}
            return self._add(function, "contribution", {"name": "commands", "item": item})

        return add

    def waterfall(self, hook: str, *, priority: int = 0) -> Callable[[_F], _F]:
        """Wraps a hook: `function(input, next)` may call `next(input)`, and gives the output."""
        return self._listener("waterfall", hook, priority)

    def serial(self, hook: str, *, priority: int = 0) -> Callable[[_F], _F]:
        """Answers a hook's question, or gives `None` to leave it to the next listener."""
        return self._listener("serial", hook, priority)

    def on(self, hook: str, *, priority: int = 0) -> Callable[[_F], _F]:
        """Observes a hook's events, one at a time and in order."""
        return self._listener("emit", hook, priority)

    def provide(self, service: str, *, version: int = 1) -> Callable[[_T], _T]:
        """Provides a service with the public methods of a class, or of an object.

        Each takes the request and gives the reply. A class is instantiated when the plugin starts.
        """
        if not isinstance(service, str):
            raise TypeError('name the service, as in `@plugin.provide("web-search")`')
        self._warn(_vet_name("service", service, _STOCK_SERVICES))
        self._manifest["provides"].append({"name": service, "version": version})

        def add(provider: _T) -> _T:
            def handler() -> _Export:
                return _Methods(service, provider() if isinstance(provider, type) else provider)

            return self._add(provider, "service", {"name": service}, handler)

        return add

    def contribute(self, name: str, item: _T, *, scope: _Json | None = None) -> _T:
        """Adds to a list. `scope` limits it to calls with those `labels` and that `identity`."""
        self._warn(_vet_name("list", name, _LISTS))
        entry = {"name": name, "item": item, **({"scope": scope} if scope else {})}
        return self._add(item, "contribution", entry)

    def remove(self, subject: object) -> Any:
        """Takes back a function, provider or item that was added."""
        found = [each for each in self._registrations if each.subject is subject]
        if not found:
            raise Error(f"{subject!r} is not registered", code="not_found")
        for each in found:
            self._registrations.remove(each)

        async def unregister() -> None:
            for each in found:
                if each.number:
                    reply = self._host().tell("unregister", _Packet({"id": each.number}))
                    await reply.wait()
                    _opened(reply.value, None)

        return _either(unregister())

    def on_start(self, function: _F) -> _F:
        """Runs it once the config is there. If it fails, so does the start."""
        self._starts.append(function)
        return function

    def on_stop(self, function: _F) -> _F:
        """Runs it before the plugin is unloaded. These have 3 seconds, and the last runs first."""
        self._stops.append(function)
        return function

    # What it asks of the harness. In an `async def`, `await` all but `service` and `log`.

    def service(self, name: str) -> Service:
        """The service with this name, whichever plugin provides it at each call."""
        return Service(self, name)

    def run_waterfall(self, hook: str, value: Any, inner: _Function) -> Any:
        """Runs a hook's listeners around `inner(value)`, and gives the output."""
        shape = _HOOKS.get(hook)
        return _either(self._ask("@waterfall", hook, value, shape, _Export(inner, shape)))

    def ask(self, hook: str, question: Any = None) -> Any:
        """Gives the first answer of a serial hook's listeners, or `None`."""
        return _either(self._ask("@serial", hook, question, _HOOKS.get(hook)))

    def emit(self, hook: str, event: Any = None) -> Any:
        """Queues an event for a hook's observers."""
        return _either(self._ask("@emit", hook, event, _HOOKS.get(hook)))

    def items(self, name: str) -> Any:
        """Gives what this call's scope can see of a list, each as `{"row", "item"}`."""

        async def read() -> list[Any]:
            shape = Handler.of(gives=Stream.of({"item": _LISTS.get(name)}))
            return [each async for each in await self._ask("@list", name, None, shape)]

        return _either(read())

    def log(self, message: str, level: Literal["error", "warn", "info", "debug"] = "info") -> None:
        """The user is shown `error` and `warn`, and the others with `HARNESS_LOG`."""
        if self._link and self._life:
            self._link.tell("log", _Packet({"level": level, "message": str(message)}))
        else:
            print(f"{level}: {message}", file=sys.stderr)

    def write(self, text: str) -> None:
        """Writes to the harness's standard output, as a subcommand may. `print` can't reach it."""
        if self._link and self._life:
            self._link.tell("print", _Packet(str(text)))
        else:
            print(text, end="")

    def read_text(self, path: str) -> Any:
        """Gives a UTF-8 or UTF-16 file of the workspace, with a newline for each line end.

        It reads through `fs`, so it also works remotely.
        """

        async def read() -> str:
            chunk = await self._ask("fs", "read", {"path": path}, _CHUNK)
            if len(chunk["bytes"]) < chunk["size"]:
                remedy = "read it in parts"
                raise Error(f"`{path}` is too large for one read", code="invalid", remedy=remedy)
            try:
                data = bytes(chunk["bytes"])
                return io.TextIOWrapper(io.BytesIO(data), json.detect_encoding(data)).read()
            except UnicodeDecodeError as error:
                message, place = f"`{path}` is not Unicode text", f"byte {error.start}"
                raise Error(message, code="invalid", place=place) from None

        return _either(read())

    def write_text(self, path: str, text: str) -> Any:
        """Creates or replaces a file of the workspace, through `fs`.

        A file that is there keeps its byte order mark, that mark's encoding, and its line ends.
        """

        async def write() -> Any:
            try:
                head = await self._ask("fs", "read", {"path": path, "limit": 1 << 16}, _CHUNK)
                old = bytes(head["bytes"])
            except Error:
                old = b""
            forms = ("utf-8", "utf-16-le", "utf-16-be")
            marked = next((form for form in forms if old.startswith("\ufeff".encode(form))), None)
            encoding, new = marked or "utf-8", text
            start = old.decode(encoding, "replace")
            if 2 * start.count("\r\n") > start.count("\n") and "\r" not in text:
                new = text.replace("\n", "\r\n")
            if marked:
                new = "\ufeff" + new.removeprefix("\ufeff")
            request = {"path": path, "content": new.encode(encoding), "expect": "anything"}
            return await self._ask("fs", "write", request, _SERVICES["fs"]["write"])

        return _either(write())

    def shell(self, command: str, **options: Any) -> Any:
        """Runs a script through `shell`, in the sandbox. Gives its exit's fields, and `output`.

        The options are those of that service's `run`, such as `env`, `stdin` and `timeout_ms`.
        """

        async def run() -> _Json:
            request = {"command": command, **options}
            running = await self._ask("shell", "run", request, _SERVICES["shell"]["run"])
            written = {"output": bytearray(), "stderr": bytearray()}
            ending: _Json = {}
            async for event in running["events"]:
                if event["type"] in written:
                    written[event["type"]] += event["bytes"]
                elif event["type"] == "exit":
                    ending = {key: value for key, value in event.items() if key != "type"}
            texts = {key: data.decode(errors="replace") for key, data in written.items()}
            return {"code": None, **ending, **texts}

        return _either(run())

    def claim(self, kind: str, target: str) -> Any:
        """Gives a claim: to `read`, `write` or `remove` a path, or on a `command` or `url`."""
        return _either(self._claim(kind, target))

    def permit(self, *claims: _Json) -> Any:
        """In a running tool, asks for more than it claimed. Fails with `denied` if refused."""
        return self.service("tools").permit(current().tool_use, claims=claims)

    async def _claim(self, kind: str, target: str) -> _Json:
        if kind in ("read", "write", "remove"):
            real = await self._ask("fs", "resolve", {"path": target, "access": kind})
            claim = {"target": real["path"], "given": target, "beyond": real["outside"]}
            return {"kind": "read" if kind == "read" else "write", **claim}
        if kind == "command":
            modes = current().scope.get("grants", {}).get("sandbox", ())
            mode = next(
                (each for each in ("off", "workspace", "read-only") if each in modes), "off"
            )
            info = {} if mode == "off" else await self._ask("shell", "info", None)
            return {"kind": kind, "target": target, "confined": mode in info.get("enforces", ())}
        if kind in ("url", "host", "port"):
            return {"kind": kind, "target": target, "beyond": True}
        remedy = "use read, write, remove, command, url, host or port"
        raise Error(f"`{kind}` is not a kind of claim", code="invalid", remedy=remedy)

    def _host(self) -> _Link:
        if self._link is None or self._life is None:
            remedy = "call it from a tool, a listener or `on_start`; in a test, mock it"
            raise Error("no harness has started this plugin", code="unavailable", remedy=remedy)
        return self._link

    async def _ask(
        self, target: str, method: str, head: Any, shape: Any = None, last: _Export | None = None
    ) -> Any:
        shape = shape or _PLAIN
        request = {"target": target, "method": method, "head": head}
        packet = _Packet(request, {"head": shape.takes}, last)
        return await self._host().ask(0, "call", packet, shape.gives)

    def _listener(self, kind: str, hook: str, priority: int) -> Callable[[_F], _F]:
        if not isinstance(hook, str):
            raise TypeError('name the hook, as in `@plugin.waterfall("tools/execute")`')
        self._warn(_vet_name("hook", hook, _MODES))
        if (mode := _MODES.get(hook, kind)) != kind:
            raise ValueError(
                f"the mode of `{hook}` is {mode}, so `@plugin.{_DECORATORS[kind]}` would never "
                f'hear it. Use `@plugin.{_DECORATORS[mode]}("{hook}")`'
            )

        def add(function: _F) -> _F:
            def check(output: Any) -> Any:
                if fault := _output_fault(hook, output):
                    who = f"`{_name_of(function)}`, the `{hook}` listener of plugin `{self.row}`,"
                    raise Error(f"{who} {fault[0]}", remedy=fault[1])
                return output

            _vet_parameters(function, kind, hook)
            export = _Export(function, _HOOKS.get(hook), kind=kind)
            if _MODES.get(hook) == "waterfall":
                export.check = check
            return self._add(function, kind, {"name": hook, "priority": priority}, lambda: export)

        return add

    def _warn(self, warning: str | None) -> None:
        """Until the start, a warning would only reach standard error, which is not shown."""
        if warning and self._life:
            self.log(warning, "warn")
        elif warning:
            self._warnings.append(warning)

    def _add(
        self, subject: _T, kind: str, entry: _Json, handler: Callable[[], _Export] | None = None
    ) -> _T:
        registration = _Registration(subject, kind, entry, handler)
        if self._life:
            self._register([registration])
        self._registrations.append(registration)
        return subject

    def _register(self, registrations: list[_Registration]) -> None:
        link, replies = self._host(), []
        for each in registrations:
            each.number = next(link.numbers)
            head = {"id": each.number, "kind": each.kind, "entry": each.entry}
            shape = {"entry": {"item": _LISTS.get(each.entry["name"])}}
            handler = each.handler() if each.handler else None
            replies.append(link.tell("register", _Packet(head, shape, handler)))
        # A decorator can't be awaited, so even the loop waits here, for one round trip.
        for reply in replies:
            reply.block()
            _opened(reply.value, None)

    async def _start(self, start: _Json) -> None:
        self.row, self.folders = start["row"], start["folders"]
        try:
            self.config = self._read_config(start["config"] or {})
        except (Error, ValueError) as cause:
            error = _explained(cause)
            error.code = "config"
            raise error from None
        # Kept, since its cancel tells the plugin's tasks that it is being unloaded.
        self._life = current()
        for warning in self._warnings:
            self._warn(warning)
        self._register(list(self._registrations))
        for function in self._starts:
            await _invoke(function)

    async def _end(self, _: None) -> None:
        for function in reversed(self._stops):
            try:
                await _invoke(function)
            except Exception as error:  # noqa: BLE001 - the others still have to run
                self.log(str(_explained(error)), "warn")


class _Root(_Export):
    """The plugin's handler 0."""

    def __init__(self, plugin: Plugin[Any]) -> None:
        super().__init__(_same)
        self.methods: dict[str, _Work] = {
            "start": plugin._start,
            "stop": plugin._end,
            "ping": self.ping,
        }

    @staticmethod
    async def ping(_: None) -> None:
        return None

    def method(self, name: str) -> _Export:
        if name not in self.methods:
            raise Error(f"a plugin has no method `{name}`", code="unsupported")
        export = _Export(_same, run=self.methods[name])
        # A loop that is blocked serves no call, so that must show as a hang.
        export.on_loop = name == "ping" and _workers.loop is not None
        return export


def _versioned(services: Iterable[str]) -> list[_Json]:
    names = [services] if isinstance(services, str) else services
    versions = services if isinstance(services, Mapping) else {"approval": 2}
    return [{"name": name, "version": versions.get(name, 1)} for name in names]


def _each(value: Any) -> Iterable[Any]:
    if isinstance(value, (list, tuple, set, frozenset)):
        return value
    return () if value is None else (value,)


# Now, and not only in `run`, since the rest of the script may print or open files before then.
if _is_started_as_plugin():
    _enter_script_folder()
    _take_pipe()
    atexit.register(_remind_to_run)
