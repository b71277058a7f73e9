"""The options that ask for columns beside the predictions."""

from typing import Annotated

import typer

Interval = Annotated[
    float | None,
    typer.Option(metavar="LEVEL", help="Add a range that holds the truth this often, such as 0.9."),
]
Explain = Annotated[
    bool, typer.Option("--explain", help="Add each column's part in the prediction, as shap_COL.")
]
Reasons = Annotated[
    int | None, typer.Option(metavar="N", help="Add the N strongest reasons, in words.")
]
ExplainedClass = Annotated[
    str | None,
    typer.Option(
        "--class", metavar="LABEL", help="The class to explain. Default: the positive or first."
    ),
]
