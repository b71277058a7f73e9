"""The base of every workflow's result."""

from typing import Any


class Result:
    """A typed result. `render` makes its JSON, tables and charts, and is imported only for that."""

    def to_dict(self) -> Any:
        """Convert it to the plain document that the command prints with --json."""
        from mlcli.render.views import make_view

        return make_view(self).json

    def _repr_html_(self) -> str:
        from mlcli.render.notebook import render_notebook

        return render_notebook(self)
