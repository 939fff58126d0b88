"""Declares the table, the template filters and the globals that all pages use."""

from playprint.players.catalog import TRAITS
from playprint.players.labels import find_common_scale, format_trait_label
from playprint_app.runtime.wiring import Feature
from playprint_app.web import tables
lazy from playprint.plots import svg
lazy from playprint_app.runtime.settings import HTMX_INTEGRITY
lazy from playprint_app.web import formatting, pages

FEATURE = Feature(
    tables=tables,
    template_filters=lambda: (
        formatting.format_number,
        formatting.format_decimal,
        formatting.format_percent,
        formatting.format_count,
        formatting.format_duration,
        formatting.format_datetime,
        svg.build_heatmap_paths,
        svg.to_range_percent,
    ),
    template_globals=lambda: {
        "static": pages.get_static_url,
        "svg": svg.load_macros(),
        "TRAITS": TRAITS,
        "format_trait_label": format_trait_label,
        "find_common_scale": find_common_scale,
        "HTMX_INTEGRITY": HTMX_INTEGRITY,
    },
)
