"""One HTML file that needs no network. Its text and tables stand in it, and scripts draw its charts."""

from jinja2 import Environment, PackageLoader, StrictUndefined
from plotly.offline import get_plotlyjs

from crax.report.contents import Report
from crax.report.page.data import page_data

SCRIPTS = ("common.js", "curves.js", "map.js", "episode.js", "agents.js")


def html(report: Report, trust_code: bool) -> str:
    loader = PackageLoader(__name__, ".")
    templates = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    style, *scripts = (loader.get_source(templates, name)[0] for name in ("page.css", *SCRIPTS))
    data = page_data(report, trust_code)
    return templates.get_template("page.html").render(
        data, data=data, style=style, plotly=get_plotlyjs(), script="\n".join(scripts)
    )
