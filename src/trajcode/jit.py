"""How kernels are compiled.

A kernel may call `inline` helpers of other files, since its cache is keyed on all that it imports.
Importing this module imports numba, which is slow: keep it off the path of `info`.
"""

import contextlib
import functools
import hashlib
import logging
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba.core import cgutils, event
from numba.core.caching import FunctionCache
from numba.extending import intrinsic

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_IMPORT = re.compile(r"^from trajcode([\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


class _KernelCache(FunctionCache):  # type: ignore[misc]
    """A cache that knows all of a kernel's sources, and whose failures cost only time.

    numba looks at the kernel's own file alone, though it builds in constants and helpers of others.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file._source_stamp = _stamp(Path(function.__code__.co_filename))

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            compiled = super().load_overload(signature, context)
        except Exception:  # A damaged file raises nearly any class.
            with contextlib.suppress(OSError):
                self.flush()
            return None
        # Two processes that save at once can leave one's index pointing at the other's code.
        return compiled if compiled and compiled.signature.args == tuple(signature) else None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with contextlib.suppress(Exception):
            super().save_overload(signature, compiled)


@functools.cache
def _stamp(file: Path) -> bytes:
    """A hash of a source file and of all that it imports from this package, at any remove."""
    files = [file]
    for known in files:
        files += [imported for imported in _source(known)[1] if imported not in files]
    return hashlib.sha256(b"".join(_source(known)[0] for known in files)).digest()


@functools.cache
def _source(file: Path) -> tuple[bytes, list[Path]]:
    text = file.read_bytes()
    modules = [
        Path(__file__).parent.joinpath(*package.split("."), name)
        for package, names in _IMPORT.findall(text.decode())
        for name in ("", "__init__", *re.findall(r"\w+", names))
    ]
    paths = dict.fromkeys(module.with_name(f"{module.name}.py") for module in modules)
    return hashlib.sha256(text).digest(), [path for path in paths if path.is_file()]


def kernel(function: Function, **options: bool) -> Function:
    """Compile a loop on first use, keep it on disk, and let it run without the GIL."""
    dispatcher = numba.njit(**_OPTIONS, **options)(function)
    with contextlib.suppress(RuntimeError):  # No folder that could hold the cache is writable.
        dispatcher._cache = _KernelCache(function)
    return cast(Function, dispatcher)


def bare_kernel(function: Function) -> Function:
    """A kernel that allocates nothing, and so is spared counting references to its arrays."""
    return kernel(function, _nrt=False)


def inline(function: Function) -> Function:
    """Mark a helper that only kernels call."""
    compile_helper = numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)
    return cast(Function, compile_helper(function))


@intrinsic  # type: ignore[untyped-decorator]
def choose(_: Any, condition: Any, this: Any, that: Any) -> Any:
    """`this if condition else that`, for a condition that a processor could not predict."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        chosen = builder.select(*arguments)
        chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
        return chosen

    return this(numba.boolean, this, this), generate


@intrinsic  # type: ignore[untyped-decorator]
def rarely(_: Any, condition: Any) -> Any:
    """The condition, with a hint that the code behind it deserves no registers."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return call_intrinsic(
            builder, "llvm.expect.i1", cgutils.bool_t, arguments[0], cgutils.false_bit
        )

    return numba.boolean(numba.boolean), generate


@intrinsic  # type: ignore[untyped-decorator]
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start bringing `array[index]` into the cache. Any index is harmless."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        hints = [cgutils.int32_t(hint) for hint in (0, 3, 1)]  # To read; keep it near; it is data.
        call_intrinsic(builder, "llvm.prefetch.p0", ir.VoidType(), address, *hints)

    return numba.void(array, numba.uint64), generate


def call_intrinsic(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    shape = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, shape, name), arguments)


class _FirstCompilation(event.Listener):  # type: ignore[misc]
    """Explains the pause of the first run, once."""

    announced = False

    def on_start(self, started: Any) -> None:
        module = started.data["dispatcher"].py_func.__module__ or ""
        if not self.announced and module.startswith("trajcode"):
            self.announced = True
            logging.getLogger("trajcode").info(
                "Compiling kernels for this machine. It takes some seconds, and is kept for later."
            )

    def on_end(self, ended: Any) -> None:
        """numba requires this hook."""


event.register("numba:compile", _FirstCompilation())
