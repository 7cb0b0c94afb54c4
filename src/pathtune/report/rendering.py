"""Renders a page that holds all its figures and images."""

import base64
import io
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from jinja2 import DictLoader, Environment, StrictUndefined
from matplotlib.figure import Figure
from PIL import Image

from pathtune.report.style import STYLE

THUMBNAIL_SIZE = 128


def render_page(template: Path, output: Path, **values: Any) -> None:
    paths = (
        Path(__file__).with_name("base.html"),
        Path(__file__).with_name("sections.html"),
        template,
    )
    loader = DictLoader({path.name: path.read_text(encoding="utf-8") for path in paths})
    environment = Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    environment.filters["percent"] = lambda fraction: "–" if fraction is None else f"{fraction:.1%}"
    page = environment.get_template(template.name).render(**values)
    output.write_text(page, encoding="utf-8", errors="backslashreplace")


def draw_figures[T](
    plots: Mapping[str, Callable[[T], Figure | None]], data: T, directory: Path | None
) -> dict[str, str]:
    """The data URI of each figure. With a `directory`, each is also saved there as NAME.png."""
    uris = {}
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        for name, plot in plots.items():
            if (figure := plot(data)) is None:
                continue
            figure.savefig(file := io.BytesIO(), format="png", dpi=130)
            uris[name] = _format_data_uri("png", file)
            if directory:
                directory.mkdir(parents=True, exist_ok=True)
                (directory / f"{name}.png").write_bytes(file.getvalue())
            if name == "confusion_matrix":
                # It shows class names, for which Matplotlib's font may lack the letters.
                figure.savefig(file := io.BytesIO(), format="svg", metadata={"Date": None})
                uris[name] = _format_data_uri("svg+xml", file)
    return uris


def render_thumbnail(pixels: np.ndarray, heat_map: np.ndarray | None = None) -> str:
    """The data URI of an image, with its heat map beside it if there is one."""
    size = THUMBNAIL_SIZE, THUMBNAIL_SIZE
    image = Image.fromarray(pixels).resize(size, Image.Resampling.BICUBIC)
    if heat_map is not None:
        smooth = np.asarray(Image.fromarray(heat_map).resize(size, Image.Resampling.BICUBIC))
        colours = Image.fromarray(matplotlib.colormaps["inferno"](smooth.clip(0, 1), bytes=True))
        overlay = Image.blend(image.convert("L").convert("RGB"), colours.convert("RGB"), 0.6)
        image = Image.fromarray(np.hstack([np.asarray(image), np.asarray(overlay)]))
    image.save(file := io.BytesIO(), "JPEG", quality=88)
    return _format_data_uri("jpeg", file)


def _format_data_uri(kind: str, file: io.BytesIO) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"
