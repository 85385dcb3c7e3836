"""Graphs, functions, and the module that holds them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Any, Protocol, Self, TypeVar
from weakref import ref

from tfg_ir.dialect.container import Container
from tfg_ir.dialect.kinds import FUNC, GRAPH, MISSING, MODULE, RETURN
from tfg_ir.dialect.names import split_tensor_name
from tfg_ir.errors import EditError, NotFoundError, VerifyError, expect, suggest
from tfg_ir.ir.attributes import (
    EMPTY_DICT,
    ArrayAttr,
    DictAttr,
    StringAttr,
    TypeAttr,
    VersionAttr,
)
from tfg_ir.ir.blocks import Block
from tfg_ir.ir.kinds import OpKind, Trait
from tfg_ir.ir.names import NameAllocator
from tfg_ir.ir.operations import Operation, brief_list
from tfg_ir.ir.plain import as_attribute
from tfg_ir.ir.types import CONTROL, OPAQUE, DType, FunctionType, TensorType, Type, as_dtype
from tfg_ir.ir.values import Argument, Value
from tfg_ir.limits import MAX_RESULTS
from tfg_ir.messages import counted
from tfg_ir.ops.registry import Registry
from tfg_ir.threads import imports_lazily

if TYPE_CHECKING:
    from tfg_ir.dialect.builder import Builder
    from tfg_ir.dialect.references import Referrer
    from tfg_ir.rewrite.patterns import Pattern

CURRENT_VERSION = VersionAttr(2474)


class Cache(Protocol):
    """What a higher layer keeps about a graph from one edit to the next."""

    def invalidate(self) -> None:
        """Forget what a transformation may have made untrue."""


_C = TypeVar("_C", bound=Cache)


class Graph(Container):
    """TensorFlow nodes, by name. A `Function` is a graph with arguments and results."""

    __slots__ = ("_cache",)
    _cache: Cache

    def __init__(self, version: VersionAttr = CURRENT_VERSION) -> None:
        expect(version, VersionAttr, "Graph() makes an empty graph, and takes only a version")
        self._start(GRAPH, DictAttr({"version": version}))

    @property
    def module(self) -> Module | None:
        """The module that holds it; `None` until it needs one."""
        parent = self.parent
        return parent if isinstance(parent, Module) else None

    def ensure_module(self) -> Module:
        """Return the graph's module, making one if there is none."""
        module = self.module
        if module is None:
            module = Module()
            module.body.append(self)
        return module

    def cached(self, cls: type[_C], make: Callable[[Graph], _C]) -> _C:
        """Return the graph's cache, which is made on first use. A copy starts without one."""
        found = getattr(self, "_cache", None)
        if not isinstance(found, cls):
            found = self._cache = make(self)
        return found

    def invalidate(self) -> None:
        """Tell the cache that the graph has changed behind its back."""
        if hasattr(self, "_cache"):
            self._cache.invalidate()

    def __iter__(self) -> Iterator[Operation]:
        """Iterate over the nodes, without those in regions. It is safe to edit while iterating."""
        body = self.body
        return (op for op in body.ops() if op.block is body and op.control is not None)

    def __len__(self) -> int:
        return sum(op.control is not None for op in self.body.ops())

    def __contains__(self, name: object) -> bool:
        return name in self.body.names

    def __getitem__(self, name: str) -> Operation:
        found = self.body.names.get(name)
        if found is None:
            expect(name, str, "a graph is indexed by a node's name")
            raise NotFoundError(f"no node {name!r}{suggest(name, self.body.names)}")
        return found

    def tensor(self, name: str) -> Value:
        """Return the value that `node` or `node:1` names."""
        expect(name, str, "tensor() takes a name")
        node, index = split_tensor_name(name)
        op = self[node]
        if index >= len(op.outputs):
            outputs = counted(len(op.outputs), "output")
            raise NotFoundError(f"no tensor {name!r}: {node!r} has {outputs}")
        return op.outputs[index]

    @imports_lazily
    def find(
        self, op: str | Iterable[str] | Pattern | None = None, *, name: str = "*"
    ) -> list[Operation]:
        """Return the nodes of an op, of any of several, or at the root of a pattern, whose names
        match a glob. It looks in regions too, but not in called functions."""
        expect(name, str, "find() takes a glob as `name`")
        if not (op is None or isinstance(op, Iterable)):
            from tfg_ir.rewrite.edits.graphs import matching

            return matching(self, op, self.find(name=name))
        kinds = {op} if isinstance(op, str) else None if op is None else set(op)
        return [
            node
            for node in self.regions[0].walk()
            if (kinds is None or node.kind.name in kinds)
            and not node.kind.has(Trait.INTRINSIC)
            and (name in ("*", node.name) or fnmatchcase(node.name, name))
        ]

    @imports_lazily
    def builder(self) -> Builder:
        """Return a builder that adds nodes at the end."""
        from tfg_ir.rewrite.edits.builder import CheckedBuilder

        return CheckedBuilder(self, self.body)

    @imports_lazily
    def before(self, op: Operation) -> Builder:
        """Return a builder that adds nodes before `op`. A `with` block that fails takes them
        back."""
        from tfg_ir.rewrite.edits.builder import CheckedBuilder

        expect(op, Operation, "before() takes a node")
        return CheckedBuilder.at(self, op, op)

    @imports_lazily
    def after(self, op: Operation) -> Builder:
        """Return a builder that adds nodes after `op`."""
        from tfg_ir.rewrite.edits.builder import CheckedBuilder

        expect(op, Operation, "after() takes a node")
        return CheckedBuilder.at(self, op, op.next)

    @imports_lazily
    def rename_nodes(self, names: Mapping[str, str]) -> list[str]:
        """Rename several at once, as `Operation.rename` does; they may trade names. Returns a note
        for each collection of unknown meaning that may still hold an old name."""
        from tfg_ir.rewrite.edits.graphs import rename

        expect(names, Mapping, "rename_nodes() takes a dict of new names by old")
        return rename(self, names)

    @imports_lazily
    def infer_shapes(self) -> None:
        """Give every tensor of the module the best `shape` that can be worked out."""
        from tfg_ir.rewrite.edits.graphs import refine_types

        refine_types(self)

    def __repr__(self) -> str:
        return f"<Graph: {counted(len(self), 'node')}>"

    @imports_lazily
    def _repr_mimebundle_(self, include: object = None, exclude: object = None) -> Any:
        from tfg_ir.reports.drawing import notebook_display

        return notebook_display(self)


