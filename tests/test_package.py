"""What the package promises as a whole: its public signatures, and what it imports."""

import ast
import importlib
import inspect
import subprocess
import sys
from pathlib import Path

import pytest

import skbayes

SOURCE = Path(skbayes.__file__).parent
PINNED = Path(__file__).parent / "fixtures" / "public_api.txt"
# A part may import from those in earlier layers alone. kernels.py, the public face of _gp, counts as it.
LAYERS = [
    {"_typing"},
    {"_random", "_report", "_state"},
    {"_gaussian", "_network"},
    {"_gp", "kernels"},
    {"_regressor", "_optimize"},
    {"_linear", "_gp_regressor", "_features", "_neural"},
    {"_bandit", "_search"},
    {"__init__", "features", "plot"},
]


def describe(name, function):
    signature = inspect.signature(function)
    bare = [p.replace(annotation=p.empty) for p in signature.parameters.values() if p.name != "self"]
    return f"{name}{inspect.Signature(bare)}"


def public_api():
    for module_name in ["skbayes", "skbayes.features", "skbayes.kernels", "skbayes.plot"]:
        module = importlib.import_module(module_name)
        for name in module.__all__:
            value = getattr(module, name)
            yield describe(f"{module_name}.{name}", value)
            own_classes = [c for c in getattr(value, "__mro__", []) if c.__module__.startswith("skbayes")]
            for member in sorted({m for c in own_classes for m in vars(c) if not m.startswith("_")}):
                path, attribute = f"{module_name}.{name}.{member}", getattr(value, member)
                # scikit-learn generates the set_*_request methods from the signatures above.
                if not (member.startswith("set_") and member.endswith(("_request", "_output"))):
                    yield describe(path, attribute) if callable(attribute) else path


def test_public_names_and_signatures_are_the_pinned_ones():
    assert list(public_api()) == PINNED.read_text().splitlines()


@pytest.mark.parametrize("part", sorted({path.stem for path in SOURCE.iterdir()} - {"__pycache__", "py"}))
def test_imports_run_one_way(part):
    depth = next(i for i, layer in enumerate(LAYERS) if part in layer)
    files = list((SOURCE / part).glob("*.py")) or [SOURCE / f"{part}.py"]
    nodes = [node for file in files for node in ast.walk(ast.parse(file.read_text(encoding="utf-8")))]
    modules = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    imported = {module.split(".")[1] for module in modules if module.startswith("skbayes.")}
    own = LAYERS[depth] if "_gp" in LAYERS[depth] else {part}
    assert imported <= own.union(*LAYERS[:depth])


def test_importing_loads_no_extra():
    script = """
import sys, sklearn.model_selection
before = set(sys.modules)
import skbayes, skbayes.features, skbayes.kernels
print(*{name.split(".")[0] for name in set(sys.modules) - before})
"""
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert "skbayes" in loaded.split()
    assert not {"matplotlib", "pandas", "polars", "dask", "distributed"} & set(loaded.split())
