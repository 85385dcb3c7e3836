"""What the names of inputs and outputs mean: a signature's keys, tensors, or nodes in functions."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from itertools import chain
from types import MappingProxyType
from typing import Literal, TypeAlias

from tfg_ir.analysis.inner_names import find_in_functions
from tfg_ir.bundle.metagraph import MetaGraph
from tfg_ir.bundle.signatures import (
    DEFAULT_SIGNATURE,
    PREDICT_METHOD,
    decode_tensor_info,
    name_fields,
    part_names,
    set_type,
)
from tfg_ir.dialect.graphs import Graph, find_tensor
from tfg_ir.dialect.names import Tensors, keyed, node_name, split_tensor_name
from tfg_ir.dialect.symbols import called_function
from tfg_ir.errors import EditError, NotFoundError, listing, suggest
from tfg_ir.formats.saved_model.messages import BOOKKEEPING_SIGNATURES
from tfg_ir.ir.kinds import Trait
from tfg_ir.ir.names import NameAllocator
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.traversal import backward_slice
from tfg_ir.ir.types import BY_ENUM, Shape, TensorType
from tfg_ir.ir.values import Value
from tfg_ir.messages import option
from tfg_ir.proto import message

Side: TypeAlias = Literal["inputs", "outputs"]
_SHOWN_CHOICES = 20


class KeyFrom(Enum):
    NAME = auto()
    """The key is only the name by which the tensor was asked for."""
    SIGNATURE = auto()
    CALLER = auto()


@dataclass
class Endpoint:
    """One tensor that is fed or fetched. A sparse or a composite input or output has several."""

    key: str
    tensor: str
    """`node:0`, or `^node` for a node that is only run. Transformations keep it up to date."""
    key_from: KeyFrom = KeyFrom.NAME
    calls: tuple[str, ...] = ()
    """For a tensor inside a function, the calls that lead there from the main graph."""
    part: str = ""
    entry: tuple[str, Side, str] | None = None
    """The signature, the side and the key that declare it."""
    declared_shape: Shape = None

    def __post_init__(self) -> None:
        self._as_resolved = self.tensor, self.calls

    @property
    def label(self) -> str:
        """What the caller knows it as."""
        return f"{self.key}/{self.part}" if self.part else self.key

    @property
    def node(self) -> str:
        return node_name(self.tensor)

    def value(self, graph: Graph) -> Value:
        """Return the tensor or the control token, which must be in the main graph."""
        assert not self.calls, "it must be exposed first"
        if self.tensor.startswith("^"):
            return graph[self.node].token
        return find_tensor(graph, self.tensor)

    def data(self, graph: Graph) -> Value:
        """Return the tensor, or raise an error if it is a node that is only run."""
        if self.tensor.startswith("^"):
            raise NotFoundError(f"no tensor {self.label!r}: it is a node with no outputs")
        return self.value(graph)

    def original(self) -> Endpoint:
        """Return it as it was in the model in which it was found."""
        return replace(self, tensor=self._as_resolved[0], calls=self._as_resolved[1])


@dataclass
class Endpoints:
    inputs: list[Endpoint] = field(default_factory=list)
    outputs: list[Endpoint] = field(default_factory=list)
    signature: str | None = None
    """The signature that they are of, or that gave their names a meaning."""
    declared_inputs: list[Endpoint] = field(default_factory=list)
    """All the inputs of that signature."""

    def __iter__(self) -> Iterator[Endpoint]:
        return chain(self.inputs, self.outputs)

    @property
    def reach_into_functions(self) -> bool:
        return any(endpoint.calls for endpoint in self)

    def move(self, tensors: Mapping[str, str]) -> None:
        """Point endpoints at the tensors that have replaced theirs."""
        for endpoint in chain(self, self.declared_inputs):
            endpoint.tensor = tensors.get(endpoint.tensor, endpoint.tensor)

    def rename(self, nodes: Mapping[str, str]) -> None:
        """Update endpoints to the new names of their nodes."""
        named = (e for e in chain(self, self.declared_inputs) if e.node in nodes)
        self.move({e.tensor: e.tensor.replace(e.node, nodes[e.node], 1) for e in named})

    def free_key(self, wanted: str) -> str:
        return NameAllocator({endpoint.key for endpoint in self}).find(wanted)

    def needed_ops(self, graph: Graph) -> dict[Operation, None]:
        """Return the nodes that computing the outputs from the inputs runs."""
        fed = {endpoint.value(graph) for endpoint in self.inputs}
        fetched = (endpoint.value(graph) for endpoint in self.outputs)
        return backward_slice((v.op for v in fetched if v.op and v not in fed), fed.__contains__)

    def unfed_placeholders(self, graph: Graph) -> list[Operation]:
        """Return the Placeholders that the outputs need and that are not among the inputs."""
        needed, fed = self.needed_ops(graph), {endpoint.node for endpoint in self.inputs}
        placeholders = (op for op in graph.body.ops() if op.kind.has(Trait.REQUIRED_INPUT))
        return [op for op in placeholders if op in needed and op.name not in fed]


class Resolver:
    """Finds what a caller's names mean in one metagraph, and changes nothing.

    A name is tried as a key of the signature in use, as a node or a tensor of the main graph, as a
    key of another signature, as a node in a function, and as `SIGNATURE/KEY`. Where a word is both
    of the first two, `prefer_keys` decides. Of several signatures and no default, `may_guess` takes
    the first.
    """

    def __init__(
        self,
        metagraph: MetaGraph,
        signature: str | None = None,
        *,
        prefer_keys: bool = False,
        may_guess: bool = False,
    ) -> None:
        self._metagraph, self._prefer_keys, self._may_guess = metagraph, prefer_keys, may_guess
        self.signatures = sorted(metagraph.proto.signature_def.keys() - BOOKKEEPING_SIGNATURES)
        if signature is not None and signature not in self.signatures:
            raise NotFoundError(f"no signature {signature!r}; {self._choices()}")
        self._is_settled = signature is not None
        self._is_named = signature is not None
        usual = self.signatures[0] if len(self.signatures) == 1 else DEFAULT_SIGNATURE
        self.signature = signature or (usual if usual in self.signatures else None)
        """The signature in use. Unless one was named, the first key that is found settles it."""
        self.notes: list[str] = []

    def resolve(self, inputs: Tensors | None = None, outputs: Tensors | None = None) -> Endpoints:
        """Return just the inputs and the outputs that are named."""
        fetched, fed = self._named(outputs, "outputs"), self._named(inputs, "inputs")
        return Endpoints(fed, fetched, self.signature, self.declared("inputs"))

    def resolve_call(
        self, inputs: Tensors | None = None, outputs: Tensors | None = None
    ) -> Endpoints:
        """Return what `resolve` does. The outputs default to the signature's, or the likely
        ones."""
        if keyed(outputs):
            return self.resolve(inputs, outputs)
        if self.signatures:
            self.require_signature()
        likely = [] if self.signatures else self._likely_outputs()
        fetched = self.declared("outputs") or [Endpoint(v.name, v.name) for v in likely]
        if not fetched:
            raise NotFoundError(
                f"cannot tell what the outputs are; name them with {option('outputs')}"
            )
        return replace(self.resolve(inputs), outputs=fetched)

    def require_signature(self) -> str:
        """Return the signature in use, or raise an error that lists the choices."""
        if self.signature is None and self.signatures and self._may_guess:
            self.signature = self.signatures[0]
            self._note(
                f"using the signature {self.signature!r}; {option('signature')} chooses another"
            )
        if self.signature is None:
            lead = f"choose a signature with {option('signature')}; " if self.signatures else ""
            raise NotFoundError(lead + self._choices())
        self._is_settled = True
        return self.signature

    def declared(self, side: Side, signature: str | None = None) -> list[Endpoint]:
        """Return the inputs or the outputs of a signature; by default, of the one in use."""
        signature = signature or self.signature
        infos = getattr(self._metagraph.proto.signature_def[signature], side) if signature else {}
        found = []
        for key in sorted(infos):
            assert signature is not None
            info = decode_tensor_info(infos[key])
            for part, name in zip(part_names(infos[key]), info.tensors):
                tensor, shape = self._spelled(name, side), None if part else info.shape
                entry = signature, side, key
                found.append(Endpoint(key, tensor, KeyFrom.SIGNATURE, (), part, entry, shape))
        return found

    def knows(self, name: str, side: Side) -> bool:
        try:
            self.find(name, side)
        except NotFoundError:
            return False
        return True

    def is_node(self, name: str) -> bool:
        graph = self._metagraph.module.graph
        return graph is not None and (name in graph or node_name(name) in graph)

    def input_nodes(self, name: str) -> list[Operation]:
        """Return the node that a name means or, for a key, its node in every signature."""
        keys = [e for each in self.signatures for e in self._by_key(name, "inputs", each)]
        found = keys if keys and not self.is_node(name) else self.find(name, "inputs")
        if any(endpoint.calls for endpoint in found):
            raise EditError(f"{name!r} is inside a function, so it is not an input of the model")
        return list({self._metagraph.graph[endpoint.node]: None for endpoint in found})

    def calling_nodes(self) -> Iterable[Operation]:
        """Return the nodes of the main graph in whose functions a name is looked for."""
        graph = self._metagraph.graph
        roots = [graph[e.node] for e in self.declared("outputs") if e.node in graph]
        return backward_slice(roots) if roots else graph

    def locate(self, name: str) -> Operation:
        """Return the node that a name means, wherever it is."""
        endpoint, graph = self.find(name, "outputs")[0], self._metagraph.graph
        for call in endpoint.calls:
            graph = called_function(graph[call], self._metagraph.module) or graph
        return graph[endpoint.node]

    def find(self, name: str, side: Side) -> list[Endpoint]:
        """Return the tensor that one name means, or the parts of a sparse or a composite one."""
        keys = self._by_key(name, side, self.signature)
        if self.is_node(name):
            if not keys or not self._prefer_keys:
                tensor = self._checked(self._metagraph.graph, name, side)
                self._note_both(name, keys, f"the node, and '{self.signature}/{name}' is the key")
                return [Endpoint(name, tensor)]
            self._note_both(name, keys, "the key")
        other_side: Side = "inputs" if side == "outputs" else "outputs"
        keys = (
            keys or self._in_any_signature(name, side) or self._in_any_signature(name, other_side)
        )
        if keys:
            if not self._is_settled and keys[0].entry is not None:
                self.signature, self._is_settled = keys[0].entry[0], True
            return keys
        if found := self._inside_functions(name, side):
            return [found]
        for signature in [self.signature] if self._is_named else self.signatures:
            key = name.removeprefix(f"{signature}/")
            if key != name and (keys := self._by_key(key, side, signature)):
                if not self._is_settled:
                    self.signature, self._is_settled = signature, True
                return keys
        raise self._not_found(name, side)

    def _named(self, given: Tensors | None, side: Side) -> list[Endpoint]:
        found: dict[str, Endpoint] = {}
        for key, name in keyed(given):
            # A key of a signature may have an equals sign of its own.
            if key is not None and self._by_key(f"{key}={name}", side, self.signature):
                key, name = None, f"{key}={name}"
            for endpoint in self.find(name, side):
                if key is not None and key != name:
                    endpoint.key, endpoint.key_from = key, KeyFrom.CALLER
                if found.setdefault(endpoint.label, endpoint).tensor != endpoint.tensor:
                    raise EditError(f"the key {endpoint.label!r} is given twice")
        return list(found.values())

    def _by_key(self, name: str, side: Side, signature: str | None) -> list[Endpoint]:
        if signature is None:
            return []
        infos = getattr(self._metagraph.proto.signature_def[signature], side)
        if name not in infos and name.rpartition("/")[0] not in infos:
            return []
        declared = self.declared(side, signature)
        parts = (e for e in declared if e.part and e.label == name)
        whole = [endpoint for endpoint in declared if endpoint.key == name]
        return whole or [Endpoint(name, part.tensor, KeyFrom.SIGNATURE) for part in parts]

    def _in_any_signature(self, name: str, side: Side) -> list[Endpoint]:
        own = self._by_key(name, side, self.signature)
        if own or self._is_named:
            return own
        found = {each: keys for each in self.signatures if (keys := self._by_key(name, side, each))}
        if len({tuple(endpoint.tensor for endpoint in keys) for keys in found.values()}) > 1:
            if not self._may_guess:
                listed = " and ".join(map(repr, found))
                raise EditError(
                    f"the signatures {listed} have different tensors for the key {name!r}; name "
                    "the tensor instead"
                )
            self._note(f"{name!r} is taken from the signature {next(iter(found))!r}")
        return next(iter(found.values()), [])

    def _inside_functions(self, name: str, side: Side) -> Endpoint | None:
        module, graph = self._metagraph.module, self._metagraph.module.graph
        if graph is None or not module.functions:
            return None
        found = find_in_functions(module, self.calling_nodes(), name)
        if found is None:
            return None
        return Endpoint(name, self._checked(found.function, found.name, side), calls=found.calls)

    def _spelled(self, name: str, side: Side) -> str:
        """Return a signature's name in full. One that the graph lacks is an error only when
        used."""
        if not self.is_node(name):
            return name
        try:
            return self._checked(self._metagraph.graph, name, side)
        except NotFoundError:
            return name

    @staticmethod
    def _checked(graph: Graph, name: str, side: Side) -> str:
        node, index = split_tensor_name(name.removeprefix("^"))
        op = graph[name] if name in graph else graph[node]
        if side == "outputs" and name.startswith("^"):
            return f"^{op.name}"
        if op.kind.definition is None:  # only the outputs that are read are known
            return f"{op.name}:{index if op.name == node else 0}"
        if side == "outputs" and not op.outputs and index == 0:
            return f"^{node}"
        return graph.tensor(f"{node}:{index}").name

    def _note_both(self, name: str, keys: Sequence[Endpoint], meaning: str) -> None:
        if any(endpoint.node != node_name(name) for endpoint in keys):
            self._note(f"{name!r} is both a key and a node; it is taken as {meaning}")

    def _note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def _not_found(self, name: str, side: Side) -> NotFoundError:
        keys = [endpoint.label for endpoint in self.declared(side)]
        node = node_name(name)
        hint = suggest(node, [*keys, *self._metagraph.graph.body.names])
        if not keys:
            return NotFoundError(f"no node {node!r}{hint}")
        known = f"; the keys are: {listing(keys)}"
        return NotFoundError(f"no key or node {node!r}{hint or known}")

    def _likely_outputs(self) -> list[Value]:
        from tfg_ir.analysis.inputs_outputs import likely_outputs

        return likely_outputs(self._metagraph.graph)

    def _choices(self) -> str:
        if self.signatures:
            return f"the signatures are: {listing(self.signatures)}"
        likely = listing([v.name for v in self._likely_outputs()], _SHOWN_CHOICES)
        hint = f"; the likely outputs are: {likely}" if likely else ""
        return f"the model has no signature, so name its outputs with {option('outputs')}{hint}"


def names_for(
    metagraph: MetaGraph, others: Sequence[MetaGraph], names: Iterable[str], side: Side
) -> list[str]:
    """Return the names that are one metagraph's to take: those that it has, or that none has."""
    if len(others) == 1:
        return list(names)

    def has(each: MetaGraph, name: str) -> bool:
        return Resolver(each, may_guess=True).knows(name.rpartition("=")[2], side)

    return [n for n in names if has(metagraph, n) or not any(has(each, n) for each in others)]


