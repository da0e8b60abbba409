"""Wraps methods of clients as they are imported, and takes all of that back."""

import inspect
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import wraps
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, Protocol

from pytest_klaus.features.watch.calls import UNDER_WAY, Call

# The module that a project imports, and the file in clients/ whose `watch` is then given it.
_CLIENTS = {
    "httpx": "httpx",
    "httpx2": "httpx",
    "starlette.routing": "starlette",
    "werkzeug.test": "werkzeug",
    "flask": "flask",
    "django.test.client": "django",
    "rest_framework.test": "rest_framework",
    "requests": "requests",
}


class Listener(Protocol):
    def begin(self) -> Call | None:
        """None if no test is running."""

    def end(self, call: Call, error: BaseException | None) -> None: ...

    def fault(self, error: Exception) -> None: ...


class Sending:
    """What a client's module knows of one of its methods. An exception in here is a warning, and no more."""

    def __init__(self, call: Call, client: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        self.call = call
        self.client = client
        self.arguments = arguments
        self.keywords = keywords

    def argument(self, name: str) -> Any:
        """The method's first."""
        return self.arguments[0] if self.arguments else self.keywords[name]

    def before(self) -> None:
        pass

    def answered(self, result: Any) -> Any:
        """Returns what the test is to get: `result`, or one whose body is noted as it is read."""
        return result

    def raised(self) -> None:
        pass


class Patches:
    def __init__(self, listener: Listener) -> None:
        self._listener = listener
        self._replaced: dict[tuple[type, str], tuple[Any, Any]] = {}
        self._cleanups: list[Callable[[], object]] = []
        self._finder = _Finder(self._watch)
        self._is_active = True

    def install(self) -> None:
        sys.meta_path.insert(0, self._finder)
        for name in _CLIENTS:
            if module := sys.modules.get(name):
                self._watch(name, module)

    def remove(self) -> None:
        self._is_active = False
        with suppress(ValueError):
            sys.meta_path.remove(self._finder)
        for (owner, name), (original, wrapper) in self._replaced.items():
            # Otherwise somebody has wrapped ours, which from now on only passes calls on.
            if vars(owner).get(name) is wrapper:
                setattr(owner, name, original)
        for cleanup in self._cleanups:
            cleanup()

    def add_cleanup(self, cleanup: Callable[[], object]) -> None:
        self._cleanups.append(cleanup)

    def replace(self, owner: type, name: str, wrap: Callable[[Any], Any]) -> None:
        # httpx may be another name for httpx2.
        if (owner, name) not in self._replaced:
            original = vars(owner)[name]
            setattr(owner, name, wrapper := wraps(original)(wrap(original)))
            self._replaced[owner, name] = original, wrapper

    def around(self, owner: type, name: str, kind: type[Sending]) -> None:
        """Takes each call of the method for a request."""
        is_async = inspect.iscoroutinefunction(vars(owner)[name])
        self.replace(owner, name, lambda original: (self._async if is_async else self._sync)(original, kind))

    @contextmanager
    def harmless(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._listener.fault(error)

    def _watch(self, name: str, module: ModuleType) -> None:
        with self.harmless():
            import_module(f"pytest_klaus.features.watch.clients.{_CLIENTS[name]}").watch(module, self)

    def _sync(self, original: Any, kind: type[Sending]) -> Any:
        def wrapper(client: Any, /, *arguments: Any, **keywords: Any) -> Any:
            __tracebackhide__ = True
            if (sending := self._begin(kind, client, arguments, keywords)) is None:
                return original(client, *arguments, **keywords)
            token = UNDER_WAY.set(sending.call)
            try:
                result = original(client, *arguments, **keywords)
            except BaseException as error:
                self._end(sending, None, error)
                raise
            finally:
                UNDER_WAY.reset(token)
            return self._end(sending, result, None)

        return wrapper

    def _async(self, original: Any, kind: type[Sending]) -> Any:
        async def wrapper(client: Any, /, *arguments: Any, **keywords: Any) -> Any:
            __tracebackhide__ = True
            if (sending := self._begin(kind, client, arguments, keywords)) is None:
                return await original(client, *arguments, **keywords)
            token = UNDER_WAY.set(sending.call)
            try:
                result = await original(client, *arguments, **keywords)
            except BaseException as error:
                self._end(sending, None, error)
                raise
            finally:
                # The collector may close an abandoned coroutine in another context.
                with suppress(ValueError):
                    UNDER_WAY.reset(token)
            return self._end(sending, result, None)

        return wrapper

    def _begin(
        self, kind: type[Sending], client: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]
    ) -> Sending | None:
        if self._is_active and UNDER_WAY.get() is None:
            with self.harmless():
                if call := self._listener.begin():
                    (sending := kind(call, client, arguments, keywords)).before()
                    return sending
        return None

    def _end(self, sending: Sending, result: Any, error: BaseException | None) -> Any:
        with self.harmless():
            if error is None:
                result = sending.answered(result)
            else:
                sending.raised()
            self._listener.end(sending.call, error)
        return result


class _Finder:
    """Python has no hook for "after this module was imported", so the module's loader is wrapped for that once."""

    def __init__(self, imported: Callable[[str, ModuleType], None]) -> None:
        self._imported = imported

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name not in _CLIENTS:
            return None
        others = (finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec"))
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec and hasattr(spec.loader, "exec_module"):
            spec.loader = _Loader(spec, self._imported)  # type: ignore[assignment]
        return spec


class _Loader:
    def __init__(self, spec: ModuleSpec, imported: Callable[[str, ModuleType], None]) -> None:
        self._spec = spec
        self._loader: Any = spec.loader
        self._imported = imported

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        __tracebackhide__ = True
        self._spec.loader = module.__loader__ = self._loader
        self._loader.exec_module(module)
        self._imported(self._spec.name, sys.modules.get(self._spec.name, module))
