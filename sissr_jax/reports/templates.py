"""Fills the templates of the pages, which share `base.html` and `style.css`."""

import jinja2

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("sissr_jax.reports", ""),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
)


def render(template: str, **values: object) -> str:
    """Renders a template, named by its path in this folder. The values are HTML-escaped."""
    return _TEMPLATES.get_template(template).render(values)
