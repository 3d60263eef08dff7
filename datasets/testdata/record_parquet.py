"""Writes the Parquet files of this folder, and in types.jsonl.zst the rows that pyarrow reads from them.

It needs pyarrow and Pillow, and for the folder hub Hugging Face's datasets. Run it in this folder.
"""

import datetime
import decimal
import importlib
import json
import math
import random
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

ROWS = 150
draw = random.Random(1)


def value(kind: Any) -> Any:
    """Returns a random value of an Arrow type, with nulls and empty lists at every level."""
    types = pa.types
    if draw.random() < 0.15 or types.is_null(kind):
        return None
    if types.is_map(kind):
        return [(f"k{i}", value(kind.item_type)) for i in range(draw.randrange(3))]
    if types.is_list(kind) or types.is_large_list(kind):
        return [value(kind.value_type) for _ in range(draw.randrange(4))]
    if types.is_struct(kind):
        return {field.name: value(field.type) for field in kind}
    if types.is_boolean(kind):
        return draw.random() < 0.5
    if types.is_integer(kind):
        low = -(2 ** (kind.bit_width - 1)) if types.is_signed_integer(kind) else 0
        return draw.choice([low, low + 2**kind.bit_width - 1, draw.randrange(100)])
    if types.is_floating(kind):
        return draw.choice([math.nan, -math.inf, 2.0**-20, draw.randrange(-99, 99) / 8, draw.randrange(9) / 4])
    if types.is_decimal(kind):
        return decimal.Decimal(draw.randrange(-999, 999)) / 100
    if types.is_timestamp(kind):
        return datetime.datetime(draw.choice([1960, 2024]), 2, 29, 1, 2, 3, 4000, datetime.timezone.utc)
    if types.is_date(kind):
        return datetime.date(draw.choice([1960, 2024]), 2, 29)
    text = draw.choice(["", "a", "abc", "abç 😀", "abd"])
    return text.encode() if types.is_binary(kind) else text


def plain(x: Any) -> Any:
    """Returns a value as JSON can hold it."""
    if isinstance(x, tuple):
        return {"key": x[0], "value": plain(x[1])}
    if isinstance(x, list):
        return [plain(element) for element in x]
    if isinstance(x, dict):
        return {key: plain(field) for key, field in x.items()}
    if isinstance(x, datetime.datetime):
        return x.strftime("%Y-%m-%d %H:%M:%S.004")
    if isinstance(x, datetime.date):
        return x.strftime("%Y-%m-%d 00:00:00.000")
    return x.hex() if isinstance(x, bytes) else float(x) if isinstance(x, decimal.Decimal) else x


def write_types() -> None:
    kinds = {name: getattr(pa, name)() for name in ["bool_", "int8", "int32", "int64", "uint8", "uint32", "uint64", "float16", "float32", "float64", "string", "binary", "date32", "null"]}
    kinds |= {
        "decimal": pa.decimal128(5, 2),
        "time": pa.timestamp("ms", "UTC"),
        "tokens": pa.list_(pa.int32()),
        "matrix": pa.large_list(pa.list_(pa.float32())),
        "turns": pa.list_(pa.struct({"role": pa.string(), "spans": pa.list_(pa.int64())})),
        "nested": pa.struct({"inner": pa.struct({"flag": pa.bool_()}), "words": pa.list_(pa.string())}),
        "map": pa.map_(pa.string(), pa.int64()),
    }
    table = pa.table({name: pa.array([value(kind) for _ in range(ROWS)], kind) for name, kind in kinds.items()})
    encodings = dict.fromkeys(["int8", "int32", "int64", "uint32", "uint64", "tokens.list.element"], "DELTA_BINARY_PACKED")
    encodings |= dict.fromkeys(["float16", "float32", "float64"], "BYTE_STREAM_SPLIT")
    encodings |= {"string": "DELTA_BYTE_ARRAY", "binary": "DELTA_LENGTH_BYTE_ARRAY", "decimal": "DELTA_BYTE_ARRAY"}
    forms: dict[str, dict[str, Any]] = {
        "snappy": {"row_group_size": 100},
        "zstd": {"data_page_version": "2.0", "use_dictionary": False, "column_encoding": encodings},
        "gzip": {"use_dictionary": False, "write_page_checksum": True, "use_deprecated_int96_timestamps": True},
        "lz4": {"data_page_version": "2.0", "store_decimal_as_integer": True, "use_compliant_nested_type": False},
        "none": {"data_page_size": 64, "write_batch_size": 40, "dictionary_pagesize_limit": 16, "write_statistics": False},
    }
    for codec, options in forms.items():
        pq.write_table(table, f"types.{codec}.parquet", compression=codec, store_schema=False, **options)
    pq.write_table(table.select(["int8"]), "brotli.parquet", compression="brotli")
    with pa.CompressedOutputStream("types.jsonl.zst", "zstd") as out:
        for row in pq.read_table("types.snappy.parquet").to_pylist():
            out.write(json.dumps(plain(row)).encode() + b"\n")


def write_hub() -> None:
    hf: Any = importlib.import_module("datasets")
    features = hf.Features(
        {
            "n": hf.Value("int64"),
            "image": hf.Image(),
            "label": hf.ClassLabel(names=["zebra", "ant", "moth"]),
            "point": hf.List(hf.Value("float32"), length=2),
            "objects": {"kind": hf.List(hf.ClassLabel(names=["leg", "wing"]))},
        }
    )
    for name, numbers in {"train-00000-of-00002": range(13), "train-00001-of-00002": range(13, 20), "test-00000-of-00001": range(20, 23)}.items():
        rows = [
            {"n": n, "image": Image.new("RGB", (3, 2), (n, 0, 255)), "label": n % 3, "point": [n / 2, 0.1], "objects": {"kind": [1] * (n % 3)}}
            for n in numbers
        ]
        table = pa.Table.from_pylist([features.encode_example(row) for row in rows], features.arrow_schema)
        hf.Dataset(table, fingerprint=name).to_parquet(f"hub/data/{name}.parquet", batch_size=4)


write_types()
write_hub()
