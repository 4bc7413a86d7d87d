"""Compiling IR for the host. Code is never unloaded, since a thread may still be in it."""

from collections.abc import Mapping
from functools import cache

import llvmlite.binding as llvm
from llvmlite import ir

_libraries: list[llvm.ResourceTracker] = []


@cache
def host() -> tuple[llvm.TargetMachine, llvm.LLJIT]:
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


@cache
def has_wide_shuffles() -> bool:
    return bool(llvm.get_host_cpu_features().get("avx512vbmi"))


def object_code(module: ir.Module, machine: llvm.TargetMachine) -> bytes:
    """Compile for a machine. The IR is explicit already, so only variables need promoting."""
    module.triple = machine.triple
    with llvm.create_context() as context, llvm.parse_assembly(str(module), context) as parsed:
        passes = llvm.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.run(parsed, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
        code: bytes = machine.emit_object(parsed)
    return code


def load(module: ir.Module, exports: list[str], imports: Mapping[str, int]) -> list[int]:
    """Compile and link a module, and return each export's address. Hold `lazy.LOCK` for it.

    Raises `RuntimeError` if the system gives no executable memory, or lacks a function.
    """
    machine, linker = host()
    builder = llvm.JITLibraryBuilder().add_object_img(object_code(module, machine))
    for name in exports:
        builder.export_symbol(name)
    for name, address in imports.items():
        builder.import_symbol(name, address)
    _libraries.append(None)  # a name cannot be used again, even if linking fails
    library = _libraries[-1] = builder.link(linker, f"stridecut{len(_libraries)}")
    return [library[name] for name in exports]


def lasting() -> object:
    """Return what must outlive the interpreter's modules for the code to stay loaded."""
    return host(), _libraries
