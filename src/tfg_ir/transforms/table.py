"""The passes that `tfg optimize --passes` knows."""

from tfg_ir.passes.declaration import PassTable

PASSES = PassTable(
    {
        # The default pipeline, and its steps
        "optimize": ("transforms.optimize:run_default_pipeline", "module"),
        "prune": ("transforms.dce:prune", "module"),
        "resolve-branch": ("transforms.branches:resolve_branches", "module"),
        "inline": ("transforms.inline:inline", "module"),
        "narrow-signature": ("transforms.dead_arguments:narrow_signatures", "module"),
        "remove-identity": ("transforms.identities:remove_identities", "rewriter"),
        "control-edges": ("transforms.identities:simplify_controls", "rewriter"),
        "fold-gate-bias": ("transforms.gate_biases:fold_gate_biases", "rewriter"),
        "merge-duplicates": ("transforms.cse:merge_duplicates", "rewriter"),
        "apply-rules": ("transforms.optimize:run_rules", "module"),
        # Steps of the export to ONNX
        "force-inline": ("transforms.inline:force_inline", "module"),
        "strip-checks": ("transforms.edits.strip_checks:strip_checks", "module"),
        "recognise-layers": ("transforms.onnx_layers:recognise_layers", "module"),
        "nchw": ("transforms.layout:to_channels_first", "module"),
        "recognise-recurrent": ("transforms.recurrent:recognise_recurrent", "module"),
        # Other forms of a graph
        "functionalize": ("transforms.functionalize:functionalize", "module"),
        # The edits
        "bypass-scopes": ("transforms.edits.bypass_scopes:bypass_scopes", "module"),
        "set-inputs": ("transforms.edits.set_inputs:set_inputs", "module"),
        "strip-training": ("transforms.edits.strip_training:strip_training", "module"),
        "widen-floats": ("transforms.edits.widen_floats:widen_floats", "module"),
        "resize-inputs": ("transforms.edits.resize_inputs:resize_inputs", "module"),
        "nhwc": ("transforms.layout:to_channels_last", "module"),
        "shrink-weights": ("transforms.edits.shrink_weights:shrink_weights", "module"),
        "clear-devices": ("transforms.metadata:clear_devices", "module"),
        "strip-default-attrs": ("transforms.default_attributes:omit_default_attrs", "module"),
        # Those that have upstream's names
        "canonicalize": ("transforms.dce:canonicalize", "any"),
        "cse": ("transforms.cse:cse", "any"),
        "strip-debuginfo": ("transforms.metadata:strip_debuginfo", "any"),
        "symbol-dce": ("transforms.symbols:symbol_dce", "module"),
        "symbol-privatize": ("transforms.symbols:symbol_privatize", "module"),
        "tfg-add-default-attrs": ("transforms.default_attributes:add_default_attrs", "any"),
        "tfg-cf-sink": ("transforms.regions.sink:control_flow_sink", "graph"),
        "tfg-consolidate-attrs": ("transforms.type_attributes:consolidate_attrs", "graph"),
        "tfg-constant-folding": ("transforms.folding:constant_folding", "graph"),
        "tfg-cse": ("transforms.cse:tfg_cse", "graph"),
        "tfg-dedupe-hoist-constant": (
            "transforms.hoist_constants:dedupe_and_hoist_constants",
            "module",
        ),
        "tfg-drop-unregistered-output-shapes": ("transforms.metadata:drop_output_shapes", "any"),
        "tfg-eliminate-passthrough-iter-args": (
            "transforms.regions.loop_invariants:eliminate_passthrough_iter_args",
            "module",
        ),
        "tfg-functional-to-region": (
            "transforms.regions.to_regions:functional_to_region",
            "module",
        ),
        "tfg-lift-graph-to-func": ("transforms.lifted_graph:lift_graph_to_func", "module"),
        "tfg-lift-legacy-call": ("transforms.symbols:lift_legacy_call", "module"),
        "tfg-lower-func-to-graph": ("transforms.lifted_graph:lower_func_to_graph", "module"),
        "tfg-name-compress": ("transforms.name_compress:name_compress", "function"),
        "tfg-prepare-attrs-export": ("transforms.type_attributes:prepare_attrs_export", "graph"),
        "tfg-region-to-functional": ("transforms.regions.outline:regions_to_functions", "module"),
        "tfg-remapper": ("transforms.cpu_fusion:remapper", "any"),
        "tfg-shape-inference": ("transforms.type_attributes:shape_inference", "module"),
        "tfg-strip-default-attrs": ("transforms.default_attributes:strip_default_attrs", "any"),
        "tfg-toposort": ("transforms.toposort:toposort", "any"),
    }
)
