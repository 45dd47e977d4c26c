"""The report as one self-contained HTML file."""

import math
from functools import cache

import jinja2

from kernelproof.validation.report import captions, wording
from kernelproof.validation.report.changes import KINDS
from kernelproof.validation.report.matrix import matrix
from kernelproof.validation.report.model import Report, example_of
from kernelproof.validation.report.page import coverage, plots
from kernelproof.validation.report.page.cases import packed_cases
from kernelproof.validation.report.rows import labels
from kernelproof.validation.report.versions import sources_of, versions_of

_LARGEST_PAGE = 9_000_000  # bytes, so that it can be mailed
_END = "</body>\n</html>\n"


def page(report: Report) -> str:
    bounds, exact = plots.bound_use(report)
    shown = (
        _templates()
        .get_template("page.jinja")
        .render(
            report=report,
            kinds=KINDS,
            matrix=matrix(report),
            emulated={row.column for row in report.rows if row.result.emulated},
            bounds=bounds,
            exact=exact,
            trend=plots.trend(report),
            variants=coverage.variants(report.rows),
            parameters=coverage.parameters(report.rows),
            unexercised={
                r.result.kernel: r.result.unexercised for r in report.rows if r.result.unexercised
            },
            example_of=example_of,
            sources=sources_of(report.runs),
            versions=versions_of(report.runs),
        )
    )
    cases = packed_cases(report, _LARGEST_PAGE - len((shown := wording.printable(shown)).encode()))
    return f'{shown}\n<script type="text/plain" id="packed">{cases}</script>\n{_END}'


@cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__, ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "number": "{:,}".format,
        "percent": "{:.0%}".format,
        "short": "{:.3g}".format,
        "product": math.prod,
        "labels": labels,
        "most_telling": plots.most_telling,
        "heat_map": plots.heat_map,
        "clipped": wording.clipped,
        "counted": wording.counted,
        "duration": wording.duration,
        "setting": captions.setting,
        "when": captions.when,
    }
    return environment
