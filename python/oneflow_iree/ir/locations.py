"""A source as an MLIR location: `loc("layer1.conv"("model.py":12:0))`."""

from __future__ import annotations

from iree.compiler import ir

from oneflow_iree.support.errors import Diagnostic, Source


def to_location(source: Source) -> ir.Location:
    # MLIR takes only UTF-8, and a path may be in any encoding.
    file, name = (
        x.encode(errors="backslashreplace").decode() for x in (source.file, source.module_path)
    )
    line = ir.Location.file(file, source.line, 0) if file else ir.Location.unknown()
    return ir.Location.name(name, line) if name else line


def from_location(location: ir.Location) -> Source:
    if isinstance(location, ir.NameLoc):
        line = from_location(location.child_loc)
        return Source(line.file, line.line, location.name_str)
    if isinstance(location, ir.FileLineColLoc):
        return Source(location.filename, location.start_line)
    return Source()


def diagnostics_of(error: ir.MLIRError) -> list[Diagnostic]:
    # A diagnostic's location has the base class, whatever its kind, until it is made again.
    found = [
        Diagnostic(d.message, from_location(ir.Location.from_attr(d.location.attr)))
        for d in error.error_diagnostics
    ]
    return found or [Diagnostic(str(error))]
