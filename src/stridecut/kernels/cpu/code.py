"""Structured control flow and integer arithmetic over llvmlite's IR builder.

Addresses are plain 64-bit integers, so that pointer arithmetic reads as arithmetic.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import reduce
from typing import Any, NamedTuple

from llvmlite import ir

from stridecut.raw_memory import WORD

I8, I32, I64, VOID = ir.IntType(8), ir.IntType(32), ir.IntType(64), ir.VoidType()


def _arithmetic(name: str) -> Callable[[Word, Word | int], Word]:
    return lambda a, b: Word(a.code, getattr(a.code.builder, name)(a.value, a.code.raw(b)))


def _comparison(sign: str) -> Callable[[Word, Word | int], ir.Value]:
    return lambda a, b: a.code.builder.icmp_signed(sign, a.value, a.code.raw(b))


class Word:
    """A 64-bit integer in the function being built. Indexing reads and writes words at it."""

    def __init__(self, code: Code, value: ir.Value) -> None:
        self.code, self.value = code, value

    __add__, __sub__, __mul__ = _arithmetic("add"), _arithmetic("sub"), _arithmetic("mul")
    __floordiv__, __mod__ = _arithmetic("udiv"), _arithmetic("urem")
    __and__, __or__ = _arithmetic("and_"), _arithmetic("or_")
    __lshift__, __rshift__ = _arithmetic("shl"), _arithmetic("lshr")
    __lt__, __le__, __gt__, __ge__ = map(_comparison, ("<", "<=", ">", ">="))
    equals, differs = _comparison("=="), _comparison("!=")

    def pointer(self, kind: ir.Type = I64) -> ir.Value:
        return self.code.builder.inttoptr(self.value, kind.as_pointer())

    def field(self, position: Word | int) -> Word:
        return self if isinstance(position, int) and not position else self + position * WORD

    def __getitem__(self, position: Word | int) -> Word:
        return Word(self.code, self.code.builder.load(self.field(position).pointer()))

    def __setitem__(self, position: Word | int, value: Word | int) -> None:
        self.code.builder.store(self.code.raw(value), self.field(position).pointer())

    def int32(self, position: int) -> Word:
        builder = self.code.builder
        return Word(self.code, builder.sext(builder.load(self.field(position).pointer(I32)), I64))

    def atomic_load(self) -> Word:
        return Word(self.code, self.code.builder.load_atomic(self.pointer(), "seq_cst", WORD))

    def atomic(self, operation: str, value: Word | int) -> Word:
        """Apply `xchg`, `add` or `sub` to the word here, and return what it held."""
        old = self.code.builder.atomic_rmw(
            operation, self.pointer(), self.code.raw(value), "seq_cst"
        )
        return Word(self.code, old)


class Record:
    """The words at an address, by the names of a `NamedTuple`'s fields."""

    address: Word

    def __init__(self, address: Word, layout: type[NamedTuple]) -> None:
        vars(self).update(address=address, _position=layout._fields.index)

    def __getattr__(self, name: str) -> Word:
        return self.address[vars(self)["_position"](name)]

    def __setattr__(self, name: str, value: Word | int) -> None:
        self.address[vars(self)["_position"](name)] = value


class Variable:
    def __init__(self, code: Code, initial: Word | int) -> None:
        self.code = code
        with code.builder.goto_entry_block():
            self.slot = code.builder.alloca(I64)
        self.set(initial)

    def get(self) -> Word:
        return Word(self.code, self.code.builder.load(self.slot))

    def set(self, value: Word | int) -> None:
        self.code.builder.store(self.code.raw(value), self.slot)

    def add(self, value: Word | int) -> None:
        self.set(self.get() + value)


class Code:
    """A function from words to a word, being built."""

    def __init__(self, module: ir.Module, name: str, arity: int) -> None:
        self.module = module
        self.function = ir.Function(module, ir.FunctionType(I64, [I64] * arity), name)
        self.function.attributes.add("nounwind")
        self.builder = ir.IRBuilder(self.function.append_basic_block())
        self._continue_in(self.function.append_basic_block())
        self.arguments = [Word(self, argument) for argument in self.function.args]

    def _continue_in(self, block: ir.Block) -> None:
        if not self.builder.block.is_terminated:
            self.builder.branch(block)
        self.builder.position_at_end(block)

    def raw(self, value: Word | int) -> ir.Value:
        return value.value if isinstance(value, Word) else I64(value)

    def select(self, test: ir.Value, then: Word | int, otherwise: Word | int) -> Word:
        return Word(self, self.builder.select(test, self.raw(then), self.raw(otherwise)))

    def least(self, a: Word, b: Word | int) -> Word:
        return self.select(a < b, a, b)

    def greatest(self, a: Word, b: Word | int) -> Word:
        return self.select(a > b, a, b)

    def magnitude(self, a: Word) -> Word:
        return self.greatest(a, a * -1)

    def all(self, *tests: ir.Value) -> ir.Value:
        return reduce(self.builder.and_, tests)

    def any(self, *tests: ir.Value) -> ir.Value:
        return reduce(self.builder.or_, tests)

    def word(self, value: int | Code) -> Word:
        """Return a constant, or a function's address."""
        if isinstance(value, int):
            return Word(self, I64(value))
        return Word(self, self.builder.ptrtoint(value.function, I64))

    def scratch(self, words: int) -> Word:
        """Return the address of words on the stack."""
        with self.builder.goto_entry_block():
            slot = self.builder.alloca(ir.ArrayType(I64, words))
        return Word(self, self.builder.ptrtoint(slot, I64))

    def return_if(self, test: ir.Value, result: Word | int) -> None:
        with self.when(test):
            self.finish(result)

    def when(self, test: ir.Value) -> Any:
        return self.builder.if_then(test)

    @contextmanager
    def loop(self) -> Iterator[Callable[[ir.Value], None]]:
        """Repeat the block. It receives a function that leaves the loop if a test holds."""
        head, after = self.function.append_basic_block(), self.function.append_basic_block()

        def leave_if(test: ir.Value) -> None:
            onward = self.function.append_basic_block()
            self.builder.cbranch(test, after, onward)
            self.builder.position_at_end(onward)

        self._continue_in(head)
        yield leave_if
        self.builder.branch(head)
        self.builder.position_at_end(after)

    @contextmanager
    def count(self, start: Word | int, stop: Word | int) -> Iterator[Word]:
        counter = Variable(self, start)
        with self.loop() as leave_if:
            current = counter.get()
            leave_if(current >= stop)
            yield current
            counter.set(current + 1)

    def call(self, callee: Code | Word | str, *arguments: Word | int) -> Word:
        """Call a function of this module, one at an address, or an external one by name."""
        kind = ir.FunctionType(I64, [I64] * len(arguments))
        if isinstance(callee, str):
            function = self.module.globals.get(callee) or ir.Function(self.module, kind, callee)
        else:
            function = callee.function if isinstance(callee, Code) else callee.pointer(kind)
        return Word(self, self.builder.call(function, [self.raw(a) for a in arguments]))

    def intrinsic(self, name: str, *arguments: ir.Value, result: ir.Type = VOID) -> ir.Value:
        kind = ir.FunctionType(result, [argument.type for argument in arguments])
        return self.builder.call(self.module.declare_intrinsic(name, (), kind), arguments)

    def finish(self, result: Word | int = 0) -> Code:
        self.builder.ret(self.raw(result))
        return self
