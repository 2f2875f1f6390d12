"""Parsing Python safely in a server's threads.

Before Python 3.11.8, all threads share the parser's count of its depth. A garbage collection in the
middle of one parse can hand over to a thread that starts another, and the first then fails with a
SystemError. That other may be in any library, so a lock alone is not enough.
"""

import ast
import gc
import threading
from typing import Any

_parsing = threading.Lock()


def parse(source: str, mode: str = "exec") -> Any:
    """As `ast.parse`."""
    with _parsing:
        collecting = gc.isenabled()
        gc.disable()
        try:
            return ast.parse(source, mode=mode)
        finally:
            if collecting:
                gc.enable()
