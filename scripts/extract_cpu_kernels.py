"""Write the dtypes for which the installed TensorFlow has a CPU kernel of each op.

Each line of the file is an op, then one field for each group of kernels. A field such as
`T=6,Tidx=208` gives, for each constrained attribute, a hexadecimal mask of `DataType` numbers.
"""

from collections import defaultdict
from pathlib import Path

from tensorflow.python.framework import kernels

TARGET = Path(__file__).parent.parent / "src/tfg_ir/ops/kernels/cpu_dtypes.txt"

Constraints = tuple[tuple[str, int], ...]


def merged_along(groups: set[Constraints], attribute: str) -> set[Constraints]:
    """Join the groups that differ only in one attribute."""
    masks: dict[Constraints, int] = defaultdict(int)
    result = set()
    for group in groups:
        if attribute in dict(group):
            masks[tuple(pair for pair in group if pair[0] != attribute)] |= dict(group)[attribute]
        else:
            result.add(group)
    return result | {tuple(sorted((*rest, (attribute, mask)))) for rest, mask in masks.items()}


def main() -> None:
    by_op: dict[str, set[Constraints]] = defaultdict(set)
    for kernel in kernels.get_all_registered_kernels().kernel:
        if kernel.device_type == "CPU" and not kernel.label:
            pairs = (
                (constraint.name, sum(1 << n for n in set(constraint.allowed_values.list.type)))
                for constraint in kernel.constraint
                if constraint.allowed_values.list.type
            )
            by_op[kernel.op].add(tuple(sorted(pairs)))
    lines = []
    for op, groups in sorted(by_op.items()):
        for attribute in sorted({name for group in groups for name, _ in group}):
            groups = merged_along(groups, attribute)
        if () not in groups:
            fields = (",".join(f"{name}={mask:x}" for name, mask in g) for g in sorted(groups))
            lines.append(f"{op} {' '.join(fields)}\n")
    TARGET.write_text("".join(lines))


if __name__ == "__main__":
    main()
