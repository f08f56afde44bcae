"""Writes the Parquet fixtures, with pyarrow and pandas. data/parquet_test.go has the same table as CSV."""

import json
from datetime import date, datetime, time
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

HERE = Path(__file__).parent / "parquet"
MOMENTS = [datetime(2024, 1, 31, 17, 30), datetime(1969, 7, 20, 20, 17, 40, 500000), None, datetime(2024, 6, 1)]
TABLE = pa.table(
    {
        "small": pa.array([-3, 0, None, 100], pa.int8()),
        "large": pa.array([4_000_000_000, 1, 2, 3], pa.uint32()),
        "double": [1.234, float("nan"), 1e20, -1e-7],
        "single": pa.array([0.1, 2, None, 1.125], pa.float32()),
        "half": np.array([0.5, -3, np.nan, 1024], np.float16),
        "money": pa.array([Decimal("-1.25"), Decimal("1000.00"), None, Decimal("0.01")], pa.decimal128(9, 2)),
        "flag": [True, False, None, True],
        "town": pa.array(["Köln", " Bern", None, "a,b"]).dictionary_encode(),
        "zip": ["02134", "10001", "00501", "10001"],
        "day": [date(2024, 2, 29), date(1950, 1, 1), date(2020, 5, 5), None],
        "moment": pa.array(MOMENTS, pa.timestamp("ms")),
        "clock": [time(9, 15), time(23, 59, 59), time(0), time(12)],
        "tags": [["a", "b"], [], None, ["c"]],
        "label": ["yes", "no", "no", "yes"],
        "__index_level_0__": [7, 3, 9, 1],
    }
)

if __name__ == "__main__":
    pq.write_table(TABLE, HERE / "snappy.parquet", store_schema=False)
    other = {"store_schema": False, "write_statistics": False}
    pq.write_table(TABLE, HERE / "zstd.parquet", compression="zstd", data_page_version="2.0", row_group_size=3, **other)
    pq.write_table(
        TABLE, HERE / "spark.parquet", compression="gzip", flavor="spark", store_decimal_as_integer=True, **other
    )
    pq.write_table(TABLE, HERE / "lz4.parquet", compression="lz4", data_page_version="2.0", **other)
    mornings = pd.date_range("2024-03-28 07:00", periods=6, freq="25h", tz="Europe/Berlin")
    frame = pd.DataFrame({"berlin": mornings, "fixed": mornings.tz_convert("+09:00"), "label": list("ababab")})
    frame.to_parquet(HERE / "zones.parquet")
    frame.to_csv(HERE / "zones.csv", index=False)
    arrow = pa.table({"berlin": pa.array(mornings), "fixed": pa.array(frame["fixed"]), "label": list("ababab")})
    pq.write_table(arrow, HERE / "arrow-zones.parquet")

    # As Hugging Face's datasets notes its features.
    moods = {"names": ["sad", "glad"], "_type": "ClassLabel"}
    features = {"label": moods, "moods": {"feature": moods, "_type": "List"}}
    nested = pa.table(
        {
            "size": [{"rooms": 2, "area": 40.5}, None, {"rooms": 3, "area": None}],
            "grid": [[[1, 2], [], None], [], None],
            "turns": [[{"role": "user", "text": '<"é">'}, {"role": None, "text": ""}], None, []],
            "moods": [[1, 0], [], [1]],
            "label": [1, 0, 1],
        },
        metadata={"huggingface": json.dumps({"info": {"features": features}})},
    )
    pq.write_table(nested, HERE / "nested.parquet")
    homes = pa.table({"area": [1, 2, 3], "town": ["Bern", "St. Gallen/Ost", None], "label": list("aba")})
    pq.write_to_dataset(
        homes, HERE / "by-town", ["town"], basename_template="{i}.parquet", existing_data_behavior="delete_matching"
    )
