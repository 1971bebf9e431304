"""The few kinds of panel that the dashboards are made of."""

import re
from collections.abc import Sequence

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, timeseries
from grafana_foundation_sdk.models import common as options
from grafana_foundation_sdk.models import dashboard as model

Panel = stat.Panel | timeseries.Panel

_TAG = "triton-rag"
_SOURCE = options.DataSourceRef(type_val="prometheus", uid="${datasource}")
_SERIES = re.compile(r"\b((?:rag|nv)_\w+|up)\b(?:\{([^}]*)\})?")


def rate(series: str) -> str:
    return f"rate({series}[$__rate_interval])"


def quantile(share: float, histogram: str, by: str = "", where: str = "") -> str:
    """Sums the buckets first, so that the result is true of all the chosen servers together."""
    labels = f"le, {by}" if by else "le"
    return f"histogram_quantile({share}, sum by ({labels}) ({rate(f'{histogram}_bucket{{{where}}}')}))"


def percentiles(histogram: str) -> dict[str, str]:
    return {f"p{n}": quantile(n / 100, histogram) for n in (50, 95, 99)}


def warning_from(orange: float, red: float) -> list[tuple[float | None, str]]:
    return [(None, "green"), (orange, "orange"), (red, "red")]


def graph(title: str, description: str, unit: str, queries: dict[str, str], stacked: bool = False) -> Panel:
    """`queries` are by legend."""
    panel = (
        timeseries.Panel()
        .span(12)
        .height(8)
        .min(0)
        .legend(common.VizLegendOptions().show_legend(True).placement(options.LegendPlacement.BOTTOM))
        .tooltip(
            common.VizTooltipOptions()
            .mode(options.TooltipDisplayMode.MULTI)
            .sort(options.SortOrder.DESCENDING)
        )
        .color_scheme(dashboard.FieldColor().mode(model.FieldColorModeId.PALETTE_CLASSIC))
    )
    if stacked:
        panel.stacking(common.StackingConfig().mode(options.StackingMode.NORMAL)).fill_opacity(40)
    for number, (legend, query) in enumerate(queries.items()):
        panel.with_target(_target(query, legend, "ABCDEFGH"[number]).range())
    return panel.title(title).description(description).unit(unit).datasource(_SOURCE)


def tile(
    title: str,
    description: str,
    unit: str,
    query: str,
    *,
    legend: str = "",
    colors: Sequence[tuple[float | None, str]] = ((None, "text"),),
    span: int = 6,
) -> Panel:
    """A figure as it is now. Each color applies from its value upwards."""
    steps = [model.Threshold(value=value, color=color) for value, color in colors]
    return (
        stat.Panel()
        .span(span)
        .height(4)
        .title(title)
        .description(description)
        .unit(unit)
        .datasource(_SOURCE)
        # With no traffic a ratio is NaN, which this drops.
        .with_target(_target(f"({query}) >= 0", legend or title, "A").instant())
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .text_mode(options.BigValueTextMode.VALUE_AND_NAME if legend else options.BigValueTextMode.VALUE)
        .graph_mode(options.BigValueGraphMode.NONE)
        .color_mode(options.BigValueColorMode.VALUE)
        .color_scheme(dashboard.FieldColor().mode(model.FieldColorModeId.THRESHOLDS))
        .thresholds(dashboard.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps(steps))
    )


def board(name: str, title: str, description: str, panels: Sequence[Panel]) -> model.Dashboard:
    servers = (
        dashboard.QueryVariable("instance")
        .label("Server")
        .datasource(_SOURCE)
        .query('label_values(up{job="triton-rag"}, instance)')
        .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .multi(True)
        .include_all(True)
        .all_value(".+")
        .current(model.VariableOption(text="All", value="$__all"))
    )
    links = dashboard.DashboardLink("Dashboards").type(model.DashboardLinkType.DASHBOARDS).tags([_TAG])
    builder = (
        dashboard.Dashboard(title)
        .uid(f"{_TAG}-{name}")
        .description(description)
        .tags([_TAG])
        .time("now-1h", "now")
        .refresh("30s")
        .tooltip(model.DashboardCursorSync.CROSSHAIR)
        .link(links.keep_time(True).include_vars(True))
        .with_variable(dashboard.DatasourceVariable("datasource").label("Prometheus").type("prometheus"))
        .with_variable(servers)
    )
    for number, panel in enumerate(panels, 1):
        builder.with_panel(panel.id(number))
    built = builder.build()
    for link in built.links or ():
        # The builder's default hides the links in a menu.
        link.placement = None
    return built


def _target(query: str, legend: str, name: str) -> prometheus.Dataquery:
    return prometheus.Dataquery().expr(_of_chosen_servers(query)).legend_format(legend).ref_id(name)


def _of_chosen_servers(query: str) -> str:
    def narrow(found: re.Match[str]) -> str:
        matchers = filter(None, ['instance=~"$instance"', found[2]])
        return f"{found[1]}{{{', '.join(matchers)}}}"

    return _SERIES.sub(narrow, query)
