"""One self-contained HTML page. All text is escaped."""

import base64
import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import jaffect
from jaffect import storage


class Table(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[object]]


class Picture(NamedTuple):
    description: str
    png: bytes

    @property
    def width(self) -> int:
        """In the page's pixels, at most. A PNG's header holds its own, which are finer."""
        return round(0.85 * int.from_bytes(self.png[16:20]))

    @property
    def address(self) -> str:
        return "data:image/png;base64," + base64.b64encode(self.png).decode()


@dataclasses.dataclass(frozen=True)
class Section:
    """A heading and what stands under it. A `folded` one opens on a click."""

    title: str
    text: str = ""
    tables: Sequence[Table] = ()
    pictures: Sequence[Picture] = ()
    folded: bool = False


def write(path: Path, title: str, summary: Sequence[str], sections: Sequence[Section]) -> None:
    import jinja2  # Commands that write no report are spared it.

    templates = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True)
    text = templates.get_template("page.html").render(
        title=title, summary=summary, sections=sections, version=jaffect.__version__
    )
    storage.write_text(path, text)
