"""TensorFlow's graph IR in Python: load, inspect, change and save models without TensorFlow.

What is exported here is public. Each name is imported on first use, so that commands start fast.
"""

TYPE_CHECKING = False

if TYPE_CHECKING:
    from tfg_ir.analysis.call_graph import CallGraph as CallGraph
    from tfg_ir.analysis.effects import Effects as Effects
    from tfg_ir.api.custom_ops import kernel as kernel
    from tfg_ir.api.custom_ops import register_op as register_op
    from tfg_ir.api.custom_ops import shape_rule as shape_rule
    from tfg_ir.api.dialect import callees as callees
    from tfg_ir.api.dialect import captures as captures
    from tfg_ir.api.dialect import clone as clone
    from tfg_ir.api.dialect import parse as parse
    from tfg_ir.api.dialect import topological_order as topological_order
    from tfg_ir.api.dialect import verify as verify
    from tfg_ir.api.export import ExportReport as ExportReport
    from tfg_ir.api.model import EditedModel as EditedModel
    from tfg_ir.api.model import FrozenModel as FrozenModel
    from tfg_ir.api.model import Model as Model
    from tfg_ir.api.model import load as load
    from tfg_ir.api.optimize import OptimizeReport as OptimizeReport
    from tfg_ir.api.reports import read_checkpoint as read_checkpoint
    from tfg_ir.api.reports import save_weights as save_weights
    from tfg_ir.bundle.signatures import Signature as Signature
    from tfg_ir.bundle.signatures import TensorInfo as TensorInfo
    from tfg_ir.dialect.builder import Builder as Builder
    from tfg_ir.dialect.calls import Callee as Callee
    from tfg_ir.dialect.diagnostics import Diagnostic as Diagnostic
    from tfg_ir.dialect.graphs import Function as Function
    from tfg_ir.dialect.graphs import Graph as Graph
    from tfg_ir.dialect.graphs import Module as Module
    from tfg_ir.errors import ArgumentError as ArgumentError
    from tfg_ir.errors import EditError as EditError
    from tfg_ir.errors import Error as Error
    from tfg_ir.errors import EvaluationError as EvaluationError
    from tfg_ir.errors import ExportError as ExportError
    from tfg_ir.errors import FormatError as FormatError
    from tfg_ir.errors import LimitError as LimitError
    from tfg_ir.errors import NotFoundError as NotFoundError
    from tfg_ir.errors import ParseError as ParseError
    from tfg_ir.errors import PassError as PassError
    from tfg_ir.errors import VerifyError as VerifyError
    from tfg_ir.formats.table import Format as Format
    from tfg_ir.ir.attributes import ArrayAttr as ArrayAttr
    from tfg_ir.ir.attributes import Attribute as Attribute
    from tfg_ir.ir.attributes import BoolAttr as BoolAttr
    from tfg_ir.ir.attributes import DictAttr as DictAttr
    from tfg_ir.ir.attributes import FloatAttr as FloatAttr
    from tfg_ir.ir.attributes import FuncAttr as FuncAttr
    from tfg_ir.ir.attributes import IntAttr as IntAttr
    from tfg_ir.ir.attributes import PlaceholderAttr as PlaceholderAttr
    from tfg_ir.ir.attributes import ShapeAttr as ShapeAttr
    from tfg_ir.ir.attributes import StringAttr as StringAttr
    from tfg_ir.ir.attributes import TypeAttr as TypeAttr
    from tfg_ir.ir.attributes import UnitAttr as UnitAttr
    from tfg_ir.ir.attributes import VersionAttr as VersionAttr
    from tfg_ir.ir.blocks import Block as Block
    from tfg_ir.ir.blocks import Region as Region
    from tfg_ir.ir.definitions import ArgDef as ArgDef
    from tfg_ir.ir.definitions import AttrDef as AttrDef
    from tfg_ir.ir.definitions import OpDef as OpDef
    from tfg_ir.ir.kinds import OpKind as OpKind
    from tfg_ir.ir.operations import Operation as Operation
    from tfg_ir.ir.plain import AttributeView as AttributeView
    from tfg_ir.ir.tensors import Tensor as Tensor
    from tfg_ir.ir.types import DType as DType
    from tfg_ir.ir.types import FunctionType as FunctionType
    from tfg_ir.ir.types import TensorType as TensorType
    from tfg_ir.ir.types import Type as Type
    from tfg_ir.ir.types import as_dtype as as_dtype
    from tfg_ir.ir.values import Argument as Argument
    from tfg_ir.ir.values import Value as Value
    from tfg_ir.onnx.graph import OnnxValue as OnnxValue
    from tfg_ir.onnx.interface import OnnxBuilder as OnnxBuilder
    from tfg_ir.onnx.table import lowering as lowering
    from tfg_ir.ops.shapes.facts import Fact as Fact
    from tfg_ir.passes.context import PassContext as PassContext
    from tfg_ir.passes.declaration import graph_pass as graph_pass
    from tfg_ir.passes.declaration import module_pass as module_pass
    from tfg_ir.reports.schema import Change as Change
    from tfg_ir.reports.schema import CostReport as CostReport
    from tfg_ir.reports.schema import EditSummary as EditSummary
    from tfg_ir.reports.schema import Finding as Finding
    from tfg_ir.reports.schema import InfoReport as InfoReport
    from tfg_ir.reports.schema import NodeReport as NodeReport
    from tfg_ir.reports.schema import RunDifference as RunDifference
    from tfg_ir.reports.weights import Weight as Weight
    from tfg_ir.rewrite.patterns import OpPattern as OpPattern
    from tfg_ir.rewrite.patterns import P as P
    from tfg_ir.rewrite.patterns import Pattern as Pattern
    from tfg_ir.rewrite.rule import Rule as Rule
    from tfg_ir.rewrite.rule import RuleBuilder as RuleBuilder
    from tfg_ir.rewrite.rule import rule as rule
    from tfg_ir.transforms.freeze.pipeline import Usage as Usage

