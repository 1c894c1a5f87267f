"""How objects of the lower layers show themselves in a notebook, without knowing of the reports."""

from collections.abc import Callable
from typing import Any, ClassVar


class Displayable:
    """Shown as its report's words and tables. The package sets `render_html`, from above every layer."""

    render_html: ClassVar[Callable[[Any], str]]

    def _repr_html_(self) -> str:
        return Displayable.render_html(self)