class Function(Graph):
    """Its block has a control token after each argument, and ends in `return`.

    `name` is its symbol. The rest of its signature is in `attributes`, under upstream's names.
    """

    __slots__ = ()

    def __init__(self, name: str) -> None:
        expect(name, str, "a Function takes a name")
        signature = TypeAttr(FunctionType((), ()))
        entries = {"function_type": signature, "arg_attrs": ArrayAttr(), "res_attrs": ArrayAttr()}
        self._start(FUNC, DictAttr(entries), name)
        self.body.append(return_op(()))

    @property
    def is_generic(self) -> bool:
        """Whether each call chooses its types, so that not even its dtypes are known."""
        return "generic" in self.attributes

    @property
    def function_type(self) -> FunctionType:
        """The types that it declares. Each argument is followed by its control token."""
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
        """Its `return`."""
        last = self.body.terminator
        if last is None:
            raise VerifyError(f"function {self.name!r} does not end in a return")
        return last

    @property
    def returned(self) -> Sequence[Value]:
        """The values that it returns."""
        return self.terminator.inputs

    @property
    def argument_attributes(self) -> list[DictAttr]:
        """One dictionary for each data argument."""
        return self._dictionaries("arg_attrs", len(self.body.arguments))[::2]

    @property
    def result_attributes(self) -> list[DictAttr]:
        """One dictionary for each result."""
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
        """Declare the types that the body now has and, if given, new attributes for its arguments
        and results. Unchecked: it may leave the model inconsistent."""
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
        """Reserve the arguments' names, since they share a namespace with nodes in a
        `FunctionDef`."""
        self.body.reserved.update(filter(None, map(declared_name, self.argument_attributes)))

    def add_argument(
        self, name: str, type: object, shape: Iterable[int | None] | None = None
    ) -> Value:
        """Add an argument, and return it. `type` is a dtype, which `shape` may go with, or a whole
        tensor type."""
        expect(name, str, "add_argument() takes a name")
        if isinstance(type, DType) or not isinstance(type, Type):
            type = TensorType(as_dtype(type), as_attribute(shape, "shape").plain())
        if name in self.body.names or name in map(declared_name, self.argument_attributes):
            raise EditError(f"function {self.name!r} already has something named {name!r}")
        attributes = [*self.argument_attributes, named(name)]
        argument = self.body.add_argument(type)
        self.body.add_argument(CONTROL)
        self.update_signature(arguments=attributes)
        return argument

    def add_result(self, name: str, value: Value) -> None:
        """Have it return one more value, under this name."""
        check_visible(value, self.body)
        if name in map(declared_name, self.result_attributes):
            raise EditError(f"function {self.name!r} already has a result named {name!r}")
        attributes = [*self.result_attributes, named(name)]
        self.terminator.set_inputs([*self.returned, value])
        self.update_signature(results=attributes)

    def add_effect(self, op: Operation) -> None:
        """Have every call run this node, though no result depends on it."""
        expect(op, Operation, "add_effect() takes a node")
        check_visible(op.token, self.body)
        last = self.terminator
        if not last.control_slots(op.token):
            names = last.attributes.typed("control_ret_attrs", ArrayAttr) or ArrayAttr()
            last.add_control(op.token)
            last.set_attribute("control_ret_attrs", ArrayAttr((*names.items, named(op.name))))

    def set_control_results(self, tokens: Sequence[Value]) -> None:
        """Make every call run these nodes. Those that were control results keep their names.
        Unchecked: it may leave the model inconsistent."""
        last = self.terminator
        listed = last.attributes.typed("control_ret_attrs", ArrayAttr) or ArrayAttr()
        old = {
            t: kept for t, kept in zip(last.controls, listed.items) if isinstance(kept, DictAttr)
        }
        names = NameAllocator({declared_name(old[token]) for token in tokens if token in old})
        attributes = [
            old[token] if token in old else named(names.claim(token.name.removeprefix("^")))
            for token in tokens
        ]
        last.set_controls(tokens)
        last.set_attribute("control_ret_attrs", ArrayAttr(attributes))

    def __repr__(self) -> str:
        names = map(declared_name, self.argument_attributes)
        arguments = brief_list([f"{n}: {v.description}" for n, v in zip(names, self.arguments)])
        last = self.body.terminator
        results = brief_list([value.description for value in last.inputs] if last else [])
        return (
            f"<Function {self.name!r} ({arguments}) -> ({results}): {counted(len(self), 'node')}>"
        )


