"""What the ops that take or give indices share."""

from kernelproof.dtypes import DType, as_dtype
from kernelproof.parameters import choice

INDEX_TYPES = ("S64", "S32")


def as_index_type(value: DType | str) -> str:
    return choice("index_type", as_dtype(value), INDEX_TYPES)
