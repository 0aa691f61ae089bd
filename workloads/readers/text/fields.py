"""Cut lines into fields, a whole block at a time."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc


def arrow(texts: pd.Series) -> pa.Array:
    """A column of text as one Arrow array, without copying where it already is one."""
    array = pa.array(texts, pa.large_string())
    return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array


class Fields:
    """The fields of each line, between separators or, by default, between runs of white space."""

    def __init__(self, lines: pd.Series, separator: str | None = None, most: int | None = None) -> None:
        text = arrow(lines)
        if separator is None:
            lists = pc.ascii_split_whitespace(pc.ascii_trim_whitespace(text))
        else:
            lists = pc.split_pattern(text, separator, max_splits=most)
        offsets = lists.offsets.to_numpy()
        self.places = lines.index
        self.values = lists.values
        self.first = offsets[:-1]
        self.counts = np.diff(offsets)

    def __getitem__(self, position: int | np.ndarray) -> pd.Series:
        """A field of every line, or null where a line is too short. Lines may differ in the position."""
        missing = (position >= self.counts) | (position < 0)
        indices = pa.array(self.first + position, mask=missing if missing.any() else None)
        return pd.Series(self.values.take(indices), self.places, "str")

    def joined(self, position: np.ndarray, count: np.ndarray, separator: str) -> pd.Series:
        """So many fields of each line from a position on, as one text."""
        count = np.clip(np.minimum(count, self.counts - position), 0, None)
        offsets = np.concatenate([[0], count.cumsum()])
        indices = np.repeat(self.first + position - offsets[:-1], count) + np.arange(offsets[-1])
        lists = pa.LargeListArray.from_arrays(offsets, self.values.take(indices))
        return pd.Series(pc.binary_join(lists, pa.scalar(separator, pa.large_string())), self.places, "str")


class Pairs:
    """The values in lines of key=value fields."""

    def __init__(self, fields: Fields) -> None:
        self.places = fields.places
        self.pairs = Fields(pd.Series(fields.values, dtype="str"), "=", most=1)
        codes, keys = self.pairs[0].where(self.pairs.counts == 2).factorize()
        self.codes = codes.astype(np.min_scalar_type(-len(keys) - 1))
        self.keys = {key: code for code, key in enumerate(keys)}
        self.line = np.repeat(np.arange(len(fields.counts)), fields.counts)

    def __getitem__(self, key: str) -> pd.Series:
        indices = np.full(len(self.places), -1)
        found = np.flatnonzero(self.codes == self.keys[key]) if key in self.keys else indices[:0]
        indices[self.line[found]] = self.pairs.first[found] + 1
        return pd.Series(self.pairs.values.take(pa.array(indices, mask=indices < 0)), self.places, "str")


def _groups(texts: pd.Series, pattern: str) -> list[pd.Series]:
    """What each named group of a regular expression matches. Null where the whole doesn't match."""
    matches = pc.extract_regex(arrow(texts), pattern)
    return [pd.Series(group, texts.index, "str") for group in matches.flatten()]


def extract(texts: pd.Series, pattern: str) -> pd.Series:
    """What a regular expression's one named group matches."""
    return _groups(texts, pattern)[0]
