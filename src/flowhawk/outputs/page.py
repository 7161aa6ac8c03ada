"""HTML pages that stand alone: style and script inline, and a policy that lets nothing else load or run."""

import base64
import hashlib
from importlib import metadata, resources
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from flowhawk.alerts.sentences import count_text
from flowhawk.outputs import wording
from flowhawk.schema.errors import InputError
from flowhawk.schema.files import whole_file

LONGEST_TEXT = 2000
"""Characters of any one value."""


def _as_text(value: Any) -> Any:
    if isinstance(value, Markup) or not isinstance(value, str):
        return value
    return wording.printable(value[:LONGEST_TEXT]) + ("…" if len(value) > LONGEST_TEXT else "")


class Page:
    """Reads every template at once, as a sensor may lose the right to when it gives up root."""

    def __init__(self, name: str) -> None:
        folder = resources.files("flowhawk.outputs") / "templates"
        texts = {file.name: file.read_text("utf-8") for file in folder.iterdir()}
        environment = jinja2.Environment(
            loader=jinja2.DictLoader(texts),
            autoescape=True,
            finalize=_as_text,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        environment.filters.update(
            number="{:,}".format,
            counted=count_text,
            short=wording.short_number,
            time=wording.time_text,
            duration=wording.duration_text,
            confidence=wording.confidence_text,
        )
        script = texts.get(f"{name}.js", "")
        environment.globals.update(
            style=Markup(texts["page.css"] + texts[f"{name}.css"]),
            script=Markup(script),
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
            version=metadata.version("flowhawk"),
        )
        self._template = environment.get_template(f"{name}.html")

    def render(self, **content: Any) -> bytes:
        return self._template.render(content).encode()


def write_page(page: bytes, path: Path) -> None:
    try:
        with whole_file(path) as draft:
            draft.write_bytes(page)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
