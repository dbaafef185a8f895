"""One HTML file that needs no network: the page's template, its scripts, Plotly and the data."""

import json
from importlib.resources import files
from string import Template

from plotly.offline import get_plotlyjs

from crax.report.contents import Report
from crax.report.page.data import page_data

SCRIPTS = ("common.js", "curves.js", "agents.js")


def html(report: Report, trust_code: bool) -> str:
    def asset(name: str) -> str:
        return (files(__package__) / name).read_text("utf-8")

    data = json.dumps(page_data(report, trust_code), separators=(",", ":"), allow_nan=False)
    return Template(asset("page.html")).substitute(
        style=asset("page.css"),
        plotly=get_plotlyjs(),
        data=data.replace("<", r"\u003c"),  # or a label could end the element
        script="\n".join(map(asset, SCRIPTS)),
    )
