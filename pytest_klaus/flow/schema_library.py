"""Imports jsonschema without the seconds that one of its format checkers spends compiling grammars."""

import sys
from importlib import import_module
from types import ModuleType

_SLOW = "rfc3987_syntax"


class _Deferred(ModuleType):
    """Stands in while jsonschema is imported. The real module is loaded once a schema asks for an IRI."""

    @staticmethod
    def is_valid_syntax(term: str, value: str) -> bool:
        return bool(import_module(_SLOW).is_valid_syntax(term, value))


sys.modules.setdefault(_SLOW, _Deferred(_SLOW))
try:
    import jsonschema
finally:
    if isinstance(sys.modules[_SLOW], _Deferred):
        del sys.modules[_SLOW]

__all__ = ["jsonschema"]
