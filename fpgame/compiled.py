"""The numba decorators, their disk cache, and three instructions that numba does not offer.

This is the only module that uses private parts of numba, and tests/test_compiled.py tries each:

- its cache classes, because its own cache watches only the kernel's file. That would keep a kernel
  after an edit to a formula, a constant or a NamedTuple in another one;
- its switch for reference counting and its code generator, which make the agents 1.4 to 4.5 times
  as fast;
- its libraries of code, which spare a first run a third of its compiling.

Under NUMBA_DISABLE_JIT=1 every kernel runs as plain Python, for a debugger.
"""

import hashlib
import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, suppress
from functools import wraps
from pathlib import Path
from pickle import UnpicklingError
from types import CodeType, FunctionType, ModuleType
from typing import Any, ParamSpec, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, event
from numba.core.caching import FunctionCache, IndexDataCacheFile, NullCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.runtime import rtsys
from numba.cpython.unsafe.tuple import tuple_setitem
from numba.extending import intrinsic, is_jitted

P = ParamSpec("P")
R = TypeVar("R")

_LIBRARIES = {"numba", "llvmlite", "numpy", "scipy", *sys.stdlib_module_names}
"""Their functions go into a kernel's digest by name, and not with all that they refer to."""


def compiled(function: Callable[P, R]) -> Callable[P, R]:
    """Compile on first use, cache on disk, and release the GIL while running."""
    kernel = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True)(function)
    if not is_jitted(kernel):
        return _interpreted(function)
    kernel._cache = _SourceCache(kernel)
    return cast(Callable[P, R], kernel)


def borrowing(function: Callable[P, R]) -> Callable[P, R]:
    """Like `compiled`, for a kernel that allocates nothing. Its views then count no references."""
    kernel: Any = compiled(function)
    if is_jitted(kernel):
        kernel.targetoptions["_nrt"] = False
    return cast(Callable[P, R], kernel)


def subroutine(function: Callable[P, R], **options: Any) -> Callable[P, R]:
    """A part of kernels that allocates nothing. Python cannot call it, so it compiles sooner."""
    options |= {"_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    # numba would take an option that is left unsaid from whichever caller compiles first.
    usual = {"fastmath": False, "forceinline": False, "pipeline_class": _SubroutineCompiler}
    return cast(Callable[P, R], numba.njit(error_model="numpy", **usual | options)(function))


def outlined(function: Callable[P, R]) -> Callable[P, R]:
    """A `subroutine` that stays a call, so that its loops are not compiled again at every use."""
    return subroutine(function, pipeline_class=_OutlinedCompiler)


def fused(function: Callable[P, R]) -> Callable[P, R]:
    """A `subroutine` that is merged into its callers' loops, and computes more freely.

    A product and a sum in it may be rounded as one, and a maximum need not pass on a NaN, which
    saves five instructions out of six.
    """
    return subroutine(function, forceinline=True, fastmath={"contract", "nnan", "nsz"})


def inlined(function: Callable[P, R]) -> Callable[P, R]:
    """Paste a helper into the kernels that call it, so that its array arguments cost nothing."""
    return cast(Callable[P, R], numba.njit(inline="always", error_model="numpy")(function))


def on_compiling(callback: Callable[[], None]) -> AbstractContextManager[None]:
    """Within this block, call back whenever a kernel is not in the cache."""

    class Listener(event.Listener):  # type: ignore[misc]
        def on_start(self, _: Any) -> None:
            callback()

        def on_end(self, _: Any) -> None:
            pass

    return cast(AbstractContextManager[None], event.install_listener("numba:compile", Listener()))


def _interpreted(function: Callable[P, R]) -> Callable[P, R]:
    """As in compiled code, numbers overflow without a warning, and fields are attributes."""

    def with_attributes(value: Any) -> Any:
        if isinstance(value, np.ndarray) and value.dtype.names:
            return value.view(np.recarray)
        if isinstance(value, tuple) and hasattr(value, "_make"):
            return value._make(map(with_attributes, value))
        return value

    @wraps(function)
    def kernel(*arguments: Any, **keywords: Any) -> Any:
        with np.errstate(all="ignore"):
            return cast(Any, function)(*map(with_attributes, arguments), **keywords)

    return kernel


# Subroutines. numba would optimise and translate each by itself, and again in each of its callers.


class _LinkedOnly(JITCodeLibrary):  # type: ignore[misc]
    """Code that is optimised and translated only as a part of the kernels that call it."""

    is_outlined = False
    _final_module: Any

    def add_ir_module(self, module: Any) -> None:
        for function in module.functions:
            if self.is_outlined and not function.is_declaration:
                function.attributes.add("noinline")
        super().add_ir_module(module)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        # numba writes to the module's variables, so it gets a copy that has those and no functions.
        code, self._final_module = self._final_module, self._final_module.clone()
        for function in self._final_module.functions:
            if not function.is_declaration:
                function.linkage = "available_externally"
        super()._finalize_final_module()
        self._final_module = code


class _SubroutineCompiler(Compiler):  # type: ignore[misc]
    is_outlined = False

    def compile_extra(self, function: Any) -> Any:
        self.state.library = _LinkedOnly(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.is_outlined = self.is_outlined
        return super().compile_extra(function)


class _OutlinedCompiler(_SubroutineCompiler):
    is_outlined = True


# The instructions. Each is a Python function, and the code that takes its place in a kernel.


def _emitted_by(generator: Callable[..., Any]) -> Callable[[Callable[P, R]], Callable[P, R]]:
    def decorate(function: Callable[P, R]) -> Callable[P, R]:
        return function if numba.config.DISABLE_JIT else intrinsic(generator)

    return decorate


def _address(context: Any, builder: Any, form: Any, array: Any, index: Any, kind: Any) -> Any:
    """A pointer to `kind` at `array[index]`, where numba's type of the array is `form`."""
    data = context.make_array(form)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [index]), kind.as_pointer())


