"""Sphinx's settings. `make docs` gathers the pages first, with pages.py."""

import re

import rodeo_env

project = "Rodeo"
release = rodeo_env.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "sphinx_copybutton"]
default_role = "literal"
highlight_language = "text"
add_module_names = False

myst_enable_extensions = ["html_image"]
myst_heading_anchors = 3

# The members that our classes inherit from these are left out of the reference.
FOREIGN_BASES = (
    "object, tuple, int, list, BaseException, Env, VectorEnv, "
    "VecEnv, BaseCallback, Module, Wrapper, AECEnv, BaseFeaturesExtractor"
)
autodoc_default_options = {"members": True, "inherited-members": FOREIGN_BASES}
autodoc_member_order = "bysource"
autodoc_typehints = "none"
autodoc_inherit_docstrings = False
napoleon_use_ivar = True

html_title = f"Rodeo {release}"
html_theme = "furo"
html_static_path = ["style.css"]
html_css_files = ["style.css"]
html_show_copyright = False
html_show_sourcelink = False
html_copy_source = False


def markdown_to_rst(app, what, name, obj, options, lines):
    """Convert a docstring's lines in place to reStructuredText. Docstrings are in Markdown, as editors show them."""
    text = "\n".join(lines)
    text = re.sub(r"(?m)^## (.*)", r".. rubric:: \1\n", text)
    text = re.sub(r"`([^`\n]+)`(\w?)", _inline_code, text)
    lines[:] = text.split("\n")


def _inline_code(match):
    """Put an escaped space between inline code and a letter that follows it, as reStructuredText requires."""
    code, next_letter = match.groups()
    if next_letter:
        return f"`{code}`\\ {next_letter}"
    return f"`{code}`"


def setup(app):
    """Register the conversion of docstrings with Sphinx."""
    app.connect("autodoc-process-docstring", markdown_to_rst)
