"""Freezing a model."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from tfg_ir.errors import Error
from tfg_ir.formats.files import PathLike
from tfg_ir.freezing.choosing import Tensors
from tfg_ir.freezing.freezer import Frozen, Usage, freeze_package
from tfg_ir.ir.traversal import bulk_allocation
from tfg_ir.model.model import Model
from tfg_ir.passes.context import PassContext


class FrozenModel(Model):
    """A model with no variables, which knows how it is to be called."""

    def __init__(self, frozen: Frozen) -> None:
        super().__init__(frozen.package)
        self.frozen = frozen

    @property
    def usage(self) -> Usage:
        """The inputs, outputs, init nodes and assets, as they were when it was frozen."""
        return self.frozen.usage

    @property
    def notes(self) -> list[str]:
        """What freezing did that the user should know of."""
        return self.package.notes


def freeze(
    model: Model,
    *,
    tags: str | Iterable[str] | None = None,
    signature: str | Iterable[str] | None = None,
    checkpoint: PathLike | None = None,
    inputs: Tensors | None = None,
    outputs: Tensors | None = None,
    optimize: bool = False,
    state_as_io: bool = False,
    saved_model: bool = False,
    on_progress: Callable[[str], None] = lambda step: None,
) -> FrozenModel:
    """A new model in which the variables are constants, cut down to what the outputs need.

    The ends are those of a `signature`, or `inputs` and `outputs` given as names or as
    `{key: name}`. With `state_as_io`, variables that the model writes become inputs and outputs.
    With `saved_model`, the result is made to be saved as one, and by default keeps every signature.
    """
    try:
        with bulk_allocation():
            frozen = freeze_package(
                model.package,
                PassContext(on_progress=on_progress),
                tags=tags,
                signature=signature,
                checkpoint=checkpoint,
                inputs=inputs,
                outputs=outputs,
                state_as_io=state_as_io,
                saved_model=saved_model,
            )
            if optimize:
                _optimize(frozen, on_progress)
    except Error as error:
        error.file = error.file or model.package.name
        raise
    return FrozenModel(frozen)


def _optimize(frozen: Frozen, on_progress: Callable[[str], None]) -> None:
    from tfg_ir.model.optimizing import optimize

    package, usage = frozen.package, frozen.usage
    fed = [*usage.inputs.values(), *usage.assets]
    report = optimize(
        package, inputs=fed, outputs=list(usage.outputs.values()), on_progress=on_progress
    )
    package.notes += report.notes