class Module(Container):
    """A `GraphDef`: at most one graph, and its library of functions."""

    __slots__ = ("_referrers", "_registry")
    _registry: Registry
    _referrers: list[ref[Referrer]]

    def __init__(self) -> None:
        self._start(MODULE, EMPTY_DICT)

    def allocate_copy(self) -> Self:
        copy = super().allocate_copy()
        copy._registry = self.registry
        return copy

    @property
    def registry(self) -> Registry:
        """What the name of each op means in this module."""
        if not hasattr(self, "_registry"):
            self._registry = Registry()
        return self._registry

    @registry.setter
    def registry(self, registry: Registry) -> None:
        self._registry = registry

    @property
    def referrers(self) -> list[Referrer]:
        """The living metagraphs whose signatures and collections name its nodes."""
        found = (link() for link in getattr(self, "_referrers", ()))
        return [referrer for referrer in found if referrer is not None]

    def attach(self, referrer: Referrer) -> None:
        """Have edits keep the names in `referrer` right, for as long as it lives."""
        self._referrers = [ref(each) for each in (*self.referrers, referrer)]

    @imports_lazily
    def __str__(self) -> str:
        """Return the whole text, which `parse` reads back. That of a graph elides large tensors."""
        from tfg_ir.text.printer import to_text

        return to_text(self)

    def __repr__(self) -> str:
        nodes, functions = len(self.graph or ()), len(self.functions)
        return f"<Module: {counted(nodes, 'node')}, {counted(functions, 'function')}>"

    @property
    def graph(self) -> Graph | None:
        """The main graph, if it has one."""
        op = self.body.first
        while op is not None and op.kind is not GRAPH:
            op = op.next
        return op if isinstance(op, Graph) else None

    @property
    def functions(self) -> list[Function]:
        """Its functions, in order."""
        return [op for op in self.body.ops() if isinstance(op, Function)]

    @property
    def graphs(self) -> list[Graph]:
        """The graph and the functions."""
        return [op for op in self.body.ops() if isinstance(op, Graph)]

    def function(self, name: str) -> Function | None:
        """Return the function of this name, if there is one."""
        found = self.body.names.get(name)
        return found if isinstance(found, Function) else None

    @property
    def producer(self) -> int:
        """The GraphDef version; 0 where the model has none."""
        graph = self.graph
        version = graph.attributes.typed("version", VersionAttr) if graph else None
        return version.producer if version else 0


