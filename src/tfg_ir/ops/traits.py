"""The table of which ops have which traits."""

from __future__ import annotations

from tfg_ir.ir.kinds import Trait

EXAMPLE_PARSERS = ("ParseExample", "ParseExampleV2", "ParseSingleExample")
SEQUENCE_PARSERS = ("ParseSequenceExample", "ParseSequenceExampleV2", "ParseSingleSequenceExample")
PARSERS = (*EXAMPLE_PARSERS, *SEQUENCE_PARSERS)

_ENTER, _EXIT = "Enter RefEnter", "Exit RefExit"
_NEXT_ITERATION = "NextIteration RefNextIteration"
_SWITCH, _MERGE = "Switch RefSwitch _SwitchN", "Merge RefMerge _XlaMerge"
_DATAFLOW = f"{_ENTER} {_EXIT} {_NEXT_ITERATION} {_SWITCH} {_MERGE} LoopCond ControlTrigger"
_IDENTITIES = "Identity RefIdentity StopGradient PreventGradient GuaranteeConst"
_RESHAPES = "Reshape Squeeze ExpandDims"
_VIEWS = f"""{_DATAFLOW} {_IDENTITIES} IdentityN PlaceholderWithDefault EnsureShape CheckNumerics
    CheckNumericsV2 {_RESHAPES} Bitcast"""
_ASSIGNMENTS = "Assign AssignAdd AssignSub AssignVariableOp AssignAddVariableOp AssignSubVariableOp"
_OPTIMIZERS = """AdaMax Adadelta Adagrad AdagradDA AdagradV2 Adam AdamWithAmsgrad AddSign
    CenteredRMSProp Ftrl FtrlV2 GradientDescent KerasMomentum Momentum PowerSign ProximalAdagrad
    ProximalGradientDescent RMSProp"""
_SCATTERS = "Add Div Max Min Mul Sub Update NdAdd NdMax NdMin NdSub NdUpdate"
_UPDATES = (
    *(f"{form}Apply{name}" for name in _OPTIMIZERS.split() for form in ("", "Sparse")),
    *(f"Scatter{name}" for name in _SCATTERS.split()),
    "StridedSliceAssign",
)
_VARIABLE_READS = """ReadVariableOp _ReadVariablesOp ResourceGather ResourceGatherNd VariableShape
    VarIsInitializedOp IsVariableInitialized DisableCopyOnRead"""
_TABLES = ("HashTable", "MutableHashTable", "MutableHashTableOfTensors", "MutableDenseHashTable")
_TABLE_QUERIES = ("Find", "Size", "Export")
_MAP_STAGING = "Clear IncompleteSize Peek Size Stage Unstage UnstageNoKey"
_TABLE_IMPORTS = "LookupTableImport LookupTableImportV2"
_VOCABULARY_READS = "InitializeTableFromTextFile InitializeTableFromTextFileV2"
_FUNCTIONAL = """If StatelessIf StatefulIf Case StatelessCase StatefulCase While StatelessWhile
    StatefulWhile For"""

