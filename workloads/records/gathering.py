"""Join the blocks of records that a reader yields into one compact frame.

A record has some of the job table's columns, and may have these:

    deferred           1 if it asked to be held, or to begin at a later time
    nodes_power_w      the mean draw of the whole nodes that it ran on, which other jobs may have shared
    partitions_asked   all that it was submitted to, where `partition` is the one that it ran in
    partition_limit    1 if its time limit is that of its partition, which the record doesn't give
    skip               a reason to leave it out
    spreads            1 if it would have taken any number of nodes, where `nodes` is how many it got
    stands_for         how many jobs it stands for, such as the waiting tasks of an array

Its `depends_on` may be as Slurm, PBS or a person writes it. A table's own columns have "own:" before their
names. Their text is gathered as it stands, so that each column can be typed as a whole.
"""

from collections.abc import Iterable

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from batchcast.workloads import limits
from batchcast.workloads.errors import InputError
from batchcast.workloads.records.own_values import OWN
from batchcast.workloads.table.workload import COLUMNS, FLAG_COLUMNS, NAME_COLUMNS, null_column

TEXTS = [*NAME_COLUMNS, "partitions_asked", "skip"]
NUMBERS = [name for name in COLUMNS if name not in (*TEXTS, "job_id")]
# These are gathered only from a log that has them.
_RARE_NUMBERS = (
    *FLAG_COLUMNS,
    "array_throttle",
    "nice",
    "twin",
    "memory_needed_mib",
    "eligible_lag",
    "power_w",
    "metered_nodes",
    "nodes_power_w",
    "deferred",
    "partition_limit",
    "spreads",
    "stands_for",
)


def gather(blocks: Iterable[pd.DataFrame], name: str) -> pd.DataFrame:
    """Blocks of records as one compact frame. The index says where each came from."""
    # Numbers grow in place. Many small pieces would stay behind as holes in the heap once joined.
    numbers = {column: bytearray() for column in NUMBERS if column not in _RARE_NUMBERS}
    texts: dict[str, dict[int, pa.DictionaryArray]] = {column: {} for column in TEXTS}  # by first row
    own: dict[str, dict[int, pd.Series | pa.DictionaryArray]] = {}
    ids = []
    places = bytearray()
    count = 0
    for block in blocks:
        if count + len(block) > limits.MAX_JOBS:
            raise InputError(f"{name}: more than the limit of {limits.MAX_JOBS:,} jobs")
        if not len(block):
            continue
        places += block.index.to_numpy(np.int64).tobytes()
        ids.append(
            block["job_id"].astype("str") if "job_id" in block else pd.Series(None, block.index, "str")
        )
        for column in block.columns.intersection(_RARE_NUMBERS):
            if column not in numbers and block[column].count():
                numbers[column] = bytearray(np.full(count, np.nan).tobytes())
        for column, values in numbers.items():
            values += _finite(block, column).data
        for column in block.columns.intersection(TEXTS):
            if block[column].count():
                texts[column][count] = _texts(block[column])
        for column in block.columns:
            if column.startswith(OWN):
                pieces = own.setdefault(column, {})
                if block[column].count():
                    pieces[count] = (
                        _texts(block[column]) if block[column].dtype.kind == "O" else block[column]
                    )
        count += len(block)
    if not count:
        raise InputError(f"{name}: the log holds no jobs")
    columns = {"job_id": pd.concat(ids, ignore_index=True).array}
    columns |= {column: _categorical(texts.pop(column), count) for column in TEXTS}
    columns |= {column: np.frombuffer(values) for column, values in numbers.items()}
    columns |= {column: _joined(own.pop(column), count) for column in list(own)}
    return pd.DataFrame(columns, index=np.frombuffer(places, np.int64), copy=False)


def _joined(
    pieces: dict[int, pd.Series | pa.DictionaryArray], count: int
) -> pd.api.extensions.ExtensionArray:
    """One own column from the pieces that start at these rows. If their types disagree, it is text."""
    if not pieces:
        return pd.Series(np.nan, range(count)).array
    typed = {first: piece for first, piece in pieces.items() if isinstance(piece, pd.Series)}
    if len(typed) == len(pieces) and len({piece.dtype for piece in typed.values()}) == 1:
        placed = [piece.set_axis(range(first, first + len(piece))) for first, piece in typed.items()]
        return pd.concat(placed).reindex(range(count)).array
    spelled = {first: _texts(piece.astype("str").str.removesuffix(".0")) for first, piece in typed.items()}
    return _categorical(pieces | spelled, count)


def _finite(block: pd.DataFrame, column: str) -> np.ndarray:
    if column not in block:
        return np.full(len(block), np.nan)
    values = block[column].astype(float).to_numpy()
    return np.where(np.isfinite(values), values, np.nan)


def _texts(column: pd.Series) -> pa.DictionaryArray:
    """A column as codes into its distinct texts, with null for the empty one."""
    if isinstance(column.dtype, pd.CategoricalDtype) and len(column.cat.categories) <= len(column):
        codes, names = column.cat.codes.to_numpy(), column.cat.categories
    else:
        codes, names = column.factorize()
    if isinstance(names, pd.CategoricalIndex):
        names = pd.Index(np.asarray(names))
    names = pa.array(pd.Series(names.astype("str")), pa.large_string())
    missing = np.append(np.asarray(pc.equal(names, "")), True)[codes]
    return pa.DictionaryArray.from_arrays(pa.array(codes, pa.int32(), mask=missing), names)


def _categorical(pieces: dict[int, pa.DictionaryArray], count: int) -> pd.Categorical:
    """One column from the pieces that start at these rows. The rows between them are null."""
    if not pieces:
        return null_column("category", count)
    unified = pa.chunked_array(list(pieces.values())).unify_dictionaries()
    codes = np.full(count, -1, np.int32)
    for first, piece in zip(pieces, unified.chunks, strict=True):
        codes[first : first + len(piece)] = piece.indices.fill_null(-1)
    return pd.Categorical.from_codes(codes, pd.Index(unified.chunk(0).dictionary, dtype="str"))
