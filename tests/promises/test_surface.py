"""The public names, flags and JSON fields. Lines of surface.txt may be added, and never removed.

After adding to the surface on purpose:  python tests/promises/test_surface.py
"""

import contextlib
import importlib
import inspect
import io
import json
import re
import runpy
import tempfile
from functools import cached_property
from pathlib import Path
from types import MethodType

import click

import tfg_ir
from tfg_ir.cli.main import invoke, tfg
from tfg_ir.dialect import queries
from tfg_ir.reports import schema
from tfg_ir.transforms.optimize import GRAPH_STEPS, MODULE_STEPS
from tfg_ir.transforms.rules import default_rules
from tfg_ir.transforms.table import PASSES

PINNED = Path(__file__).with_name("surface.txt")
ROOT = PINNED.resolve().parents[2]
MEMBERS = {
    "Model": " ".join(name for name in vars(tfg_ir.Model) if not name.startswith("_")),
    "Graph": "tensor find builder before after rename_nodes infer_shapes module body",
    "Function": "name arguments returned is_generic add_argument add_result add_effect "
    "function_type",
    "Module": "graph functions graphs function producer",
    "Operation": "name device kind is_a inputs controls outputs output control users attrs "
    "regions parent walk replace_with bypass remove rename set_input add_control remove_control "
    "operand attribute attributes block move_before",
    "Value": "name op index users is_control dtype shape numpy replace_with type block",
    "Builder": "const call op insert if_region case_region while_region for_region",
    "PassContext": "is_protected is_fed note statistics fast_math",
    "Signature": "inputs outputs method",
    "TensorInfo": "name dtype shape components",
    "Diagnostic": "severity message op node location notes",
    "P": "op const full either",
    "Rule": "name help fast_math",
    "Error": "message file line column node",
    "Block": "arguments terminator parent",
    "Region": "block op walk",
    "OpKind": "name definition",
    "OpDef": "name inputs outputs attrs is_stateful",
    "ArgDef": "name dtype type_attr number_attr type_list_attr is_list",
    "AttrDef": "name type default",
    "DType": "name numpy is_float is_integer is_ref base",
    "TensorType": "dtype shape",
    "FunctionType": "inputs results",
    "Attribute": "plain",
    "DictAttr": "get",
    "FuncAttr": "name attributes",
    "PlaceholderAttr": "name",
    "VersionAttr": "producer min_consumer",
    "Tensor": "of dtype shape numpy",
    "Callee": "attribute target slots gives_outputs",
    "CallGraph": "callees call_sites callees_first recursive reachable",
    "Effects": "is_pure is_removable",
    "Fact": "dtype shape value",
    "OnnxBuilder": "opset op op_outputs const",
    "OnnxValue": "dtype static_shape array",
    "OpPattern": "once named",
    "RuleBuilder": "value_of producer like",
    "FrozenModel": "usage notes",
    "Usage": "inputs outputs init assets state",
    "EditedModel": "summary",
    "OptimizeReport": "nodes_before nodes_after counts notes check",
    "Weight": "name kind dtype shape has_value numpy",
}
# The classes that users make by calling them.
CONSTRUCTED = """TensorType BoolAttr IntAttr FloatAttr StringAttr TypeAttr ShapeAttr ArrayAttr
    FuncAttr VersionAttr CallGraph Effects Function"""
# The edits that keep a model consistent. Any other must say that it does not.
CHECKED = """rename replace_with bypass remove move_before update_attrs rename_nodes add_effect
    Function.add_argument add_result"""
MODULES = {
    "dialect.verifier": "verify check verify_as_upstream",
    "dialect.memory_effects": "is_stateful has_memory_effects",
    "analysis.validity": "faults",
}
JSON_COMMANDS = [
    "info {saved}",
    "info {saved} --cost",
    "info {training}",
    "info {saved} --nodes *",
    "verify {saved}",
    "freeze {saved} -o {out}/a.pb",
    "optimize {out}/a.pb -o {out}/b.pb",
    "edit {out}/a.pb -o {out}/c.pb --weights int8",
    "extract {out}/a.pb -o {out}/d.pb --outputs scores",
    "join {out}/a.pb {out}/a.pb -o {out}/e.pb",
    "diff {out}/a.pb {out}/b.pb",
    "scan {saved}",
    "weights {saved} -o {out}/w.npz",
]
# The keys of these are a model's own names.
NAMED_BY_THE_MODEL = {
    "changes",
    "signatures",
    "inputs",
    "outputs",
    "ops",
    "counts",
    "renamed",
    "by_op",
    "by_scope",
}


def described(name, thing):
    """A line for it, and one for each parameter, with its place unless it is a keyword."""
    yield name
    if inspect.isfunction(thing) or inspect.ismethod(thing):
        yield from parameters(name, thing)


def parameters(name, function):
    given = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    for place, parameter in enumerate(given):
        position = "" if parameter.kind is parameter.KEYWORD_ONLY else f"{place}: "
        default = "" if parameter.default is parameter.empty else f"={parameter.default!r}"
        yield f"{name}({position}{parameter.name}{default})"


def member_of(owner, name):
    """A method or a property; `None` for what each instance has for itself."""
    if not hasattr(owner, name) and name not in inspect.get_annotations(owner):
        assert re.search(rf"self\.{name}\b.* = ", inspect.getsource(owner)), name
    return getattr(owner, name, None)


