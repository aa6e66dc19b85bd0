import json
import runpy
import sys
from pathlib import Path

import rowmill
from rowmill import component, option
from rowmill.host import FunctionSource


def load_function(reference):
    path, name = reference.split(":")
    return runpy.run_path(path)[name]


@component
class ReadLines(rowmill.Source):
    """Read a file of JSON Lines."""

    path: str = option("The file, or - for standard input.")

    def open(self, context):
        def rows():
            text = sys.stdin.read() if self.path == "-" else Path(self.path).read_text()
            return map(json.loads, text.splitlines())

        return FunctionSource(rows, Path(self.path).stem).open(context)


@component
class Call(rowmill.Source):
    """Read the rows that a function gives."""

    function: str = option("The function, as file.py:name.")
    runs_user_code = True

    def open(self, context):
        function = load_function(self.function)
        return FunctionSource(function, function.__name__).open(context)
