"""The one way in which tasks and the world compile a function."""

from typing import Any

import numba


def kernel(function: Any) -> Any:
    """Compile a function with numba, once for each machine."""
    return numba.njit(cache=True, nogil=True, error_model="numpy")(function)
