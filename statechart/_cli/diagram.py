"""`statechart diagram`."""

from __future__ import annotations

import click

from statechart._analysis.drawing import WRITERS, Format, diagram
from statechart._chart.model import MissingGuard
from statechart._cli.common import json_option, load_chart, missing_guard_option, print_json


@click.command("diagram")
@click.argument("chart")
@click.option("-f", "--format", type=click.Choice(list(WRITERS)), default="mermaid", show_default=True)
@missing_guard_option
@json_option
def diagram_command(chart: str, format: Format, missing_guard: MissingGuard, as_json: bool) -> None:
    """Draw CHART."""
    text = diagram(load_chart(chart, missing_guard), format=format)
    if as_json:
        print_json({"format": format, "diagram": text})
    else:
        click.echo(text.encode(), nl=False)
