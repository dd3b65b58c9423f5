"""Results as pandas DataFrames."""

from collections.abc import Mapping, Sequence
from typing import Any

from ..errors import InputError


def create_data_frame(records: Sequence[Mapping[str, Any]], tags: Sequence[Mapping[str, str]]) -> Any:
    """Return a DataFrame of `records` joined with their `tags`. A tag named like a column gets the prefix `tag_`."""
    try:
        import pandas
    except ImportError as error:
        raise InputError("DataFrames need pandas: pip install pandas") from error
    frame, tag_frame = pandas.DataFrame(records), pandas.DataFrame(tags)
    return frame.join(tag_frame.rename(columns=lambda tag: f"tag_{tag}" if tag in frame else tag))
