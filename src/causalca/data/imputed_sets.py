"""Data that were imputed elsewhere: the same people in each set, and no set taken for more people.

Imputed data sets are copies of each other wherever a value was observed. So rows are taken for the
same person when they agree far more often than the rows of different people do.
"""

import re
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from causalca.arrays import Floats, Ints, distinct
from causalca.data.columns import code_column
from causalca.data.sample import Roles, Sample, code_columns
from causalca.errors import DataError

# .imp (mice), _mi_m and _mj (Stata), Imputation_ (SPSS), _Imputation_ (SAS), imp (Amelia), ...
_SET_NUMBER = re.compile(r".*imp.*|_?mi_m|_mj|_mult_|m|mi", re.IGNORECASE)
_STATA_SET_NUMBER = "_mi_m"
_MOST_SETS = 1000
_FEWEST_PEOPLE = 30  # with fewer, rows can agree by chance
_COPIES = 0.5  # a kappa that different people do not reach
_EXACT_COPIES = 0.9  # a kappa that the same people, asked again, do not reach


def split_sets(stacked: pd.DataFrame, name: str) -> list[pd.DataFrame]:
    """The data sets that the column `name` numbers."""
    (column,) = code_columns(stacked, [name], None).values()
    if (column.codes < 0).any():
        raise DataError(f"The imputation column '{name}' has blanks. Fill them in.")
    frames = [stacked[column.codes == code] for code in range(len(column.values))]
    if column.levels[0] != 0:
        return frames
    if name == _STATA_SET_NUMBER and len(frames[0]) > len(frames[-1]):
        raise DataError(
            "The data are in Stata's mlong style, whose imputed sets hold only the incomplete "
            f"people. Run `mi convert flong`, and remove the rows with '{name}' = 0."
        )
    if name == _STATA_SET_NUMBER or frames[0].isna().sum().sum() > frames[-1].isna().sum().sum():
        raise DataError(
            f"Rows with '{name}' = 0 look like the data before imputation. Remove them."
        )
    return frames


def in_one_order(frames: Sequence[pd.DataFrame], names: Sequence[str]) -> list[pd.DataFrame]:
    """The data sets with their people in the order of the first, judged by the columns `names`."""
    first, *others = frames
    ordered, keys = [first], _identifiers(first)
    for number, other in enumerate(others, 2):
        ours, theirs = _joint_codes(first, other, names)
        orders = [rows for rows in _matchings(first, other, keys) if (rows >= 0).all()]
        rows = orders[np.argmax([(ours == theirs[:, rows]).sum() for rows in orders])]
        if not _same_order(ours, theirs[:, rows]):
            raise DataError(
                f"Imputed data sets 1 and {number} do not have the same people in the same order, "
                "and no column identifies them. Sort the sets alike, or add an identifier."
            )
        ordered.append(other if rows is orders[0] else other.iloc[rows])
    return ordered


def check_not_stacked(
    frame: pd.DataFrame, sample: Sample, items: Sequence[str], roles: Roles
) -> None:
    """Stop at imputed data sets that stand in one frame, where each row would count as a person."""
    for name in frame.columns.drop_duplicates(keep=False):
        unused = name not in sample.columns and name not in roles.names()
        if unused and _SET_NUMBER.fullmatch(name) and _numbers_copies(frame, name, items):
            before = f", without the rows with '{name}' = 0" if _has_zero(frame[name]) else ""
            raise DataError(
                f"The column '{name}' numbers stacked imputed data sets, so each person would be "
                f"counted several times. Pass imputation='{name}' (on the command line, "
                f"--imputation {name}){before}."
            )
    # Tables of counts and clustered records repeat their answers for other reasons.
    if roles.frequencies is None and roles.cluster is None and (sets := _count_sets(sample, items)):
        raise DataError(
            f"The rows look like {sets} stacked imputed data sets: the same answers come {sets} "
            "times, and a few values of other columns differ. Name the column that numbers the "
            "sets as `imputation`, or pass a list of them. If they are repeated records of the "
            "same people, name the column that identifies each person as `cluster`."
        )


def _has_zero(numbers: pd.Series) -> bool:
    return 0 in code_column(str(numbers.name), numbers).levels


def _numbers_copies(frame: pd.DataFrame, name: str, items: Sequence[str]) -> bool:
    """Whether the last two groups that the column makes hold the same people."""
    try:
        column = code_column(name, frame[name])
    except DataError:  # dates, say, which number nothing
        return False
    count = len(column.values)
    if not 2 <= count <= _MOST_SETS or (column.codes < 0).any():
        return False
    first, other = frame[column.codes == count - 1], frame[column.codes == count - 2]
    if min(len(first), len(other)) < _FEWEST_PEOPLE:
        return False
    ours, theirs = _joint_codes(first, other, items)
    if np.mean(_same_tables(ours, theirs)) > 0.5 and len(items) > 2:
        return True
    for rows in _matchings(first, other, _identifiers(first)):
        found = rows >= 0
        if (
            found.mean() > 0.5
            and np.median(_kappa(ours[:, found], theirs[:, rows[found]])) > _COPIES
        ):
            return True
    return False


