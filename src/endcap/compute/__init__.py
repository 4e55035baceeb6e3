"""What every kernel shares: compilation, threads, SIMD vectors and top-N heaps."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
