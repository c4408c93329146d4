"""Holds the rule of the layout that import-linter cannot see."""

import ast

from gateway.wires import WIRES
from tests.support.installs import ROOT

CLOUDS = {"bedrock"}  # also the name of a cloud, whose credentials and hosts are not the wire's


def test_no_code_outside_the_wires_tests_a_wires_name():
    found = []
    for path in (ROOT / "gateway").rglob("*.py"):
        if "wires" not in path.relative_to(ROOT).parts:
            tests = [n for n in ast.walk(ast.parse(path.read_text())) if isinstance(n, ast.Compare)]
            values = {
                n.value for test in tests for n in ast.walk(test) if isinstance(n, ast.Constant)
            }
            found += [(path.name, name) for name in values & WIRES.keys() - CLOUDS]
    assert found == []
