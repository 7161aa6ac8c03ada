"""HTML pages that stand alone: style and script inline, and a policy that lets nothing else load or run."""

import base64
import hashlib
from collections.abc import Sequence
from importlib import metadata, resources
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from flowhawk.outputs import wording
from flowhawk.outputs.flow_rows import flow_rows
from flowhawk.schema.errors import InputError
from flowhawk.schema.families import ALERT_FAMILIES, BENIGN, SKIPPED
from flowhawk.schema.files import whole_file
from flowhawk.schema.text import count_text, some_text

LONGEST_TEXT = 2000
"""A value is cut off after this many characters."""
_COLOURS = (*ALERT_FAMILIES[:8], None, *ALERT_FAMILIES[8:])
"""In the order of the style sheet's colours. The ninth is the grey of all other families."""


def _as_text(value: Any) -> Any:
    if isinstance(value, Markup) or not isinstance(value, str):
        return value
    return wording.printable(value[:LONGEST_TEXT]) + ("…" if len(value) > LONGEST_TEXT else "")


def _colour(verdict: str) -> str:
    """The style sheet's class. A user's own family name never becomes one."""
    if verdict in (BENIGN, SKIPPED):
        return verdict
    return f"c{_COLOURS.index(verdict)}" if verdict in _COLOURS else "c8"


def _hash(text: str) -> str:
    return base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()


class Page:
    """Reads every template at once, since a sensor may be unable to read them once it has given up root.

    `parts` names further style sheets and scripts, `packages` those with more templates, and `pages` the templates
    to compile now.
    """

    def __init__(
        self, name: str, parts: Sequence[str] = (), packages: Sequence[str] = (), pages: Sequence[str] = ()
    ) -> None:
        folders = (resources.files(package) / "templates" for package in ("flowhawk.outputs", *packages))
        texts = {file.name: file.read_text("utf-8") for folder in folders for file in folder.iterdir()}
        self._name = name
        self._environment = jinja2.Environment(
            loader=jinja2.DictLoader(texts),
            autoescape=True,
            finalize=_as_text,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            auto_reload=False,
        )
        self._environment.filters.update(
            number="{:,}".format,
            counted=count_text,
            short=wording.short_number,
            time=wording.time_text,
            span=wording.span_text,
            duration=wording.duration_text,
            confidence=wording.confidence_text,
            share=wording.share_text,
            some=some_text,
            severity=wording.SEVERITIES.get,
            colour=_colour,
            flow_rows=flow_rows,
        )
        style, script = (
            "".join(texts.get(f"{part}.{kind}", "") for part in ("page", *parts, name)) for kind in ("css", "js")
        )
        self.style_hash, self.script_hash = _hash(style), _hash(script)
        self._environment.globals.update(
            style=Markup(style),
            script=Markup(script),
            script_hash=self.script_hash,
            version=metadata.version("flowhawk"),
        )
        for page in name, *pages:
            self._environment.get_template(f"{page}.html")

    def render(self, template: str = "", /, **content: Any) -> bytes:
        return self._environment.get_template(f"{template or self._name}.html").render(content).encode()


def write_page(page: bytes, path: Path) -> None:
    try:
        with whole_file(path) as draft:
            draft.write_bytes(page)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
