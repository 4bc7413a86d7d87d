"""`stridecut explain`, for a model file."""

from pathlib import Path

from stridecut.cli.model_reports import print_report


def explain_model(path: Path, assume: list[str], as_json: bool) -> None:
    from stridecut import models

    print_report(models.explain(path, assume), as_json)
