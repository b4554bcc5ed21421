"""Self-contained HTML pages. The templates escape every value."""

import base64
import io
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from edge.data.images import to_picture
from edge.files import atomic
from edge.ui.terminal import cell


def data_uri(image: np.ndarray) -> str:
    encoded = io.BytesIO()
    to_picture(image).save(encoded, "PNG")
    return "data:image/png;base64," + base64.b64encode(encoded.getvalue()).decode()


def write_page(path: Path, template: str, **values: Any) -> None:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("edge.ui"), autoescape=True, undefined=jinja2.StrictUndefined
    )
    templates.filters |= {"cell": cell, "data_uri": data_uri}
    with atomic(path) as draft:
        draft.write_text(templates.get_template(template).render(values), "utf-8", "backslashreplace")
