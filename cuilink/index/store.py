"""The `derived/` folder: arrays and tables in forms that are mapped, so that processes share them."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from cuilink.arrays import Ints

_FEW = 16  # Up to here, Arrow's `take` costs more than it saves.


class Store:
    def __init__(self, index: Path) -> None:
        self.folder = index / "derived"

    def array(self, name: str) -> NDArray[Any]:
        return np.asarray(np.load(self.folder / f"{name}.npy", mmap_mode="r", allow_pickle=False))

    def table(self, name: str) -> dict[str, pa.Array]:
        table = pa.ipc.open_file(pa.memory_map(str(self.folder / f"{name}.arrow"))).read_all()
        return {
            field: column.chunk(0) if column.num_chunks else column.combine_chunks()
            for field, column in zip(table.column_names, table.columns, strict=True)
        }

    def write_arrays(self, **arrays: NDArray[Any]) -> None:
        self.folder.mkdir(exist_ok=True)
        for name, array in arrays.items():
            np.save(self.folder / f"{name}.npy", array, allow_pickle=False)

    def write_table(self, name: str, table: pa.Table) -> None:
        self.folder.mkdir(exist_ok=True)
        with pa.ipc.new_file(str(self.folder / f"{name}.arrow"), table.schema) as writer:
            writer.write_table(table.combine_chunks())


def take(column: pa.Array, rows: Ints | list[int]) -> list[Any]:
    if len(rows) <= _FEW:
        return [column[row].as_py() for row in map(int, rows)]
    values: list[Any] = column.take(pa.array(rows, pa.int64())).to_pylist()
    return values
