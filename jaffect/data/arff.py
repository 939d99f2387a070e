"""Weka's ARFF, as openSMILE writes it."""

import csv
import re
from collections.abc import Collection
from pathlib import Path

import numpy as np
import pandas as pd

from jaffect.data import tables
from jaffect.errors import InputError

_ATTRIBUTE = re.compile(r"""@attribute\s+(?:'([^']*)'|"([^"]*)"|(\S+))""", re.I)


def read(path: Path, named: Collection[str]) -> pd.DataFrame:
    """The rows, indexed by line number. Columns in `named` stay text."""
    names, numbers = [], []
    with tables.open_text(path) as file:
        lines = enumerate(map(str.strip, file), 1)
        for _, line in lines:
            if line.lower() == "@data":
                break
            if name := _ATTRIBUTE.match(line):
                names.append(name[1] or name[2] or name[3])
        text = np.array([tables.column_name(name) in named for name in names], bool)
        texts, rows, odd = [], [], dict[str, dict[int, str]]()
        for number, line in lines:
            if not line or line[0] == "%":
                continue
            quote = next((c for c in line if c in "'\""), "'")
            (row,) = csv.reader([line], quotechar=quote, skipinitialspace=True)
            cells = np.array(row, "O")
            if len(cells) != len(names) or line[0] == "{":
                raise InputError(
                    f"{path}, line {number}: {len(cells)} cells for {len(names)} attributes. It is "
                    "cut off, sparse, or was appended with another feature set"
                )
            rows.append(pd.to_numeric(cells[~text], errors="coerce").astype(np.float32))
            for place in np.flatnonzero(~text)[np.isnan(rows[-1])]:
                odd.setdefault(names[place], {})[number] = cells[place]
            texts.append(cells[text])
            numbers.append(number)
    if not numbers:
        raise InputError(f"{path} is not an ARFF file with rows below `@data`")
    columns = np.array(names, object)
    frame = pd.DataFrame(np.array(rows), numbers, columns[~text])
    for column, typed in odd.items():  # Back to text, so that messages can quote the cells.
        frame[column] = pd.Series(typed).reindex(numbers).fillna(frame[column].astype(str))
    return pd.concat([pd.DataFrame(np.array(texts), numbers, columns[text]), frame], axis=1)