CLASS_BY_KIND: dict[OpKind, type[Operation]] = {GRAPH: Graph, FUNC: Function, MODULE: Module}


def set_controls(op: Operation, tokens: Sequence[Value]) -> None:
    """Set the control inputs of a node or a terminator. A function names its control results."""
    function = op.parent if op.kind is RETURN else None
    if isinstance(function, Function):
        function.set_control_results(tokens)
    else:
        op.set_controls(tokens)


def data_types(signature: FunctionType) -> Sequence[Type]:
    """Return the types of a function's data arguments, each of which its token follows."""
    return signature.inputs[::2]


def is_generic(graph: Operation | None) -> bool:
    """Return whether it is a generic function, in which not even the dtypes are known."""
    return isinstance(graph, Function) and graph.is_generic


def return_op(
    values: Sequence[Value], controls: Sequence[Value] = (), names: Sequence[DictAttr] | None = None
) -> Operation:
    """Return a new `return` op. `names` has the attributes of each control result."""
    listed = ArrayAttr([EMPTY_DICT] * len(controls) if names is None else names)
    attributes = DictAttr({"control_ret_attrs": listed})
    return Operation(RETURN, values, (), attributes, controls=controls, has_control=False)


def named(name: str) -> DictAttr:
    """Return the attributes of an argument or a result that has only a name."""
    return DictAttr({"tfg.name": StringAttr(name)})


def declared_name(attributes: DictAttr) -> str:
    """Return the name of an argument or a result, or nothing."""
    name = attributes.typed("tfg.name", StringAttr)
    return name.value if name else ""


def function_named(module: Module, name: str) -> Function:
    """Return a function, or raise an error that suggests the nearest names."""
    function = module.function(name)
    if function is None:
        raise NotFoundError(
            f"no function {name!r}{suggest(name, (f.name for f in module.functions))}"
        )
    return function


def enclosing_graph(op: Operation) -> Graph | None:
    return next((outer for outer in op.ancestors() if isinstance(outer, Graph)), None)


def function_name(op: Operation) -> str | None:
    """Return the name of the function that the op is or lies in; `None` for the main graph."""
    graph = op if isinstance(op, Graph) else enclosing_graph(op)
    return graph.name if isinstance(graph, Function) else None


def nodes_of(root: Operation) -> Iterator[Operation]:
    """Yield the nodes that a GraphDef would have, those in functions and regions included."""
    structure = Trait.INTRINSIC
    return (op for op in root.walk() if not op.kind.traits & structure and op.kind is not MISSING)


def enclosing_module(op: Operation) -> Module | None:
    return next((outer for outer in op.ancestors() if isinstance(outer, Module)), None)


def adopt_kinds(arrivals: Iterable[Operation], registry: Registry) -> None:
    """Give the custom nodes among and inside these the kinds of the model that they join."""
    custom = (op for each in arrivals for op in each.walk() if not op.kind.is_standard)
    for op, kind in [(op, registry.adopt(op.kind)) for op in custom]:
        op.kind = kind


def find_tensor(graph: Graph, name: str) -> Value:
    """Return a tensor by name, adding the output if its op has no definition: of such an op, only
    the outputs that are read are known."""
    node, index = split_tensor_name(name)
    op = graph[node]
    while op.kind.definition is None and len(op.outputs) <= index < MAX_RESULTS:
        op.add_output(OPAQUE)
    return graph.tensor(name)


def check_visible(value: Value, block: Block) -> None:
    """Raise unless the value is in the block, or around the region that the block is in."""
    if not isinstance(value, Value):
        raise EditError(f"an input must be a tensor, not {value!r:.60}")
    scope: Block | None = block
    while scope is not None and scope is not value.block:
        owner = scope.parent
        scope = None if owner is None or owner.kind.has(Trait.ISOLATED) else owner.block
    if scope is None:
        state = "has been removed" if value.block is None else "is in another graph"
        holder = value.block.parent if value.block else None
        if holder is not None and holder.kind.has(Trait.REGION_CONTROL_FLOW):
            state = f"is inside a region of {holder.name!r}"
        raise EditError(f"{value.name!r} {state}")
