"""One HTML file that holds its text, its plots and their scripts, and fetches nothing.

Every string given to a `Page` is escaped. Bokeh takes `$$…$$` in a plot's title or axis label for
TeX, and a tooltip for HTML, so users' names belong in captions and tables, never in those.
"""

import os
from collections.abc import Iterable, Sequence
from html import escape
from pathlib import Path
from typing import Any

from bokeh.embed import components
from bokeh.models import Axis, BasicTickFormatter, Legend, UIElement, Widget
from bokeh.plotting import figure
from bokeh.resources import Resources

# Okabe and Ito's colours, which colour-blind readers can tell apart.
BLUE, ORANGE, GREEN, RED, GREY, INK = (
    "#0072b2", "#e69f00", "#009e73", "#d55e00", "#8a9099", "#20242a"
)  # fmt: skip

_POLICY = (
    "default-src 'none'; script-src 'unsafe-inline' 'unsafe-eval' blob:; "
    "style-src 'unsafe-inline'; img-src data: blob:"
)
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #20242a; background: white;
       max-width: 1080px; margin: 0 auto; padding: 8px 16px 48px; }
h1 { font-size: 1.5em; margin-bottom: .3em; }
h2 { font-size: 1.15em; margin: 1.6em 0 .3em; }
h1, h2, p, figcaption { overflow-wrap: anywhere; }
p { margin: .4em 0; }
.warning { background: #fff4e0; border-left: 4px solid #e69f00; padding: 8px 12px; }
.table { overflow: auto; max-height: 29em; margin: .6em 0; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { padding: 3px min(20px, 2.5vw) 3px 0; text-align: right; border-bottom: 1px solid #e4e6ea; }
th { position: sticky; top: 0; background: white; vertical-align: bottom; font-weight: 600; }
td { white-space: nowrap; }
.label { text-align: left; white-space: normal; }
.plots { display: grid; gap: 8px 24px; margin: 12px 0;
         grid-template-columns: repeat(auto-fit, minmax(min(100%, 380px), 1fr)); }
.menus { position: sticky; top: 0; z-index: 1; background: white; padding: 4px 8px 4px 0;
         grid-template-columns: 1fr 1fr; }
figure { margin: 0; min-width: 0; }
figcaption { color: #555c66; font-size: .92em; }
"""


def plot(x_label: str, y_label: str = "", height: int = 280, **options: Any) -> figure:
    """Return an empty plot as wide as its place. Glyphs' `legend_label`s line up above it."""
    result = figure(
        height=height,
        sizing_mode="stretch_width",
        x_axis_label=x_label,
        y_axis_label=y_label,
        tools="box_zoom,pan,reset",
        **options,
    )
    result.toolbar.logo, result.toolbar.autohide = None, True
    result.axis.axis_label_text_font_style = "normal"
    result.axis.minor_tick_line_color = None
    result.xaxis.ticker.desired_num_ticks = 4  # so that long labels fit on a phone
    for axis in result.select({"type": Axis}):
        if isinstance(axis.formatter, BasicTickFormatter):
            axis.formatter.update(power_limit_low=-5, power_limit_high=10)
    result.grid.grid_line_color = "#eef0f3"
    legend = Legend(orientation="horizontal", location="top_left", click_policy="hide")
    legend.update(border_line_color=None, padding=0, margin=4, spacing=8, glyph_width=14)
    legend.label_text_font_size = "12px"
    result.add_layout(legend, "above")
    return result


class Page:
    """A page, built from the top down."""

    def __init__(self, title: str) -> None:
        self._title = escape(title)
        self._parts: list[str | UIElement] = [f"<h1>{self._title}</h1>"]

    def heading(self, text: str) -> None:
        self._parts.append(f"<h2>{escape(text)}</h2>")

    def text(self, text: str) -> None:
        self._parts.append(f"<p>{escape(text)}</p>")

    def warning(self, text: str) -> None:
        self._parts.append(f'<p class="warning">{escape(text)}</p>')

    def table(self, header: Sequence[str], rows: Iterable[Sequence[str]], labels: int = 1) -> None:
        """Add a table whose columns after the first `labels` hold numbers."""

        def row(tag: str, cells: Sequence[str]) -> str:
            starts = [f'<{tag} class="label">'] * labels + [f"<{tag}>"] * len(cells)
            pairs = zip(starts, cells, strict=False)
            return f"<tr>{''.join(f'{start}{escape(cell)}</{tag}>' for start, cell in pairs)}</tr>"

        body = row("th", header) + "".join(row("td", cells) for cells in rows)
        self._parts.append(f'<div class="table"><table>{body}</table></div>')

    def plots(self, *captioned: tuple[str, UIElement], pinned: bool = False) -> None:
        """Add plots or widgets, each with its caption: side by side, or stacked if narrow.

        `pinned` ones, such as menus, stay in view as the rest of the page scrolls.
        """
        self._parts.append('<div class="plots menus">' if pinned else '<div class="plots">')
        for caption, element in captioned:
            start = f"<figure><figcaption>{escape(caption)}</figcaption>"
            self._parts += [start, element, "</figure>"]
        self._parts.append("</div>")

    def html(self) -> str:
        elements = [part for part in self._parts if not isinstance(part, str)]
        scripts, places = "", iter(list[str]())
        if elements:
            script, divs = components(elements)
            widgets = any(list(element.select({"type": Widget})) for element in elements)
            library = Resources(
                "inline", components=["bokeh", "bokeh-widgets"] if widgets else ["bokeh"]
            )
            scripts, places = library.render_js() + script, iter(divs)
        body = "\n".join(part if isinstance(part, str) else next(places) for part in self._parts)
        return (
            '<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
            f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">\n'
            '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
            f"<title>{self._title}</title>\n<style>{_STYLE}</style>\n</head>\n"
            f"<body>\n{body}\n{scripts}\n</body>\n</html>\n"
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        Path(path).write_text(self.html(), "utf-8", "replace")
