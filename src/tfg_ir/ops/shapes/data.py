"""Datasets, files, summaries and parsing."""

from __future__ import annotations

import re

from tfg_ir.ir.types import DType
from tfg_ir.ops.registry import standard_op_names
from tfg_ir.ops.shapes.facts import Fact
from tfg_ir.ops.shapes.rules import Outputs, fixed, like_input, shape
from tfg_ir.ops.shapes.sizes import UNKNOWN, Declared, Dims, Shape, declared

fixed(
    (),
    *filter(re.compile(r"(?!Save|.*Register).*Dataset(V\d)?$").match, standard_op_names()),
    "Iterator IteratorV2 OneShotIterator AnonymousIterator AnonymousIteratorV2 AnonymousIteratorV3",
    "IteratorFromStringHandle IteratorFromStringHandleV2 IteratorToStringHandle DatasetCardinality",
    "IteratorGetNextAsOptional OptionalFromValue OptionalNone OptionalHasValue",
    "DummyMemoryCache DummySeedGenerator AnonymousSeedGenerator",
    "ReadFile ShardedFilename ShardedFilespec Timestamp ReaderRead ReaderReadV2",
    "TFRecordReaderV2 TextLineReaderV2 WholeFileReaderV2 FixedLengthRecordReaderV2",
    "AudioSummary AudioSummaryV2 HistogramSummary ImageSummary MergeSummary ScalarSummary",
    "TensorSummary TensorSummaryV2 SummaryWriter SerializeTensor",
)
fixed((UNKNOWN,), "MatchingFiles ReaderReadUpTo ReaderReadUpToV2")
like_input(0, "DecodeCompressed DecodeJSONExample DecodeCSV")


@shape("IteratorGetNext IteratorGetNextSync OptionalGetValue DatasetToSingleElement")
def next_element(source: Fact, *, output_shapes: list[Declared]) -> Outputs:
    """The kernels check each element against the attribute."""
    return [declared(dims) for dims in output_shapes]


@shape("DecodeRaw")
def decode_raw(x: Fact) -> Shape:
    return (*x.dims, UNKNOWN)


@shape("DecodePaddedRaw")
def decode_padded_raw(x: Fact, length: Fact, *, out_type: DType) -> Shape:
    return (*x.dims, length.item // out_type.itemsize)


@shape("EncodeProto")
def encode_proto(sizes: Fact, values: list[Fact]) -> Shape:
    return sizes.dims[:-1]


def _features(batch: Dims | None, sparse_count: int, dense_shapes: list[Declared]) -> Outputs:
    rank = UNKNOWN if batch is None else len(batch) + 1
    dense = map(declared, dense_shapes)
    return [
        *[(UNKNOWN, rank)] * sparse_count,
        *[(UNKNOWN,)] * sparse_count,
        *[(rank,)] * sparse_count,
        *(None if batch is None or dims is None else batch + dims for dims in dense),
    ]


@shape("ParseExample")
def parse_example(
    serialized: Fact, *_: object, sparse_types: list[DType], dense_shapes: list[Declared]
) -> Outputs:
    return _features(serialized.ranked(1), len(sparse_types), dense_shapes)


@shape("ParseSingleExample")
def parse_single_example(
    *_: object, sparse_types: list[DType], dense_shapes: list[Declared]
) -> Outputs:
    return _features((), len(sparse_types), dense_shapes)


@shape("ParseExampleV2")
def parse_example_v2(
    serialized: Fact,
    *_: object,
    sparse_types: list[DType],
    dense_shapes: list[Declared],
    ragged_value_types: list[DType],
) -> Outputs:
    splits = serialized.size + 1 if serialized.rank == 1 else UNKNOWN
    return [
        *_features(serialized.shape, len(sparse_types), dense_shapes),
        *[(UNKNOWN,)] * len(ragged_value_types),
        *[(splits,)] * len(ragged_value_types),
    ]
