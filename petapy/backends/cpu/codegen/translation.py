"""Numba as a front end: it turns a Python function into LLVM's language, and does no more.

Left to itself it would also optimise each helper and make machine code of it, and again within each caller.
"""

import inspect
from collections.abc import Callable
from typing import Any

import llvmlite.binding as llvm
import numba
from numba import extending, types
from numba.core import cgutils, codegen, compiler, compiler_lock, registry


class _Texts(codegen.CodeLibrary):
    """The code of one function as it was written, and the libraries of those that it calls."""

    def __init__(self, name: str) -> None:
        super().__init__(registry.cpu_target.target_context.codegen(), name)
        self.texts: list[str] = []
        self.called: list[Any] = []

    def add_ir_module(self, ir_module: Any) -> None:
        self.texts.append(cgutils.normalize_ir_text(str(ir_module)))

    def add_linking_library(self, library: Any) -> None:
        library._ensure_finalized()  # one of Numba's own then holds all that it calls
        self.called.append(library)

    def finalize(self) -> None:
        self._finalized = True

    def _not_kept(self, *_: Any) -> Any:
        raise NotImplementedError

    get_function = get_llvm_str = get_asm_str = _not_kept


class Translated:
    """A function for loops. Without Numba's runtime it cannot allocate, and dividing by zero does not raise."""

    def __init__(self, function: Callable[..., Any], is_inlined: bool) -> None:
        self.function, self._is_inlined = function, is_inlined
        self.signature = inspect.signature(function)
        self._results: dict[tuple[Any, ...], Any] = {}

    def for_types(self, kinds: tuple[Any, ...]) -> Any:
        with compiler_lock.global_compiler_lock:
            if kinds not in self._results:
                flags: Any = compiler.Flags()
                flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
                flags.nrt, flags.error_model, flags.forceinline = False, "numpy", self._is_inlined
                contexts = registry.cpu_target.typing_context, registry.cpu_target.target_context
                self._results[kinds] = compiler.compile_extra(
                    *contexts, self.function, kinds, None, flags, {}, _Texts(self.function.__name__)
                )
            return self._results[kinds]

    def callable(self) -> Any:
        """What other such functions call. Its attribute `translated` leads back here."""

        def typed(_: Any, *given: Any, **named: Any) -> Any:
            bound = self.signature.bind(*given, **named)
            bound.apply_defaults()
            # One version serves all constants.
            kinds = (types.unliteral(x) if isinstance(x, types.Type) else numba.typeof(x) for x in bound.args)
            result = self.for_types(tuple(kinds))

            def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
                context.add_linking_libs([result.library])
                return context.call_internal(builder, result.fndesc, signature, arguments)

            return result.signature, emit

        context = inspect.Parameter("_context", inspect.Parameter.POSITIONAL_OR_KEYWORD)
        parameters = [context, *self.signature.parameters.values()]
        vars(typed)["__signature__"], typed.__name__ = inspect.Signature(parameters), self.function.__name__
        function: Any = extending.intrinsic(typed)
        function.translated = self
        return function


def link_into(module: llvm.ModuleRef, library: Any) -> None:
    """Add a translated function, and all that it calls."""
    pending, seen = [library], set()
    while pending:
        if (library := pending.pop()) not in seen:
            seen.add(library)
            is_own = isinstance(library, _Texts)
            pending += library.called if is_own else []
            for text in library.texts if is_own else [library.get_llvm_str()]:
                module.link_in(llvm.parse_assembly(text))
