"""All that a model's files hold, whatever their format."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tfg_ir.bundle.metagraph import SERVE, MetaGraph
from tfg_ir.dialect.graphs import Module
from tfg_ir.errors import NotFoundError
from tfg_ir.formats.contents import Contents
from tfg_ir.formats.origin import Origin
from tfg_ir.formats.table import Format
from tfg_ir.ir.collector import free_dropped_models
from tfg_ir.messages import option
from tfg_ir.threads import imports_lazily

if TYPE_CHECKING:
    from tfg_ir.formats.checkpoint.edited import CheckpointEdits

CHECKPOINT_PART = re.compile(r"\.index|\.data-\d+-of-\d+")


@dataclass(eq=False)
class ModelBundle:
    metagraphs: list[MetaGraph]
    format: Format = Format.GRAPHDEF
    """The format that it was read from, which says how much it holds."""
    origin: Origin | None = None
    """Where it was read from, which is where its checkpoint and its side files are."""
    side_files: list[str] = field(default_factory=list)
    """A SavedModel's other files, as `variables/variables.index`; a folder's name ends in `/`.
    They are not read until the model is saved."""
    as_read: Contents = field(default=Contents(()), repr=False)
    """What the file held around its metagraphs."""
    notes: list[str] = field(default_factory=list)
    """What the user should be told of how it was read."""
    checkpoint_edits: CheckpointEdits | None = field(default=None, repr=False)
    """How its variables differ from those on disk. `loader.find_checkpoint` applies this."""

    @property
    def path(self) -> Path | None:
        """The file that held the graph."""
        return None if self.origin is None else self.origin.path

    @property
    def folder(self) -> Path | None:
        """Where the side files are."""
        return self.origin.path.parent if self.origin and self.origin.is_folder else None

    @property
    def name(self) -> str | None:
        """What to call it in a message."""
        location = self.folder or self.path
        return None if location is None else str(location)

    @property
    def checkpoint(self) -> Path | None:
        """The prefix of the checkpoint that goes with it: in its folder, or beside its `.meta`."""
        if {"variables/variables.index", "variables"} & set(self.side_files):
            return self.side_file("variables") / "variables"
        if self.origin and not self.origin.is_folder and self.format.message_name == "MetaGraphDef":
            prefix = self.origin.prefix
            if self.origin.unchanged(f"{prefix.name}.index").is_file():
                return prefix
        return None

    @property
    def has_variables_folder(self) -> bool:
        """Whether its side files include a checkpoint. A frozen model has its source's folder, but
        not the checkpoint there."""
        return any(name.startswith("variables") for name in self.side_files)

    def checkpoint_files(self) -> dict[str, Path]:
        """Return the index and the shards of the model's checkpoint, by what follows the prefix."""
        prefix = self.checkpoint
        if prefix is None:
            return {}
        names = [name for name in sorted(os.listdir(prefix.parent)) if name.startswith(prefix.name)]
        endings = {name.removeprefix(prefix.name): prefix.parent / name for name in names}
        return {end: path for end, path in endings.items() if CHECKPOINT_PART.fullmatch(end)}

    @property
    def modules(self) -> list[Module]:
        return [metagraph.module for metagraph in self.metagraphs]

    def side_file(self, name: str) -> Path:
        """Return the path of a file in the model's folder, unless it has changed since loading."""
        if self.origin is None or not self.origin.is_folder:
            raise NotFoundError(f"the model has no folder in which to find {name!r}")
        return self.origin.unchanged(name)

    def asset(self, name: str) -> Path:
        """Return the path of the file that an `AssetFileDef` names."""
        if self.origin is not None:
            self.origin.find(name)  # refuses an absolute name, which the prefix would hide
        return self.side_file(f"assets/{name}")

    def metagraph(self, tags: str | Iterable[str] | None = None) -> MetaGraph:
        """Return the metagraph with exactly these tags; by default the only one, or else
        `serve`."""
        if tags is None and len(self.metagraphs) == 1:
            return self.metagraphs[0]
        given = tags.split(",") if isinstance(tags, str) else tags
        wanted = {SERVE} if given is None else {tag.strip() for tag in given} - {""}
        for metagraph in self.metagraphs:
            if set(metagraph.tags) == wanted:
                return metagraph
        choices = ", ".join(repr(",".join(metagraph.tags)) for metagraph in self.metagraphs)
        problem = (
            f"the model has several metagraphs; choose one with {option('tags')}"
            if tags is None
            else f"no metagraph has the tags {','.join(sorted(wanted))!r}"
        )
        raise NotFoundError(f"{problem}; the tag sets are: {choices}", file=self.name)

    def with_metagraphs(self, metagraphs: Iterable[MetaGraph]) -> ModelBundle:
        side_files, notes = list(self.side_files), list(self.notes)
        return replace(self, metagraphs=list(metagraphs), side_files=side_files, notes=notes)

    def copy(self) -> ModelBundle:
        free_dropped_models()
        return self.with_metagraphs(metagraph.copy() for metagraph in self.metagraphs)

    def __deepcopy__(self, memo: object) -> ModelBundle:
        return self.copy()

    @imports_lazily
    def __reduce__(self) -> tuple[Any, ...]:
        from tfg_ir.bundle.pickling import dumps

        return _unpickle, (dumps(vars(self)),)


@imports_lazily
def _unpickle(data: bytes) -> ModelBundle:
    from tfg_ir.bundle.pickling import loads

    return ModelBundle(**loads(data))
