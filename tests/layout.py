"""What is cut off or overprinted: `assert layout.faults_at_every_width(page) == []`."""

from pathlib import Path

WIDTHS = (390, 800, 1280)  # a phone, a tablet and a laptop

# Charts follow a change of width within a few frames.
_SETTLED = """() => [...document.querySelectorAll(".js-plotly-plot")]
    .every((chart) => !chart.checkVisibility() || Math.abs(chart.layout.width - chart.clientWidth) < 1)"""
_FRAMES = "async () => { for (let n = 0; n < 3; n++) await new Promise(requestAnimationFrame); }"

_FAULTS = Path(__file__).with_suffix(".js").read_text()


def faults(page):
    """Of the page as it stands, in words. Wait first for what it is to show."""
    page.evaluate(_FRAMES)
    for _ in range(100):
        if page.evaluate(_SETTLED):
            break
        page.evaluate(_FRAMES)
    page.evaluate("scrollTo(0, 0)")  # or a header that sticks would lie over something
    return page.evaluate(_FAULTS)


def faults_at_every_width(page, widths=WIDTHS):
    """The same at each width. The page ends at the size that it had."""
    size, found = page.viewport_size, []
    for width in widths:
        page.set_viewport_size({"width": width, "height": size["height"]})
        found += [f"at {width} px, {fault}" for fault in faults(page)]
    page.set_viewport_size(size)
    return found