from tfg_ir.version import VERSION as __version__  # noqa: E402, F401

_EXPORTS = {
    "analysis.call_graph": "CallGraph",
    "analysis.effects": "Effects",
    "api.custom_ops": "kernel register_op shape_rule",
    "api.dialect": "callees captures clone parse topological_order verify",
    "api.export": "ExportReport",
    "api.model": "EditedModel FrozenModel Model load",
    "api.optimize": "OptimizeReport",
    "api.reports": "read_checkpoint save_weights",
    "bundle.signatures": "Signature TensorInfo",
    "dialect.builder": "Builder",
    "dialect.calls": "Callee",
    "dialect.diagnostics": "Diagnostic",
    "dialect.graphs": "Function Graph Module",
    "errors": "ArgumentError EditError Error EvaluationError ExportError FormatError "
    "LimitError NotFoundError ParseError PassError VerifyError",
    "formats.table": "Format",
    "ir.attributes": "ArrayAttr Attribute BoolAttr DictAttr FloatAttr FuncAttr IntAttr "
    "PlaceholderAttr ShapeAttr StringAttr TypeAttr UnitAttr VersionAttr",
    "ir.blocks": "Block Region",
    "ir.definitions": "ArgDef AttrDef OpDef",
    "ir.kinds": "OpKind",
    "ir.operations": "Operation",
    "ir.plain": "AttributeView",
    "ir.tensors": "Tensor",
    "ir.types": "DType FunctionType TensorType Type as_dtype",
    "ir.values": "Argument Value",
    "onnx.interface": "OnnxBuilder",
    "onnx.graph": "OnnxValue",
    "onnx.table": "lowering",
    "ops.shapes.facts": "Fact",
    "passes.context": "PassContext",
    "passes.declaration": "graph_pass module_pass",
    "reports.schema": "Change CostReport EditSummary Finding InfoReport NodeReport RunDifference",
    "reports.weights": "Weight",
    "rewrite.patterns": "OpPattern P Pattern",
    "rewrite.rule": "Rule RuleBuilder rule",
    "transforms.freeze.pipeline": "Usage",
}
_HOMES = {name: home for home, names in _EXPORTS.items() for name in names.split()}

if not TYPE_CHECKING:
    __all__ = sorted(_HOMES)

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from importlib import import_module

        import_module(f"{__name__}.threads").prepare_imports()
        value = globals()[name] = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
        return value

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