def _count_sets(sample: Sample, items: Sequence[str]) -> int:
    """How many imputed sets the rows repeat, set after set or person after person; or 0."""
    n = len(sample)
    answers = [sample.columns[name].codes for name in items]
    for sets in range(min(n // _FEWEST_PEOPLE, 100), 1, -1):
        if n % sets:
            continue
        for rows in np.arange(n).reshape(sets, -1), np.arange(n).reshape(-1, sets).T:
            pair = np.array([codes[rows[[0, -1], :1000]] for codes in answers])
            if np.median(_kappa(pair[:, 0], pair[:, 1])) < _EXACT_COPIES:
                continue
            copies = np.array([column.codes[rows] for column in sample.columns.values()])
            blanks_agree = ((copies < 0) == (copies[:, :1] < 0)).all()
            varying = (copies != copies[:, :1]).any(axis=1).mean(axis=1)
            # Where nothing varies the rows are just repeated, and nothing is imputed for everyone.
            if blanks_agree and 0 < varying.max() < 0.8:
                return sets
    return 0


def _identifiers(frame: pd.DataFrame) -> list[str]:
    """The columns in which no value comes twice."""
    names = frame.columns.drop_duplicates(keep=False)
    return [name for name in names if _as_key(frame[name]).is_unique]


def _as_key(column: pd.Series) -> pd.Index:
    return pd.Index(column.astype(str) if column.dtype == object else column)


def _matchings(first: pd.DataFrame, other: pd.DataFrame, keys: Sequence[str]) -> Iterator[Ints]:
    """For each row of `first`, its row in `other` or -1: by position, by index and by each key."""
    if len(first) == len(other):
        yield np.arange(len(first))
    pairs = [(first.index, other.index)]
    shared = other.columns.drop_duplicates(keep=False).intersection(keys)
    pairs += [(_as_key(first[name]), _as_key(other[name])) for name in shared]
    for ours, theirs in pairs:
        if not ours.equals(theirs) and ours.is_unique and theirs.is_unique:
            yield theirs.get_indexer(ours)


def _joint_codes(
    first: pd.DataFrame, other: pd.DataFrame, names: Sequence[str]
) -> tuple[Ints, Ints]:
    """The columns of two frames, with one code for each value: (columns, rows) for each frame."""
    coded = [code_columns(frame, names, None) for frame in (first, other)]
    codes = []
    for name in coded[0]:
        cells = [np.append(each[name].values, np.nan)[each[name].codes] for each in coded]
        codes.append(pd.factorize(np.concatenate(cells))[0])
    joint = np.array(codes)
    return joint[:, : len(first)], joint[:, len(first) :]


def _kappa(ours: Ints, theirs: Ints) -> Floats:
    """Cohen's kappa for each column, with chance agreement taken from neighbouring rows.

    In sorted data neighbours agree too, and the usual kappa would take them for copies.
    """
    agreement = (ours == theirs).mean(axis=1)
    neighbours = [(ours == np.roll(theirs, shift, axis=1)).mean(axis=1) for shift in (-1, 1)]
    chance = np.maximum(*neighbours)
    return (agreement - chance) / np.maximum(1 - chance, 1e-9)


def _same_tables(ours: Ints, theirs: Ints) -> list[bool]:
    """For each column, whether both sets have the same values, in whatever order."""
    return [np.array_equal(np.sort(a), np.sort(b)) for a, b in zip(ours, theirs, strict=True)]


def _same_order(ours: Ints, theirs: Ints) -> bool:
    n = ours.shape[1]
    if n < _FEWEST_PEOPLE:
        return True
    # Complete columns have the same rows in each set, so only another order makes them differ.
    complete = np.array(_same_tables(ours, theirs))
    _, pattern = distinct(list(np.hstack([ours, theirs])[complete]), 2 * n)
    ours_pattern, theirs_pattern = pattern[None, :n], pattern[None, n:]
    moved = (ours != theirs)[complete].any(axis=1).sum()
    # One imputed column can have the same table in two sets by chance.
    if moved > 1 and _same_tables(ours_pattern, theirs_pattern)[0]:
        return False
    identical = (ours == theirs).all(axis=1)
    return bool(identical.any() or _kappa(ours, theirs).max() > _COPIES)