def _emit_prefetch(_: Any, array: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, array, arguments[0], arguments[1], ir.IntType(8))
        for_writing, every_cache, is_data = (cgutils.int32_t(flag) for flag in (1, 3, 1))
        kind = ir.FunctionType(ir.VoidType(), [address.type, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, for_writing, every_cache, is_data])

    return numba.types.void(array, index), emit


@_emitted_by(_emit_prefetch)
def prefetch(array: Any, index: Any) -> None:
    """Bring `array[index]` into the processor's cache."""


def _emit_scale_and_add(
    _: Any, x: Any, at: Any, factors: Any, terms: Any, row: Any, lanes: Any
) -> Any:
    count = len(lanes) if isinstance(lanes, numba.types.BaseTuple) else 1
    kind = ir.VectorType(ir.DoubleType(), count) if count > 1 else ir.DoubleType()

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        states, start, all_factors, all_terms, first, _ = arguments
        places = [
            _address(context, builder, x, array, index, kind)
            for array, index in [(states, start), (all_factors, first), (all_terms, first)]
        ]
        old, factor, term = (builder.load(place, align=8) for place in places)
        builder.store(builder.fadd(builder.fmul(factor, old), term), places[0], align=8)
        return context.get_constant(numba.types.uint64, count)

    return numba.types.uint64(x, at, factors, terms, row, lanes), emit


@_emitted_by(_emit_scale_and_add)
def scale_and_add(x: Any, at: Any, factors: Any, terms: Any, row: Any, lanes: Any) -> np.uint64:
    """x[at] ← factors[row]·x[at] + terms[row], as one vector of as many entries as it returns.

    That is the length of `lanes` if it is a tuple, and else one.
    """
    count = np.uint64(len(lanes) if isinstance(lanes, tuple) else 1)
    x[at : at + count] = factors[row : row + count] * x[at : at + count] + terms[row : row + count]
    return count


def _with_item(items: tuple[int, ...], index: int, value: int) -> tuple[int, ...]:
    """A tuple with one item replaced. Unlike an array's, its items stay in registers in a loop."""
    return (*items[:index], value, *items[index + 1 :])


with_item = _with_item if numba.config.DISABLE_JIT else tuple_setitem


# The cache.