_OPS_BY_TRAIT = {
    Trait.INTRINSIC: "graph func get_result return yield condition",
    Trait.TERMINATOR: "return yield condition",
    Trait.ISOLATED: "graph func",
    Trait.SYMBOL: "func",
    Trait.CALL: "PartitionedCall StatefulPartitionedCall",
    Trait.FUNCTIONAL_CONTROL_FLOW: _FUNCTIONAL,
    Trait.REGION_CONTROL_FLOW: " ".join(f"{name}Region" for name in _FUNCTIONAL.split()),
    Trait.STATELESS: """StatelessIf StatelessCase StatelessWhile StatelessIfRegion
        StatelessCaseRegion StatelessWhileRegion""",
    Trait.ENTER: _ENTER,
    Trait.EXIT: _EXIT,
    Trait.NEXT_ITERATION: _NEXT_ITERATION,
    Trait.SWITCH: _SWITCH,
    Trait.MERGE: _MERGE,
    Trait.DATAFLOW: _DATAFLOW,
    Trait.PLACEHOLDER: "Placeholder PlaceholderV2 PlaceholderWithDefault",
    Trait.REQUIRED_INPUT: "Placeholder PlaceholderV2",
    Trait.FORWARDS: f"{_IDENTITIES} Snapshot",
    Trait.VIEW: _VIEWS,
    Trait.RESHAPES: _RESHAPES,
    Trait.MAY_ALIAS: f"""{_VIEWS} Transpose BroadcastTo Cast Tile Slice StridedSlice Split SplitV
        Unpack Pack Pad PadV2 AddN Print""",
    Trait.ELEMENTWISE: """Abs Acos Acosh Add AddV2 Angle Asin Asinh Atan Atan2 Atanh BitwiseAnd
        BitwiseOr BitwiseXor Cast Ceil Complex ComplexAbs Conj Cos Cosh Digamma Div DivNoNan Elu
        Equal Erf Erfc Erfinv Exp Expm1 Floor FloorDiv FloorMod Greater GreaterEqual Identity Imag
        Inv Invert IsFinite IsInf IsNan LeakyRelu LeftShift Less LessEqual Lgamma Log Log1p
        LogicalAnd LogicalNot LogicalOr Maximum Minimum Mod Mul MulNoNan Neg NotEqual OnesLike Pow
        Real RealDiv Reciprocal Relu Relu6 RightShift Rint Round Rsqrt SelectV2 Selu Sigmoid Sign
        Sin Sinh Snapshot Softplus Softsign Sqrt Square SquaredDifference StopGradient Sub Tan Tanh
        TruncateDiv TruncateMod Xdivy Xlog1py Xlogy ZerosLike
        _Gelu _HardSigmoid _HardSwish _PRelu""",
    # Not as the definitions have it: Maximum and Minimum treat -0.0 and NaN by position.
    Trait.COMMUTATIVE: "Add AddV2 Mul Equal NotEqual LogicalAnd LogicalOr",
    Trait.READS_SHAPE: "Shape ShapeN Size Rank",
    Trait.BATCH_NORM: "FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3",
    Trait.REDUCTION: "Sum Prod Min Max Mean Any All",
    Trait.CONTRACTION: """MatMul BatchMatMul BatchMatMulV2 BatchMatMulV3 Einsum Conv2D Conv3D
        SparseTensorDenseMatMul DepthwiseConv2dNative DepthwiseConv2dNativeBackpropInput
        Conv2DBackpropInput Conv2DBackpropFilter Conv3DBackpropInputV2 Conv3DBackpropFilterV2""",
    Trait.STEP: """Ceil Floor Rint Round Sign FloorDiv TruncateDiv FloorMod Mod TruncateMod Range
        FakeQuantWithMinMaxArgs FakeQuantWithMinMaxVars FakeQuantWithMinMaxVarsPerChannel""",
    Trait.IMPURE: """Abort AllToAll Batch BatchFunction CheckPinned CollectivePermute
        ComputeAccidentalHits CrossReplicaSum CustomAggregator DeepCopy DeviceIndex FakeParam
        FractionalAvgPool FractionalMaxPool GenerateVocabRemapping GetTpuTaskId ImmutableConst
        MatchingFiles MergeV2Checkpoints ReadFile MlirPassthroughOp Unbatch UnbatchGrad WriteFile
        DeleteSessionTensor""",
    Trait.UNOBSERVABLE: """HashTable HashTableV2 MutableHashTableV2 VarHandleOp Variable VariableV2
        Multinomial RandomGamma RandomShuffle RandomStandardNormal RandomUniform RandomUniformInt
        TruncatedNormal""",
    Trait.READS_STATE: f"""{_VARIABLE_READS} LookupTableFindV2 LookupTableSizeV2 RefEnter RefExit
        RefIdentity RefMerge RefNextIteration RefSwitch""",
    Trait.IN_PLACE: "InplaceAdd InplaceSub InplaceUpdate _ParallelConcatUpdate",
    Trait.VARIABLE: "Variable VariableV2 VarHandleOp",
    Trait.REF_VARIABLE: "Variable VariableV2 TemporaryVariable",
    Trait.READS_VARIABLE: _VARIABLE_READS,
    Trait.ASSIGNS: _ASSIGNMENTS,
    Trait.WRITES_VARIABLE: " ".join([_ASSIGNMENTS, *(f"{op} Resource{op}" for op in _UPDATES)]),
    Trait.RESTORES: "Restore RestoreSlice RestoreV2",
    Trait.TABLE: " ".join(f"{name} {name}V2 Anonymous{name}" for name in _TABLES),
    Trait.TABLE_INITIALIZER: f"""{_TABLE_IMPORTS} {_VOCABULARY_READS} InitializeTable
        InitializeTableV2 InitializeTableFromDataset""",
    Trait.TABLE_IMPORT: _TABLE_IMPORTS,
    Trait.READS_VOCABULARY: _VOCABULARY_READS,
    Trait.READS_TABLE: " ".join(f"LookupTable{q} LookupTable{q}V2" for q in _TABLE_QUERIES),
    Trait.STAGING: "Stage StageClear StagePeek StageSize Unstage "
    + " ".join(f"Map{name} OrderedMap{name}" for name in _MAP_STAGING.split()),
}
_IMPURE_PREFIXES = (
    *("Debug", "DTensor", "EagerPyFunc", "GetSession", "Infeed", "Inplace", "IsTPU", "PyFunc"),
    *("Risc", "TPU", "Xla", "_Parallel"),
    # Before their V2 or V3, these passed their state around as plain strings.
    *("Barrier", "LookupTable", "Queue", "Reader", "Stack", "TensorArray"),
)
_DRAWS = """Random Multinomial TruncatedNormal ParameterizedTruncatedNormal
    SampleDistortedBoundingBox"""
_RANDOM_PREFIXES = (
    *(form + name for name in _DRAWS.split() for form in ("", "Stateless", "Stateful")),
    *("StatefulStandardNormal", "StatefulUniform", "StatelessShuffle"),
)

_TRAITS_BY_OP: dict[str, int] = {}
for _trait, _names in _OPS_BY_TRAIT.items():
    for _name in _names.split():
        _TRAITS_BY_OP[_name] = _TRAITS_BY_OP.get(_name, 0) | _trait


def traits_of(name: str, dialect: str = "tfg") -> int:
    """Return the traits that an op has by its name alone."""
    if dialect != "tfg":
        is_module = (dialect, name) == ("builtin", "module")
        return Trait.INTRINSIC | Trait.ISOLATED | Trait.SYMBOL_TABLE if is_module else 0
    # Each dataset may shuffle in its own order, or keep its own cache.
    is_impure = name.startswith(_IMPURE_PREFIXES) or "Dataset" in name
    traits = _TRAITS_BY_OP.get(name, 0) | (Trait.IMPURE if is_impure else 0)
    return traits | (Trait.RANDOM if name.startswith(_RANDOM_PREFIXES) else 0)


def ops_with(trait: int) -> list[str]:
    """Return the names of the listed ops that have the trait, or any of several."""
    return [name for name, traits in _TRAITS_BY_OP.items() if traits & trait]
