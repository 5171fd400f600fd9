"""What the package promises as a whole: its public signatures, and what it imports."""

import ast
import doctest
import functools
import importlib
import inspect
import pickle
import subprocess
import sys
from pathlib import Path

import pytest

import skbayes
from skbayes._utils.stored import Stored

SOURCE = Path(skbayes.__file__).parent
PINNED = Path(__file__).parent / "fixtures" / "public_api.txt"
# In each folder, a part may import only from parts in earlier layers. "*" stands for the parts not named.
LAYERS = {
    "": [
        "_utils",
        "_gaussian",
        "_learners",
        "_gp _linear",
        "_optimize _features _forecast",
        "_bandit _search",
        "*",
        "_compat",
        "__init__",
    ],
    "_gp": [
        "kernels",
        "*",
        "fitting",
        "solvers",
        "model",
        "rows relevance gaps left_out stack",
        "latent",
        "detail",
        "observation classification",
        "forecasting",
        "estimator summary",
        "calculus streaming components explain",
        "regressor classifier",
    ],
    "_linear": [
        "*",
        "priors",
        "solution",
        "doubt",
        "fit",
        "sites coefficients targets unknowns",
        "update summary loo",
        "estimator",
        "regressor classifier",
    ],
    "_forecast": [
        "*",
        "frame",
        "calendar rhythm backtest",
        "columns future",
        "delays",
        "design",
        "rows summary",
        "estimator",
    ],
    "_optimize": ["space", "pareto", "outcomes", "trials", "model", "*"],
    "_search": [
        "*",
        "planning",
        "definition",
        "storing",
        "running",
        "results",
        "run",
        "reporting winner members",
        "estimator",
    ],
    "_bandit": [
        "marginals inputs",
        "rewards",
        "*",
        "state",
        "learning winner",
        "summary",
        "estimator",
        "simulate",
    ],
}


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


def parameters(line):
    """Return a line's positional and keyword-only parameters, each as "name" or "name=default"."""
    if "(" not in line:
        return [], []
    arguments = ast.parse(f"def f({line.partition('(')[2]}: pass").body[0].args
    defaults = [None] * (len(arguments.args) - len(arguments.defaults)) + arguments.defaults

    def spell(names, values):
        pairs = zip(names, values, strict=True)
        return [name.arg + (f"={ast.unparse(value)}" if value else "") for name, value in pairs]

    rest = [f"*{name.arg}=" for name in (arguments.vararg, arguments.kwarg) if name]
    return spell(arguments.args, defaults), spell(arguments.kwonlyargs, arguments.kw_defaults) + rest


def test_every_public_name_and_signature_is_pinned():
    assert set(public_api()) - set(PINNED.read_text().splitlines()) == set()


def test_a_call_that_fitted_a_pinned_signature_still_fits():
    current = {line.partition("(")[0]: line for line in public_api()}
    for line in PINNED.read_text().splitlines():
        (old_positional, old_keywords), (positional, keywords) = map(
            parameters, (line, current[line.partition("(")[0]])
        )
        # A parameter keeps its place and its default. It may gain a default, and a new one must have one.
        assert len(positional) >= len(old_positional), line
        for old, new in zip(old_positional, positional, strict=False):
            assert old in (new, new.partition("=")[0]), line
        added = [*positional[len(old_positional) :], *keywords]
        assert set(old_keywords) <= set(added), line
        assert all("=" in new for new in set(added) - set(old_keywords)), line


@functools.cache
def runtime_imports():
    """Return (importer, imported) for the package's own modules, each as a tuple of names below skbayes."""
    pairs = []
    for file in SOURCE.rglob("*.py"):
        tree = ast.parse(file.read_text(encoding="utf-8"))
        for_types = [n for n in tree.body if isinstance(n, ast.If) and ast.unparse(n.test) == "TYPE_CHECKING"]
        tree.body = [node for node in tree.body if node not in for_types]
        for node in ast.walk(tree):
            if isinstance(node, ast.ImportFrom) and node.module.partition(".")[0] == "skbayes":
                importer = file.relative_to(SOURCE).with_suffix("").parts
                pairs += [(importer, (*node.module.split(".")[1:], name.name)) for name in node.names]
    return pairs


@pytest.mark.parametrize("folder", LAYERS)
def test_imports_run_one_way(folder):
    depths = {part: depth for depth, layer in enumerate(LAYERS[folder]) for part in layer.split()}
    prefix = (folder,) if folder else ()
    wrong = []
    for importer, imported in runtime_imports():
        if importer[: len(prefix)] == imported[: len(prefix)] == prefix:
            source, target = importer[len(prefix)], imported[len(prefix)]
            both_unnamed = source not in depths and target not in depths
            is_earlier = depths.get(target, depths["*"]) < depths.get(source, depths["*"])
            if not (source == target or both_unnamed or is_earlier):
                wrong.append((".".join(importer), ".".join(imported)))
    assert wrong == []


def public_classes():
    modules = [skbayes, skbayes.features, skbayes.kernels]
    exported = [(module, getattr(module, name)) for module in modules for name in module.__all__]
    return [(module, value) for module, value in exported if isinstance(value, type)]


def test_public_classes_pickle_under_their_public_paths_and_with_a_format():
    for module, cls in public_classes():
        assert f"c{module.__name__}\n{cls.__name__}\n".encode() in pickle.dumps(cls, protocol=0)
        assert issubclass(cls, Stored) or cls is skbayes.StoredPart


def test_the_examples_of_public_methods_run():
    # pytest looks for a class's examples in its public module, and passes over methods defined elsewhere.
    runner = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS)
    for _, cls in public_classes():
        for example in doctest.DocTestFinder().find(cls, module=False, globs={}):
            if example.name != cls.__name__:
                assert runner.run(example).failed == 0, example.name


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
