"""The settings of the docs site, which `make docs` builds."""

import covdesc

project, release = "covdesc", covdesc.__version__
extensions = [
    "myst_parser",
    "sphinx.ext.autodoc",
    "sphinx.ext.napoleon",
    "sphinx_gallery.gen_gallery",
]
html_theme = "furo"
html_show_copyright = False
default_role = "code"
myst_heading_anchors = 3
autodoc_typehints = "none"
autodoc_member_order = "bysource"
napoleon_use_ivar = True
napoleon_use_rtype = False
strip_signature_backslash = True  # Or `classes_` would lose its underscore.
sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "gallery",
    "filename_pattern": r"\.py",
    "ignore_pattern": "demo_pictures",
    "abort_on_example_error": True,
    "download_all_examples": False,
    "write_computation_times": False,
}
