"""The ops by which running a model reaches outside the process."""

from __future__ import annotations

from enum import StrEnum

from tfg_ir.ir.attributes import DictAttr, StringAttr, attributes_in


class Danger(StrEnum):
    READS_FILES = "reads files"
    WRITES_FILES = "writes files"
    NETWORK = "uses the network"
    PYTHON = "calls Python"
    HIDDEN_CODE = "runs embedded code"
    """A program that is not part of the graph, and so may do any of the others."""


_READERS = """FixedLengthRecordReader FixedLengthRecordReaderV2 LMDBReader TFRecordReader
    TFRecordReaderV2 TextLineReader TextLineReaderV2 WholeFileReader WholeFileReaderV2 ReaderRead
    ReaderReadV2 ReaderReadUpTo ReaderReadUpToV2"""
_CACHES = "CacheDataset CacheDatasetV2 SnapshotDataset SnapshotDatasetV2"
_DATABASES = "SqlDataset ExperimentalSqlDataset"

_OPS = {
    Danger.READS_FILES: f"""{_READERS} {_CACHES} {_DATABASES} ReadFile MatchingFiles ImmutableConst
        Restore RestoreSlice RestoreV2 DTensorRestoreV2 MergeV2Checkpoints LoadAndRemapMatrix
        GenerateVocabRemapping InitializeTableFromTextFile InitializeTableFromTextFileV2
        RecordInput Skipgram CSVDataset CSVDatasetV2 ExperimentalCSVDataset
        FixedLengthRecordDataset FixedLengthRecordDatasetV2 LMDBDataset ExperimentalLMDBDataset
        MatchingFilesDataset ExperimentalMatchingFilesDataset TFRecordDataset TFRecordDatasetV2
        TextLineDataset LoadDataset ListSnapshotChunksDataset SnapshotChunkDataset
        SnapshotDatasetReader SnapshotNestedDatasetReader""",
    Danger.WRITES_FILES: f"""{_CACHES} {_DATABASES} WriteFile Save SaveSlices SaveV2
        MergeV2Checkpoints SaveDataset SaveDatasetV2 DatasetToTFRecord
        ExperimentalDatasetToTFRecord DistributedSave DumpTensor CalibrationStatisticsSaver
        CreateSummaryDbWriter CreateSummaryFileWriter FlushSummaryWriter CloseSummaryWriter
        ImportEvent StatsAggregatorSetSummaryWriter WriteAudioSummary WriteGraphSummary
        WriteHistogramSummary WriteImageSummary WriteRawProtoSummary WriteScalarSummary
        WriteSummary FileSystemSetConfiguration""",
    Danger.NETWORK: """RpcCall RpcCheckStatus RpcClient RpcGetValue RpcServer RpcServerRegister
        RpcServerStart RemoteCall DataServiceDataset DataServiceDatasetV2
        DataServiceDatasetV3 DataServiceDatasetV4 RegisterDataset RegisterDatasetV2
        DistributedSave WorkerHeartbeat Send Recv _Send _Recv _HostSend _HostRecv
        CollectiveAllToAllV2 CollectiveAllToAllV3 CollectiveBcastRecv CollectiveBcastRecvV2
        CollectiveBcastSend CollectiveBcastSendV2 CollectiveGather CollectiveGatherV2
        CollectiveInitializeCommunicator CollectiveReduce CollectiveReduceScatterV2
        CollectiveReduceV2 CollectiveReduceV3 NcclAllReduce NcclBroadcast NcclReduce
        _NcclBroadcastRecv _NcclBroadcastSend _NcclReduceRecv _NcclReduceSend DTensorAllGather
        DTensorAllReduce DTensorAllScatter DTensorAllToAll DTensorReduceScatter
        ConnectTPUEmbeddingHosts""",
    Danger.PYTHON: "PyFunc PyFuncStateless EagerPyFunc",
    Danger.HIDDEN_CODE: """DatasetFromGraph DeserializeIterator MlirPassthroughOp XlaCallModule
        XlaCustomCall XlaCustomCallV2 _TPUCompileMlir _XlaHostComputeMlir""",
}

OPS_BY_DANGER = {danger: frozenset(names.split()) for danger, names in _OPS.items()}
"""The ops that are a danger whatever their attributes."""

_BY_OP = {
    name: tuple(danger for danger, names in OPS_BY_DANGER.items() if name in names)
    for listed in _OPS.values()
    for name in listed.split()
}

_DEBUG_OPS = "DebugIdentity DebugIdentityV2 DebugIdentityV3 DebugNanCount DebugNumericSummary"
_DESTINATIONS = {"PrintV2": "output_stream", **dict.fromkeys(_DEBUG_OPS.split(), "debug_urls")}
_SOURCES = {
    "FixedUnigramCandidateSampler": "vocab_file",
    "DecodeProtoV2": "descriptor_source",
    "EncodeProto": "descriptor_source",
}


CHECKPOINT_WRITERS = ("Save", "SaveSlices", "SaveV2", "MergeV2Checkpoints")

_PATH_FIRST = """ReadFile WriteFile MatchingFiles MatchingFilesDataset Restore RestoreSlice
    RestoreV2 Save SaveSlices SaveV2 LoadAndRemapMatrix CSVDataset CSVDatasetV2 TextLineDataset
    FixedLengthRecordDataset FixedLengthRecordDatasetV2 TFRecordDataset TFRecordDatasetV2"""
PATH_INPUTS: dict[str, tuple[int, ...]] = {
    **dict.fromkeys(_PATH_FIRST.split(), (0,)),
    **dict.fromkeys(("InitializeTableFromTextFile", "InitializeTableFromTextFileV2"), (1,)),
    **dict.fromkeys(("MergeV2Checkpoints", "GenerateVocabRemapping"), (0, 1)),
}
"""The inputs that name files, for the ops that touch no file but those."""


def dangers_of(op: str, attributes: DictAttr) -> tuple[Danger, ...]:
    """Return what a node may do. Some ops are harmless unless an attribute names a file or a
    server."""
    if op in _DESTINATIONS:
        urls = [url for url in _strings(attributes, _DESTINATIONS[op]) if b"://" in url]
        is_local = [url.startswith(b"file://") and url.count(b"://") == 1 for url in urls]
        return (Danger.WRITES_FILES,) * any(is_local) + (Danger.NETWORK,) * (not all(is_local))
    if op in _SOURCES:
        names = _strings(attributes, _SOURCES[op])
        is_file = any(n and not n.startswith((b"local://", b"bytes://")) for n in names)
        return (Danger.READS_FILES,) * is_file
    return _BY_OP.get(op, ())


def _strings(attributes: DictAttr, name: str) -> list[bytes]:
    given = attributes.get(name)
    return [] if given is None else [item.data for item in attributes_in(given, StringAttr)]
