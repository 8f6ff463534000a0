"""Reads a bank file with its reader from PyPI, and prints the lines found and the seconds taken."""

import sys
import time
from importlib import import_module
from pathlib import Path


def main(kind: str, path: Path) -> None:
    reader = import_module({"bai2": "bai2.bai2", "ofx": "ofxparse"}.get(kind, kind))
    started = time.perf_counter()
    if kind == "mt940":
        lines = len(reader.parse(path.read_text()))
    elif kind == "bai2":
        groups = reader.parse_from_string(path.read_text()).children
        lines = sum(
            len(account.children) for group in groups for account in group.children
        )
    else:
        with path.open("rb") as file:
            accounts = reader.OfxParser.parse(file).accounts
        lines = sum(len(account.statement.transactions) for account in accounts)
    print(lines, time.perf_counter() - started)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