class _SourceCache(NullCache):  # type: ignore[misc]
    """Files are named after all that went into them, so not even a race finds a stale one.

    Where nothing can be written (numba raises RuntimeError), each process compiles for itself.
    """

    def __init__(self, kernel: Any) -> None:
        self._kernel = kernel

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            cache, _, name = self._entry(signature)
        except (OSError, RuntimeError):
            return None
        try:
            # `load_overload` first imports all that compiling needs, which takes a fifth of a run.
            rtsys.initialize(context)
            return cache._load_overload(signature, context)
        except Exception:
            # A full disk or a power cut leaves files empty or cut short. Unpickling those can
            # raise anything, and saving would read them again.
            with suppress(OSError):
                for file in Path(cache.cache_path).glob(f"{name}.*"):
                    file.unlink()
            return None

    def save_overload(self, signature: Any, result: Any) -> None:
        with suppress(OSError, RuntimeError, EOFError, UnpicklingError):
            cache, variant, name = self._entry(signature)
            for file in Path(cache.cache_path).glob(f"{variant}.*"):
                if not file.name.startswith(name):
                    file.unlink(missing_ok=True)
            cache.save_overload(signature, result)

    def _entry(self, signature: Any) -> tuple[Any, str, str]:
        """numba's cache of one signature, the name of any edition of it, and that of today's."""
        function = self._kernel.py_func
        processor = self._kernel.targetctx.codegen().magic_tuple()
        setting = (sys.implementation.cache_tag, processor, _closure(function), tuple(signature))
        variant = f"{function.__module__}.{function.__name__}-{_digest(setting)}"
        name = f"{variant}.{_digest(self._kernel)}"
        cache = FunctionCache(function)
        cache._cache_file = IndexDataCacheFile(cache.cache_path, name, source_stamp=None)
        return cache, variant, name


def _digest(value: Any) -> str:
    return hashlib.sha256("\n".join(_ingredients(value, set())).encode()).hexdigest()[:16]


def _ingredients(value: Any, seen: set[FunctionType]) -> Iterator[str]:
    """Describe `value` and whatever it refers to, leaving out line numbers and comments."""
    parts: list[Any] = []
    if hasattr(value, "py_func"):  # a kernel
        parts = [sorted(value.targetoptions.items()), value.py_func]
    elif hasattr(value, "_defn"):  # an intrinsic
        parts = [value._defn]
    elif isinstance(value, FunctionType) and not _of_a_library(value.__module__):
        yield value.__qualname__
        if value not in seen:
            seen.add(value)
            named = _named(value.__globals__, list(_names(value.__code__)))
            parts = [value.__code__, value.__defaults__, _closure(value), *named]
    elif isinstance(value, CodeType):
        parts = [value.co_code, value.co_consts, value.co_names, value.co_varnames]
    elif isinstance(value, numba.types.BaseTuple):
        parts = [getattr(value, "instance_class", None), *value]
    elif isinstance(value, tuple | list):
        parts = [type(value), len(value), *value]
    elif isinstance(value, np.ndarray):
        parts = [value.dtype, value.shape, value.tobytes()]
    elif inspect.isclass(value):
        members = [(name, each.value) for name, each in getattr(value, "__members__", {}).items()]
        fields = [getattr(value, name, None) for name in ("_fields", "_field_defaults")]
        yield repr((value, fields, members))
    elif inspect.isroutine(value) or isinstance(value, ModuleType):
        yield value.__name__
    else:
        yield repr(sorted(value, key=repr) if isinstance(value, set | frozenset) else value)
    for part in parts:
        yield from _ingredients(part, seen)


def _named(namespace: dict[str, Any], names: list[str]) -> Iterator[Any]:
    """What `names` mean in a module, and in the modules that they name."""
    for name in names:
        if name not in namespace:
            continue
        value = namespace[name]
        yield value
        if isinstance(value, ModuleType) and not _of_a_library(value.__name__):
            yield from _named(vars(value), [other for other in names if other != name])


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _closure(function: FunctionType) -> list[Any]:
    return [cell.cell_contents for cell in function.__closure__ or ()]


def _of_a_library(module: str) -> bool:
    return module.partition(".")[0] in _LIBRARIES
