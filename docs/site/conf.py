"""Sphinx's settings. `make docs` gathers the pages first, with pages.py."""

import re

import rodeo_env

project, release, html_title = "Rodeo", rodeo_env.__version__, f"Rodeo {rodeo_env.__version__}"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "sphinx_copybutton"]
myst_enable_extensions, myst_heading_anchors = ["html_image"], 3
default_role, highlight_language = "literal", "text"
autodoc_default_options = {
    "members": True,
    "inherited-members": "object, tuple, int, list, BaseException, Env, VectorEnv",
}
autodoc_default_options["inherited-members"] += ", VecEnv, BaseCallback, Module, Wrapper, AECEnv, BaseFeaturesExtractor"
autodoc_member_order, autodoc_typehints, autodoc_inherit_docstrings = "bysource", "none", False
napoleon_use_ivar, add_module_names = True, False
html_theme, html_static_path, html_css_files = "furo", ["style.css"], ["style.css"]
html_show_copyright = html_show_sourcelink = html_copy_source = False


def as_rst(app, what, name, thing, options, lines):
    """Docstrings are in Markdown, as editors show them."""
    text = re.sub(r"(?m)^## (.*)", r".. rubric:: \1\n", "\n".join(lines))
    lines[:] = re.sub(r"`([^`\n]+)`(\w?)", lambda found: f"`{found[1]}`" + (found[2] and f"\\ {found[2]}"), text).split(
        "\n"
    )


def setup(app):
    app.connect("autodoc-process-docstring", as_rst)
