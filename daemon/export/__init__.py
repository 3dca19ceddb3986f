"""Exporting a study: aligned meshes, template meshes, depth maps, a table and a contact sheet."""

from typing import TYPE_CHECKING

from nasion.pipeline.support.lazy import lazy_exports

if TYPE_CHECKING:
    from nasion.daemon.export.run import Export, export
    from nasion.daemon.export.sources import ExportInput
    from nasion.daemon.export.updating import ExportedScan

__all__ = ["Export", "ExportInput", "ExportedScan", "export"]
__getattr__, __dir__ = lazy_exports(
    __name__, {"run": ["Export", "export"], "updating": ["ExportedScan"], "sources": ["ExportInput"]}
)
