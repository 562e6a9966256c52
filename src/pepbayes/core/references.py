"""Kernels take named tuples by reference.

Numba would copy every field at each call and each use. For tuples that hold dozens of arrays, that
is much of the time to compile, and makes every call that is not inlined slow.
"""

import zlib
from functools import cache
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import NativeValue, lower_getattr_generic, models, register_model, unbox


class Reference(types.Type):
    """The type of a named tuple that came from Python. Its fields can be read by name."""

    def __init__(self, target: Any) -> None:
        self.target, self.instance_class = target, target.instance_class
        # The name goes into symbols, which must differ wherever the fields' types do.
        digest = zlib.crc32(f"{self.instance_class.__module__}.{target}".encode())
        super().__init__(name=f"{self.instance_class.__name__}_{digest:08x}")

    @property
    def key(self) -> Any:
        return self.target


@cache  # Numba holds types only weakly
def by_reference(kind: Any) -> Any:
    """The type as a kernel takes it."""
    return Reference(kind) if isinstance(kind, types.BaseNamedTuple) else kind


@register_model(Reference)
class _Pointer(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Reference) -> None:
        super().__init__(manager, kind, ir.IntType(8).as_pointer())


@unbox(Reference)
def _unbox(kind: Reference, given: Any, c: Any) -> Any:
    native = c.unbox(kind.target, given)
    address = c.builder.bitcast(
        cgutils.alloca_once_value(c.builder, native.value), cgutils.voidptr_t
    )
    return NativeValue(address, native.is_error, native.cleanup)


@infer_getattr
class _Fields(AttributeTemplate):
    key = Reference

    def generic_resolve(self, kind: Reference, name: str) -> Any:
        fields = dict(zip(kind.target.fields, kind.target, strict=True))
        return by_reference(fields.get(name))


@lower_getattr_generic(Reference)
def _read(context: Any, builder: Any, kind: Reference, address: Any, name: str) -> Any:
    index = kind.target.fields.index(name)
    whole = builder.bitcast(address, context.get_value_type(kind.target).as_pointer())
    field = cgutils.gep_inbounds(builder, whole, 0, index)
    if isinstance(kind.target[index], types.BaseNamedTuple):
        return builder.bitcast(field, cgutils.voidptr_t)
    value = builder.load(field)
    value.set_metadata("invariant.load", builder.module.add_metadata([]))  # so loops read it once
    return value
