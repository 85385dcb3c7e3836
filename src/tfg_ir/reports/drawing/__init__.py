"""Pictures of graphs: a scene of boxes and edges, collapsed to a readable size, in DOT."""

from tfg_ir.reports.drawing.pictures import notebook_display, picture_format, save_picture, to_dot

__all__ = ["notebook_display", "picture_format", "save_picture", "to_dot"]