def python_names():
    for name in tfg_ir.__all__:
        exported = getattr(tfg_ir, name)
        yield from described(name, exported)
        for member in MEMBERS.get(name, "").split():
            yield from described(f"{name}.{member}", member_of(exported, member))
    for member in MEMBERS["OpPattern"].split():
        yield from described(f"Pattern.{member}", getattr(tfg_ir.OpPattern, member))
    for name in CONSTRUCTED.split():
        yield from parameters(name, getattr(tfg_ir, name))
    for report in (tfg_ir.ExportReport, *(getattr(schema, name) for name in schema.__all__)):
        yield from (f"{report.__name__}[{key}]" for key in report.__annotations__)
    for path, members in MODULES.items():
        module = importlib.import_module(f"tfg_ir.{path}")
        for member in members.split():
            yield from described(f"{path}.{member}", getattr(module, member))
    for name in queries.__all__:
        yield from described(f"queries.{name}", getattr(queries, name))


def flags():
    context = click.Context(tfg)
    for name in tfg.list_commands(context):
        for parameter in tfg.get_command(context, name).params:
            yield from (f"tfg {name} {flag}" for flag in parameter.opts if flag.startswith("-"))
    for name in sorted(PASSES.entries):
        yield from (f"pass {name} {option}".strip() for option in ["", *PASSES.find(name).options])
    rules = [*MODULE_STEPS, *GRAPH_STEPS, *(rule.name for rule in default_rules())]
    yield from (f"rule {name}" for name in rules)


def fields(path, data, is_open=False):
    if isinstance(data, list):
        for item in data:
            yield from fields(path, item)
    elif isinstance(data, dict):
        for key, value in data.items():
            inner = f"{path}.{'*' if is_open else key}"
            yield inner
            yield from fields(inner, value, not is_open and key in NAMED_BY_THE_MODEL)


def json_fields():
    models = {"saved": ROOT / "examples/classifier", "training": ROOT / "examples/training"}
    with tempfile.TemporaryDirectory() as out:
        for command in JSON_COMMANDS:
            words = [word.format(out=out, **models) for word in command.split()]
            with contextlib.redirect_stdout(io.StringIO()) as printed:
                invoke([*words, "--json"])
            yield from fields(f"json {words[0]} ", json.loads(printed.getvalue()))


def surface():
    return sorted({*python_names(), *flags(), *json_fields()})


def test_the_surface_is_as_pinned():
    assert surface() == PINNED.read_text("utf-8").splitlines()


def test_the_manual_lists_every_public_name():
    """Each member must be code in a table, a row or a paragraph that is about its owner."""
    page = (ROOT / "docs" / "api.md").read_text("utf-8")
    parts = re.split(r"\n(?=## |\| `\w+`[^|]*\| \|)", re.sub(r"(?s)```.*?```", "", page))
    words = [set(re.findall(r"\w+", " ".join(re.findall(r"`(.+?)`", part)))) for part in parts]
    assert set(tfg_ir.__all__) <= set().union(*words)
    for owner, members in MEMBERS.items():
        about = set().union(*(found for found in words if owner in found))
        assert set(members.split()) <= about, owner
    for members in (*MODULES.values(), " ".join(schema.__all__)):
        assert any(set(members.split()) <= found for found in words), members


def public_objects():
    for name in tfg_ir.__all__:
        exported = getattr(tfg_ir, name)
        yield name, exported
        for member in MEMBERS.get(name, "").split():
            found = member_of(exported, member)
            if inspect.isfunction(found) or isinstance(
                found, MethodType | property | cached_property
            ):
                yield f"{name}.{member}", found
    for module in (queries, schema):
        yield from ((name, getattr(module, name)) for name in module.__all__)


def test_every_public_name_has_a_docstring():
    def is_written(name, thing):
        # A dataclass and a named tuple make one up from their fields.
        return thing.__doc__ and not thing.__doc__.startswith(f"{name}(")

    assert [name for name, thing in public_objects() if not is_written(name, thing)] == []


def test_type_checkers_see_what_is_exported():
    source = inspect.getsource(tfg_ir)
    seen = re.findall(r"from tfg_ir\.([\w.]+) import (\w+) as \2\n", source)
    assert {name: home for home, name in seen} == tfg_ir._HOMES


def test_every_class_of_a_public_call_is_public():
    source = "".join(path.read_text("utf-8") for path in (ROOT / "src").rglob("*.py"))
    ours = set(re.findall(r"^class (\w+)", source, re.MULTILINE)) - {"Literal"}
    mentioned = set()
    for _, thing in public_objects():
        function = getattr(thing, "fget", None) or getattr(thing, "func", thing)
        if inspect.isroutine(function):
            mentioned.update(re.findall(r"(?<![\w=])[A-Z]\w+", str(inspect.signature(function))))
    assert mentioned & ours <= {*tfg_ir.__all__, *queries.__all__}


def test_an_edit_is_checked_or_says_that_it_is_not():
    verbs = r"set_|add_|remove|erase|drop|keep|detach|place|insert|append|extend|re(order|place)"
    silent = []
    for owner in ("Operation", "Value", "Block", "Region", "Graph", "Function", "Module"):
        for name, method in vars(getattr(tfg_ir, owner)).items():
            is_checked = owner != "Block" and {name, f"{owner}.{name}"} & set(CHECKED.split())
            if re.match(verbs, name) and not is_checked and "Unchecked" not in method.__doc__:
                silent.append(f"{owner}.{name}")
    assert silent == []


def test_the_stub_is_current():
    script = runpy.run_path(str(ROOT / "scripts" / "write_stub.py"))
    assert script["STUB"].read_text("utf-8") == script["stub"](), "run scripts/write_stub.py"


if __name__ == "__main__":
    PINNED.write_text("".join(f"{line}\n" for line in surface()), "utf-8", newline="\n")
