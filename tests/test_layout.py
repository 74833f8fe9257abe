"""The rules of the source tree that import-linter does not hold."""

import ast
import graphlib
from collections import Counter
from pathlib import Path

import grimp

import trajcode


def test_no_files_import_each_other():
    graph = grimp.build_graph("trajcode", exclude_type_checking_imports=True, cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    graphlib.TopologicalSorter(imports).prepare()


def test_a_class_name_has_one_meaning():
    names = Counter(
        node.name.lstrip("_")
        for file in Path(trajcode.__file__).parent.rglob("*.py")
        for node in ast.parse(file.read_bytes()).body
        if isinstance(node, ast.ClassDef)
    )
    assert [name for name, count in names.items() if count > 1] == []
