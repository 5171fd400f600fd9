"""Sphinx settings."""

import skbayes

project = "skbayes"
release = version = skbayes.__version__
copyright = "the skbayes developers"

extensions = [
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx.ext.mathjax",
    "numpydoc",
    "sphinx_gallery.gen_gallery",
]
templates_path = ["_templates"]
exclude_patterns = ["_build", "_templates"]
html_theme = "furo"
html_title = "skbayes"

autodoc_typehints = "none"
numpydoc_show_class_members = False
sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "gallery",
    "filename_pattern": r"\.py$",
    "within_subsection_order": "FileNameSortKey",
    "abort_on_example_error": True,
    "download_all_examples": False,
    "write_computation_times": False,
}


def skip_plumbing(app, what, name, obj, skip, options):
    """Leave out the methods that scikit-learn adds to every estimator; its own manual has them."""
    inherited = name in ("get_metadata_routing", "get_params", "set_params", "set_callbacks", "set_output")
    return skip or inherited or (name.startswith("set_") and name.endswith("_request"))


def unlink_foreign(app, env, node, text):
    """Inherited docstrings point into scikit-learn's glossary and guide; show those links as plain text."""
    if node["reftype"] == "term" or node["reftarget"] in ("metadata_routing", "r2_score"):
        return text


def setup(app):
    app.connect("missing-reference", unlink_foreign)
    app.connect("autodoc-skip-member", skip_plumbing)
