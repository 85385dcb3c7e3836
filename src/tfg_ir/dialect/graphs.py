"""Graphs, functions, and the module that holds them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase

from tfg_ir.dialect.builder import Builder
from tfg_ir.dialect.kinds import FUNC, GRAPH, MODULE, RETURN
from tfg_ir.errors import EditError, NotFoundError, VerifyError, suggest
from tfg_ir.ir.attributes import (
    EMPTY_DICT,
    ArrayAttr,
    DictAttr,
    StringAttr,
    TypeAttr,
    VersionAttr,
)
from tfg_ir.ir.blocks import Block, Region
from tfg_ir.ir.kinds import OpKind, Trait
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.types import CONTROL, FunctionType, Type
from tfg_ir.ir.values import Argument, Value

CURRENT_VERSION = VersionAttr(2474)


class Container(Operation):
    """An operation that is a named collection of others."""

    __slots__ = ()

    def _start(self, kind: OpKind, attributes: DictAttr, name: str = "") -> None:
        Operation.__init__(self, kind, attributes=attributes, name=name, has_control=False)
        self.add_region(Region(Block()))

    @property
    def body(self) -> Block:
        return self.regions[0].blocks[0]

    def __bool__(self) -> bool:
        return True


class Graph(Container):
    """TensorFlow nodes, by name. A `Function` is a graph with arguments and results."""

    __slots__ = ()

    def __init__(self, version: VersionAttr = CURRENT_VERSION) -> None:
        self._start(GRAPH, DictAttr({"version": version}))

    @property
    def module(self) -> Module | None:
        parent = self.parent
        return parent if isinstance(parent, Module) else None

    def __iter__(self) -> Iterator[Operation]:
        """The nodes, without those in regions. It is safe to edit while iterating."""
        return (op for op in self.body if op.control is not None)

    def __len__(self) -> int:
        return sum(op.control is not None for op in self.body.ops())

    def __contains__(self, name: object) -> bool:
        return name in self.body.names

    def __getitem__(self, name: str) -> Operation:
        found = self.body.names.get(name)
        if found is None:
            raise NotFoundError(f"no node {name!r}{suggest(name, self.body.names)}")
        return found

    def tensor(self, name: str) -> Value:
        """The value that `node` or `node:1` names."""
        node, index = split_tensor_name(name)
        op = self[node]
        if index >= len(op.outputs):
            raise NotFoundError(f"no tensor {name!r}: {node!r} has {len(op.outputs)} outputs")
        return op.outputs[index]

    def find(self, op: str | Iterable[str] | None = None, *, name: str = "*") -> list[Operation]:
        """The nodes of an op, or of any of several, whose names match a glob; in regions too."""
        kinds = {op} if isinstance(op, str) else None if op is None else set(op)
        return [
            node
            for node in self.regions[0].walk()
            if not node.kind.has(Trait.INTRINSIC)
            and (kinds is None or node.kind.name in kinds)
            and (name in ("*", node.name) or fnmatchcase(node.name, name))
        ]

    def builder(self) -> Builder:
        """A builder that adds nodes at the end."""
        return Builder(self.body)

    def before(self, op: Operation) -> Builder:
        return Builder.before(op)

    def after(self, op: Operation) -> Builder:
        return Builder.after(op)


class Function(Graph):
    """Its block has a control token after each argument, and ends in `return`.

    `name` is its symbol. The rest of its signature is in `attributes`, under upstream's names.
    """

    __slots__ = ()

    def __init__(self, name: str) -> None:
        signature = TypeAttr(FunctionType((), ()))
        entries = {"function_type": signature, "arg_attrs": ArrayAttr(), "res_attrs": ArrayAttr()}
        self._start(FUNC, DictAttr(entries), name)
        self.body.append(return_op(()))

    @property
    def is_generic(self) -> bool:
        return "generic" in self.attributes

    @property
    def function_type(self) -> FunctionType:
        declared = self.attributes.typed("function_type", TypeAttr)
        if declared is None or not isinstance(declared.value, FunctionType):
            raise VerifyError(f"function {self.name!r} has no function type")
        return declared.value

    @property
    def arguments(self) -> list[Argument]:
        """The data arguments."""
        return self.body.arguments[::2]

    @property
    def terminator(self) -> Operation:
        last = self.body.terminator
        if last is None:
            raise VerifyError(f"function {self.name!r} does not end in a return")
        return last

    @property
    def returned(self) -> Sequence[Value]:
        return self.terminator.inputs

    @property
    def argument_attributes(self) -> list[DictAttr]:
        """One dictionary for each data argument."""
        return self._dictionaries("arg_attrs", len(self.body.arguments))[::2]

    @property
    def result_attributes(self) -> list[DictAttr]:
        return self._dictionaries("res_attrs", len(self.function_type.results))

    def _dictionaries(self, key: str, count: int) -> list[DictAttr]:
        listed = self.attributes.typed(key, ArrayAttr)
        items = (
            [d if isinstance(d, DictAttr) else EMPTY_DICT for d in listed.items] if listed else []
        )
        return items + [EMPTY_DICT] * (count - len(items))

    def update_signature(
        self, arguments: Sequence[DictAttr] | None = None, results: Sequence[DictAttr] | None = None
    ) -> None:
        """Declare the types that the body now has and, if given, new attributes for its ends."""
        inputs = (argument.type for argument in self.body.arguments)
        signature = FunctionType(inputs, (value.type for value in self.returned))
        self.set_attribute("function_type", TypeAttr(signature))
        if arguments is not None:
            paired = [item for given in arguments for item in (given, EMPTY_DICT)]
            self.set_attribute("arg_attrs", ArrayAttr(paired))
        if results is not None:
            self.set_attribute("res_attrs", ArrayAttr(results))
        self.reserve_argument_names()

    def reserve_argument_names(self) -> None:
        """Arguments and nodes share one namespace in a `FunctionDef`."""
        self.body.reserved.update(filter(None, map(declared_name, self.argument_attributes)))

    def add_argument(self, name: str, type: Type) -> Value:
        if name in self.body.names or name in map(declared_name, self.argument_attributes):
            raise EditError(f"function {self.name!r} already has something named {name!r}")
        attributes = [*self.argument_attributes, named(name)]
        argument = self.body.add_argument(type)
        self.body.add_argument(CONTROL)
        self.update_signature(arguments=attributes)
        return argument

    def add_result(self, name: str, value: Value) -> None:
        if name in map(declared_name, self.result_attributes):
            raise EditError(f"function {self.name!r} already has a result named {name!r}")
        attributes = [*self.result_attributes, named(name)]
        self.terminator.set_inputs([*self.returned, value])
        self.update_signature(results=attributes)


class Module(Container):
    """A `GraphDef`: at most one graph, and its library of functions."""

    __slots__ = ()

    def __init__(self) -> None:
        self._start(MODULE, EMPTY_DICT)

    @property
    def graph(self) -> Graph | None:
        op = self.body.first
        while op is not None and op.kind is not GRAPH:
            op = op.next
        return op if isinstance(op, Graph) else None

    @property
    def functions(self) -> list[Function]:
        return [op for op in self.body.ops() if isinstance(op, Function)]

    @property
    def graphs(self) -> list[Graph]:
        """The graph and the functions."""
        return [op for op in self.body.ops() if isinstance(op, Graph)]

    def function(self, name: str) -> Function | None:
        found = self.body.names.get(name)
        return found if isinstance(found, Function) else None

    @property
    def producer(self) -> int:
        """The GraphDef version; 0 where the model has none."""
        graph = self.graph
        version = graph.attributes.typed("version", VersionAttr) if graph else None
        return version.producer if version else 0


CLASS_BY_KIND: dict[OpKind, type[Operation]] = {GRAPH: Graph, FUNC: Function, MODULE: Module}


def return_op(
    values: Sequence[Value], controls: Sequence[Value] = (), names: Sequence[DictAttr] | None = None
) -> Operation:
    """`names` has the attributes of each control result."""
    listed = ArrayAttr([EMPTY_DICT] * len(controls) if names is None else names)
    attributes = DictAttr({"control_ret_attrs": listed})
    return Operation(RETURN, values, (), attributes, controls=controls, has_control=False)


def named(name: str) -> DictAttr:
    """The attributes of an argument or a result that has only a name."""
    return DictAttr({"tfg.name": StringAttr(name)})


def declared_name(attributes: DictAttr) -> str:
    """The name of an argument or a result, or nothing."""
    name = attributes.typed("tfg.name", StringAttr)
    return name.value if name else ""


def enclosing_graph(op: Operation) -> Graph | None:
    return next((outer for outer in op.ancestors() if isinstance(outer, Graph)), None)


def enclosing_module(op: Operation) -> Module | None:
    return next((outer for outer in op.ancestors() if isinstance(outer, Module)), None)


def split_tensor_name(name: str) -> tuple[str, int]:
    """`node:1` as its node and index; `node` means `node:0`."""
    node, colon, index = name.rpartition(":")
    if colon and index.isascii() and index.isdigit() and len(index) < 19:
        return node, int(index)
    return name, 0
