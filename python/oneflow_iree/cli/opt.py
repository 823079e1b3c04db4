"""The `oneflow-opt` command: runs passes and the lowering on MLIR, with `mlir-opt`'s habits."""

from __future__ import annotations

import re
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Sequence
from dataclasses import replace

from oneflow_iree.cli.options import file_or_stdout, refuse_to_replace
from oneflow_iree.cli.reporting import (
    CHECK_FAILED,
    PASSED,
    exit_status,
    prepare_streams,
    print_diagnostics,
)
from oneflow_iree.compiler import driver
from oneflow_iree.compiler.config import Config
from oneflow_iree.ir import Graph
from oneflow_iree.ir.parser import parse_graphs
from oneflow_iree.runtime.devices import Device
from oneflow_iree.support.errors import Diagnostic, Error, Source
from oneflow_iree.support.files import decode_text, read_bytes, write_bytes
from oneflow_iree.toolchain import find_toolchain
from oneflow_iree.toolchain.target import TARGET_NAMES, find_target
from oneflow_iree.transforms import PASSES

_SPLIT_MARKER = "// -----"
_OPTIMIZE = "optimize"
_EXPECTATION = re.compile(r"expected-error\s*(?:@\s*([+-]\d+|above|below))?\s*\{\{(.*)\}\}")


def main(argv: Sequence[str] | None = None) -> int:
    prepare_streams()
    arguments = _parser().parse_args(argv)
    return exit_status(lambda: _run(arguments))


def _parser() -> ArgumentParser:
    parser = ArgumentParser(
        prog="oneflow-opt",
        description="Check MLIR in the oneflow dialect, and run passes on it in the order given.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("input", nargs="?", default="-", help="a .mlir file; by default, standard input")
    add(
        "-o", dest="output", type=file_or_stdout, metavar="FILE", help="by default, standard output"
    )
    add(
        "--split-input-file",
        action="store_true",
        help=f"treat each part between '{_SPLIT_MARKER}' lines alone",
    )
    add("--verify-diagnostics", action="store_true", help="check 'expected-error' comments")
    add(
        "--print-ir-after-all",
        "--mlir-print-ir-after-all",
        action="store_true",
        help="print to standard error after each pass",
    )
    add("--print-locations", "--mlir-print-debuginfo", action="store_true", help="show locations")
    add("--print-weights", action="store_true", help="show the values of variables")
    add("--toolchain", help="the IREE to lower for: a version, a name or a folder")
    add("--disable", action="append", default=[], metavar="NAME", help="a fusion or a workaround")
    add(
        "--plain",
        action="store_true",
        help="named linalg ops; no fusion, kernel or barrier of ours",
    )
    add("--target", default="host", help=f"one of {', '.join(TARGET_NAMES)}")

    add = parser.add_argument_group("passes").add_argument
    summaries = {name: declared.effect for name, declared in PASSES.items()}
    for name, summary in {**summaries, _OPTIMIZE: "Run the target's default pipeline."}.items():
        add(f"--{name}", dest="passes", action="append_const", const=name, default=[], help=summary)
    add("--lower-to-linalg", action="store_true", help="Lower to linalg, after all other passes.")
    return parser


def _run(arguments: Namespace) -> int:
    refuse_to_replace(arguments.output, [arguments.input])
    file = "<stdin>" if arguments.input == "-" else arguments.input
    text = decode_text(
        sys.stdin.buffer.read() if arguments.input == "-" else read_bytes(file), file
    )
    config = _config(arguments)
    outputs: list[str] = []
    errors: list[Diagnostic] = []
    for part in _parts(text) if arguments.split_input_file else [text]:
        found: Sequence[Diagnostic] = ()
        try:
            outputs.append(_transform(parse_graphs(part, file), arguments, config))
        except Error as error:
            found = error.diagnostics
        errors += _mismatches(part, file, found) if arguments.verify_diagnostics else found
    if errors and not arguments.verify_diagnostics:
        raise Error(errors)
    if errors:
        print_diagnostics(errors)
        return CHECK_FAILED
    output = f"{_SPLIT_MARKER}\n".join(outputs)
    if arguments.output is None:
        sys.stdout.write(output)
    else:
        write_bytes(arguments.output, output.encode())
    return PASSED


def _config(arguments: Namespace) -> Config:
    find_target(arguments.target)
    device = Device(arguments.target, target=arguments.target)
    toolchain = find_toolchain(arguments.toolchain)
    default = Config(toolchain, disable=arguments.disable, device=device, plain=arguments.plain)
    pipelines = {_OPTIMIZE: default.portable_passes + default.target_passes}
    names = (name for flag in arguments.passes for name in pipelines.get(flag, [flag]))
    return replace(default, passes=tuple(names))


def _parts(text: str) -> Iterator[str]:
    """Each part, after enough empty lines to keep its line numbers."""
    lines_before = 0
    for part in re.split(rf"^{_SPLIT_MARKER}[ \t]*$", text, flags=re.MULTILINE):
        yield "\n" * lines_before + part
        lines_before += part.count("\n")


def _transform(graphs: list[Graph], arguments: Namespace, config: Config) -> str:
    def printed(graph: Graph) -> str:
        return graph.text(arguments.print_locations, arguments.print_weights)

    def dump(name: str, text: str) -> None:
        if arguments.print_ir_after_all:
            print(f"// -----// IR Dump After {name} //----- //\n{text}", file=sys.stderr)

    def dump_graph(name: str, graph: Graph) -> None:
        dump(name, printed(graph))

    driver.verify(graphs)
    after_pass = dump_graph if arguments.print_ir_after_all else None
    if config.passes:
        graphs = [driver.optimize(graph, config, after_pass) for graph in graphs]
    if not arguments.lower_to_linalg:
        return "".join(map(printed, graphs))
    linalg = driver.lower(graphs, config).text(arguments.print_locations).rstrip("\n") + "\n"
    dump("lower-to-linalg", linalg)
    return linalg


def _mismatches(text: str, file: str, found: Sequence[Diagnostic]) -> list[Diagnostic]:
    """The `// expected-error {{text}}` comments that no error meets, and the errors without one."""
    unexpected, missing = list(found), []
    for line, wanted in _expectations(text):
        matching = (d for d in unexpected if d.source.line == line and wanted in d.message)
        if (match := next(matching, None)) is None:
            missing.append(
                Diagnostic(f'expected error "{wanted}" was not produced', Source(file, line))
            )
        else:
            unexpected.remove(match)
    return missing + [Diagnostic(f"unexpected error: {d.message}", d.source) for d in unexpected]


def _expectations(text: str) -> Iterator[tuple[int, str]]:
    matches = [_EXPECTATION.search(line) for line in text.split("\n")]
    for index, match in enumerate(matches):
        if match is None:
            continue
        target = index
        if match[1] in ("above", "below"):
            while 0 <= target < len(matches) and matches[target]:
                target += 1 if match[1] == "below" else -1
        else:
            target += int(match[1] or 0)
        yield target + 1, match[2]
