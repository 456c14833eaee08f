"""Writing descriptors with their paths, in memory that does not grow with their number."""

import zipfile
from collections.abc import Iterable, Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import BinaryIO

import numpy as np

from covdesc._errors import InputError, MediaError
from covdesc._runtime.files import OutputKind, PathLike, has_arrays, has_mark, replacing
from covdesc._runtime.pool import spans
from covdesc._runtime.progress import log
from covdesc._runtime.spill import SpooledRows
from covdesc._types import Floats
from covdesc.data.discovery import normalise_name
from covdesc.data.items import Item
from covdesc.extraction.describing import Describer

_BATCH_BYTES = 1 << 25
_PARQUET_MARK = b"covdesc vectors"

VECTORS = OutputKind(
    "file of vectors",
    (".npz", ".parquet"),
    lambda path: has_arrays(path, "paths", "vectors") or has_mark(path, _PARQUET_MARK),
)


def _batches(vectors: SpooledRows) -> Iterator[tuple[slice, Floats]]:
    for part in spans(vectors.count, max(1, _BATCH_BYTES // (4 * max(1, vectors.length)))):
        yield part, vectors.take(np.arange(part.start, part.stop))


def _write_npz(file: BinaryIO, paths: list[str], vectors: SpooledRows) -> None:
    header = {
        "descr": vectors.dtype.str,
        "fortran_order": False,
        "shape": (vectors.count, vectors.length),
    }
    with zipfile.ZipFile(file, "w") as archive:
        with archive.open("paths.npy", "w", force_zip64=True) as member:
            np.save(member, np.array(paths, str))
        with archive.open("vectors.npy", "w", force_zip64=True) as member:
            np.lib.format.write_array_header_2_0(member, header)
            for _, batch in _batches(vectors):
                member.write(batch.data.cast("B"))


def _write_parquet(file: BinaryIO, paths: list[str], vectors: SpooledRows) -> None:
    import pyarrow as arrow
    from pyarrow.parquet import ParquetWriter

    schema = arrow.schema(
        {"path": arrow.string(), "vector": arrow.list_(arrow.float32(), vectors.length)},
        metadata={b"written by": _PARQUET_MARK},
    )
    with ParquetWriter(file, schema, use_dictionary=False) as writer:
        for part, batch in _batches(vectors):
            rows = arrow.FixedSizeListArray.from_arrays(batch.ravel(), vectors.length)
            writer.write_table(
                arrow.table([[normalise_name(path) for path in paths[part]], rows], schema=schema)
            )


def write_embeddings(
    describer: Describer, items: Iterable[Item], path: PathLike, force: bool
) -> int:
    """Write an .npz or .parquet file. Returns how many unreadable items were left out."""
    write = _write_parquet if Path(path).suffix.lower() == ".parquet" else _write_npz
    if write is _write_parquet and not find_spec("pyarrow"):
        raise InputError("Parquet needs the extra 'parquet': pip install 'covdesc[parquet]'")
    describer.recipe.check_weights()
    paths, vectors, faults = [], SpooledRows(), 0
    with replacing(path, VECTORS, force) as file:
        for item, found in describer.each(items):
            if isinstance(found, MediaError):
                faults += 1
                log.error("%s", found)
            else:
                paths.append(item.name)
                vectors.append(found.values.astype(np.float32))
        if not paths:
            raise InputError("nothing could be read, so nothing was written")
        write(file, paths, vectors)
    return faults
