"""Parquet tables: other people's, and our own, which carry the rest of the workload in their metadata."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import ValidationError
from pydantic_core import from_json

from batchcast.workloads import limits
from batchcast.workloads.errors import InputError
from batchcast.workloads.readers.options import ReadOptions
from batchcast.workloads.readers.text.files import LogFile
from batchcast.workloads.records.facts import Facts
from batchcast.workloads.records.own_values import OWN, from_arrow, is_plain, typed
from batchcast.workloads.table.dependencies import as_list_of_ids
from batchcast.workloads.table.own_columns import choose_own, describe_left_out
from batchcast.workloads.table.stored import FORMAT, FORMAT_1_COLUMNS, METADATA_KEY, Stored
from batchcast.workloads.table.workload import COLUMNS

if TYPE_CHECKING:
    from pyarrow.parquet import ParquetFile

_RESTORED = ("name", "dropped", "assumptions")
_BATCH = 250_000


def recognises(head: str) -> bool:
    """Whether a file's opening text has the mark of Parquet."""
    return head.startswith("PAR1")


def read(files: list[LogFile], options: ReadOptions, facts: Facts) -> Iterator[pd.DataFrame]:
    """A record for each row."""
    for file in files:
        file.unit = "row"
        try:
            yield from _read(file, options, facts)
        except InputError:
            raise
        except (pa.ArrowException, OSError, ValueError, TypeError) as error:
            cause = str(error).partition("\n")[0]
            raise InputError(f"{file}: the Parquet file is truncated or damaged ({cause})") from None


def _read(file: LogFile, options: ReadOptions, facts: Facts) -> Iterator[pd.DataFrame]:
    import pyarrow.parquet as pq

    with pq.ParquetFile(file.path) as table:
        if table.metadata.num_rows > limits.MAX_JOBS:
            raise InputError(f"{file}: more than the limit of {limits.MAX_JOBS:,} jobs")
        if stored := _stored(file, table.schema_arrow):
            yield from _placed(_own_blocks(table, stored, file, options, facts), file)
        else:
            yield from _other_blocks(table, file, options, facts)


def _own_blocks(
    table: "ParquetFile", stored: Stored, file: LogFile, options: ReadOptions, facts: Facts
) -> Iterator[pd.DataFrame]:
    facts.epoch = stored.origin
    facts.timezone = stored.timezone
    facts.period = stored.period
    facts.machine = stored.machine
    facts.coverage = "unknown"
    facts.synthetic |= stored.synthetic
    facts.stored.append({key: getattr(stored, key) for key in _RESTORED})
    titles = table.schema_arrow.names
    ours = [name for name in COLUMNS if name in titles]
    others = {at: title for at, title in enumerate(titles) if title not in COLUMNS}
    plain = {at: title for at, title in others.items() if is_plain(table.schema_arrow.types[at])}
    own = choose_own(str(file), plain, options.other_columns)
    for sentence in describe_left_out(others, own):
        facts.assume(sentence)
    if not facts.has_several_files:
        facts.time_columns.update(stored.time_columns)
    for batch in table.iter_batches(_BATCH):
        columns = {name: _column(batch[name]) for name in ours if batch[name].null_count < len(batch)}
        for position, name in own.items():
            values = typed(from_arrow(batch[position]))
            if facts.has_several_files and stored.origin is not None and name in stored.time_columns:
                # As dates, they are on one clock with those of the other files.
                values = pd.to_datetime(((stored.origin + values) * 1e6).round(), unit="us", utc=True)
            columns[OWN + name] = values
        yield pd.DataFrame(columns, range(len(batch)), copy=False)


def _other_blocks(
    table: "ParquetFile", file: LogFile, options: ReadOptions, facts: Facts
) -> Iterator[pd.DataFrame]:
    from batchcast.workloads.readers.tables._cells import Cells

    titles = table.schema_arrow.names
    lists = [at for at, kind in enumerate(table.schema_arrow.types) if not is_plain(kind)]
    cells = Cells(str(file), titles, options, facts, lists=lists)
    batches = table.iter_batches(_BATCH, columns=[titles[at] for at in cells.positions])
    convert = dict.fromkeys(cells.positions, _column) | dict.fromkeys(cells.own, _own_cells)
    if "depends_on" in cells.columns:
        convert[cells.columns["depends_on"].position] = _lists_of_ids
    if "hosts" in cells.columns:
        convert[cells.columns["hosts"].position] = _lists_of_hosts
    blocks = (pd.DataFrame({at: convert[at](batch[titles[at]]) for at in convert}) for batch in batches)
    return (cells.records(block) for block in _placed(blocks, file) if len(block))


def _placed(blocks: Iterator[pd.DataFrame], file: LogFile) -> Iterator[pd.DataFrame]:
    place = file.first_place
    for block in blocks:
        yield block.set_axis(pd.RangeIndex(place, place + len(block)))
        place += len(block)


def _column(array: pa.Array) -> pd.Series:
    """Lists, such as of a job's cores, say nothing that we use."""
    if pa.types.is_nested(array.type):
        return pd.Series([None] * len(array), dtype="str")
    return array.to_pandas()


def _own_cells(array: pa.Array) -> pd.Series:
    """Another column. Decimals go as text, since a long one may be an identifier."""
    values = from_arrow(array.cast(pa.string()) if pa.types.is_decimal(array.type) else array)
    return values if values.dtype.kind == "M" or values.dtype == "str" else typed(values)


def _lists_of_hosts(array: pa.Array) -> pd.Series:
    if pa.types.is_list(array.type) or pa.types.is_large_list(array.type):
        array = pc.binary_join(array.cast(pa.list_(pa.string())), ",")
    return _column(array)


def _lists_of_ids(array: pa.Array) -> pd.Series:
    values = array.to_pandas()
    return values.map(as_list_of_ids) if pa.types.is_nested(array.type) else values


def _stored(file: LogFile, schema: pa.Schema) -> Stored | None:
    text = (schema.metadata or {}).get(METADATA_KEY)
    if text is None or not set(FORMAT_1_COLUMNS) <= set(schema.names):
        return None
    fields = from_json(text)
    if isinstance(fields, dict) and fields.get("format") not in (1, FORMAT):
        raise InputError(
            f"{file}: a job table of format {fields.get('format')!r}; upgrade batchcast to read it"
        )
    try:
        return Stored.model_validate(fields)
    except ValidationError as error:
        raise InputError(
            f"{file}: the job table's metadata is damaged ({error.errors()[0]['msg']})"
        ) from None
