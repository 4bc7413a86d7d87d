"""Compiling IR for the host, and the bounded cache of kernels."""

import weakref
from collections.abc import Mapping
from functools import cache, lru_cache
from itertools import count
from typing import Any

import llvmlite.binding as llvm

from stridecut.kernels.cpu.emitter import KERNEL, emit_kernel
from stridecut.kernels.cpu.pattern import Pattern
from stridecut.kernels.cpu.threads import LOCK

MAX_KERNELS = 256

_library_numbers = count()


class Kernel:
    """Compiled code, which is unloaded when the last plan that uses it lets go."""

    def __init__(self, library: Any) -> None:
        self.address: int = library[KERNEL]
        weakref.finalize(self, _unload, library).atexit = False  # a thread may still be in it


def _unload(library: Any) -> None:
    with LOCK:
        library.close()


@cache
def host() -> tuple[Any, Any]:
    """Return the host's target machine and linker."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
        cpu=llvm.get_host_cpu_name(),
        features=llvm.get_host_cpu_features().flatten(),
        opt=1,
        jit=True,
    )
    return machine, llvm.create_lljit_compiler(machine)


def object_code(module: Any, machine: Any) -> bytes:
    """Compile for a machine. The IR is explicit already, so only variables need promoting."""
    module.triple = machine.triple
    with llvm.create_context() as context, llvm.parse_assembly(str(module), context) as parsed:
        passes = llvm.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.run(parsed, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
        code: bytes = machine.emit_object(parsed)
    return code


def load(module: Any, exports: list[str], imports: Mapping[str, int]) -> Any:
    """Compile and link a module. The result gives each export's address."""
    with LOCK:
        machine, linker = host()
        library = llvm.JITLibraryBuilder().add_object_img(object_code(module, machine))
        for name in exports:
            library.export_symbol(name)
        for name, address in imports.items():
            library.import_symbol(name, address)
        return library.link(linker, f"stridecut{next(_library_numbers)}")


@lru_cache(maxsize=MAX_KERNELS)
def kernel_for(pattern: Pattern) -> Kernel:
    return Kernel(load(emit_kernel(pattern), [KERNEL], {}))
