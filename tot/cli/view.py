"""`tot view`: turn a saved run into a page or a graph."""

import argparse
import sys
import webbrowser
from pathlib import Path

from tot.base.errors import InputError
from tot.base.outputs import write_output
from tot.base.text import printable
from tot.result import VIEW_BY_SUFFIX, Result

_SUFFIX_BY_VIEW = {view: suffix for suffix, view in reversed(VIEW_BY_SUFFIX.items())}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's arguments."""
    parser.add_argument("run", type=Path, metavar="RUN", help="a file from `tot solve --save`")
    parser.add_argument(
        "-o",
        "--output",
        metavar="FILE",
        help="where to write, or - for standard output (default: beside RUN)",
    )
    parser.add_argument(
        "--format",
        choices=list(dict.fromkeys(VIEW_BY_SUFFIX.values())),
        help="default: by FILE's ending (.mmd, .dot, .graphml), else html",
    )
    parser.add_argument(
        "--max-nodes",
        type=int,
        metavar="N",
        help="for mermaid and dot: only the N nodes nearest to the answer's path",
    )
    parser.add_argument("--open", action="store_true", help="open the file in a browser")


def run(args: argparse.Namespace) -> int:
    """Write the view, and print where it went."""
    view = args.format or VIEW_BY_SUFFIX.get(Path(args.output or "").suffix.lower(), "html")
    if args.max_nodes is not None and view not in ("mermaid", "dot"):
        raise InputError(f"--max-nodes is for mermaid and dot; {view} always holds the whole tree")
    if args.open and args.output == "-":
        raise InputError("--open needs a file; leave out `-o -`")
    options = {} if args.max_nodes is None else {"max_nodes": args.max_nodes}
    text = getattr(Result.load(args.run), f"to_{view}")(**options)
    if args.output == "-":
        sys.stdout.buffer.write(text.encode())
        return 0
    beside = args.run.with_suffix(_SUFFIX_BY_VIEW[view])
    output = Path(args.output or beside)
    if output.is_dir():
        output /= beside.name
    if output.suffix.lower() == ".json" or (output.exists() and output.samefile(args.run)):
        raise InputError(f"{output} may be a saved run; give -o a name such as {beside.name}")
    write_output(output, text)
    print(printable(str(output)))
    if args.open and not webbrowser.open(output.resolve().as_uri()):
        print("No browser was found; open the file yourself.", file=sys.stderr)
    return 0