def set_signature(
    metagraph: MetaGraph,
    key: str,
    endpoints: Endpoints,
    source: MetaGraph,
    types: Mapping[str, TensorType] = MappingProxyType({}),
) -> None:
    """Give a metagraph a signature of these endpoints, which were resolved in `source`.

    One that `source` declares is described as it is there, and any other by `types`.
    """
    signature = message("SignatureDef")(method_name=PREDICT_METHOD)
    if endpoints.signature is not None:
        signature.CopyFrom(source.proto.signature_def[endpoints.signature])
    for infos, listed in (
        (signature.inputs, endpoints.inputs),
        (signature.outputs, endpoints.outputs),
    ):
        infos.clear()
        for endpoint in listed:
            if endpoint.entry is not None and endpoint.key not in infos:
                owner, side, old_key = endpoint.entry
                infos[endpoint.key].CopyFrom(
                    getattr(source.proto.signature_def[owner], side)[old_key]
                )
            info = infos[endpoint.key]
            holder = (
                name_fields(info)[part_names(info).index(endpoint.part)]
                if endpoint.part
                else (info, "name")
            )
            setattr(*holder, endpoint.tensor.removeprefix("^"))
            if info.dtype in BY_ENUM:
                info.dtype = BY_ENUM[info.dtype].base.enum
            elif not endpoint.part and (type_ := types.get(endpoint.tensor)):
                set_type(info, type_.dtype, type_.shape)
    metagraph.edit_proto().signature_def[key].CopyFrom(signature)
