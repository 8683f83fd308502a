"""The Jinja template of the report. Its style fits A4 and Letter paper."""

# Only the charts are marked `safe`: `Chart.add_element` escapes their text.
REPORT_TEMPLATE = """\
{% macro table(columns, rows, kind="") %}
<table class="{{ kind or ("noted" if columns[-1] == "Note" else "plain") }}">
<thead><tr>{% for column in columns %}<th>{{ column }}</th>{% endfor %}</tr></thead>
{% for row in rows %}
<tr>{% for cell in row %}<td>{{ cell }}</td>{% endfor %}</tr>
{% endfor %}
</table>
{%- endmacro %}
{% macro definitions(rows) %}
<dl>{% for heading, text in rows %}<dt>{{ heading }}</dt><dd>{{ text }}</dd>{% endfor %}</dl>
{%- endmacro %}
{% macro name(label) %}
{{ labels.format_label(label) }}
{%- if content.scientific_names.get(label) %} <i>{{ content.scientific_names[label] }}</i>
{%- endif %}
{%- endmacro %}
<!doctype html><html lang="en"><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{{ content.title }}</title><style>
@page { margin: 16mm 15mm; @bottom-right { content: counter(page) " / " counter(pages);
  font: 8pt sans-serif; } }
body { font: 14px/1.45 sans-serif; color: #1f2a24; background: #fff; max-width: 860px;
  margin: 2.5em auto; padding: 0 1em; overflow-wrap: anywhere; print-color-adjust: exact; }
h1 { margin: 0; font-size: 2em; line-height: 1.2; }
h2 { margin: 1.6em 0 0.5em; font-size: 1.3em; border-bottom: 2px solid {{ palette.confirmed }}; }
h3 { font-size: 1em; margin: 0.9em 0 0.1em; }
h2, h3 { break-after: avoid; }
h2 i { font-weight: normal; }
td i { display: block; font-size: 0.9em; overflow-wrap: normal; }
p { margin: 0.4em 0; }
small, figcaption, .hint, dt, th, td i { color: {{ palette.text }}; font-weight: normal; }
figcaption, .hint { font-size: 0.85em; }
dl { display: grid; grid-template-columns: 9em 1fr; gap: 0.25em 1em; margin: 0.5em 0; }
dd { margin: 0; }
table { border-collapse: collapse; width: 100%; margin: 0.7em 0; font-size: 0.93em;
  font-variant-numeric: tabular-nums; }
th, td { text-align: right; padding: 1px 0 1px 9px; border-bottom: 1px solid {{ palette.grid }}; }
th { vertical-align: bottom; border-color: {{ palette.text }}; line-height: 1.2; }
th, td:not(:first-child) { overflow-wrap: normal; }
th:first-child, td:first-child { text-align: left; padding-left: 0; min-width: 10em; }
.plain td:not(:first-child) { white-space: nowrap; }
.noted th:last-child, .noted td:last-child, .text th, .text td { text-align: left; }
.text td, .text td:not(:first-child) { overflow-wrap: anywhere; }
.pair { display: grid; grid-template-columns: 2fr 3fr; gap: 1em; }
.photos { display: grid; grid-template-columns: repeat(4, 1fr); gap: 6px; margin-top: 0.7em; }
figure { margin: 0; }
img { display: block; width: 100%; aspect-ratio: 4 / 3; object-fit: contain; background: #eef1ee; }
svg { display: block; }
.signature { display: grid; grid-template-columns: 2fr 2fr 1fr; gap: 0 2em; }
.signature div { height: 4em; display: flex; align-items: end; border-bottom: 1px solid; }
tr, figure, .pair, .whole { break-inside: avoid; }
@media print { body { font-size: 9.5pt; margin: 0; padding: 0; max-width: none; } }
</style>
<h1>{{ content.title }}</h1>
<p class="hint">Camera-trap survey report. Made with RareCam on {{ today }}.</p>
<h2>Survey</h2>
{{ definitions(totals) }}
<h2>Species</h2>
<table class="plain">
<thead><tr>{% for column in label_columns %}<th>{{ column }}</th>{% endfor %}</tr></thead>
{% for label, row in label_rows %}
<tr><td>{{ name(label) }}</td>{% for cell in row[1:] %}<td>{{ cell }}</td>{% endfor %}</tr>
{% endfor %}
</table>
{% for warning in warnings %}
<p class="hint">{{ warning }}</p>
{% endfor %}
<h2>Method</h2>
{{ definitions(method) }}
<h2>What was left out</h2>
{% if omissions %}
{{ table(("What", "Why"), omissions, "text") }}
{% else %}
<p>Nothing. Every file was scanned and has a date.</p>
{% endif %}
<h2>Stations</h2>
{% for part in station_tables %}
{% if loop.index == 2 %}<h3>Covariates</h3>{% endif %}
{{ table(part.columns, part.rows, "plain" if loop.first else "text") }}
{% endfor %}
{% if season_table.rows %}
<h2>Seasons</h2>
{{ table(season_table.columns, season_table.rows) }}
{% endif %}
{% for section in sections %}
{% set figures = section.figures %}
<div class="whole">
<h2>{{ name(figures.label) }}</h2>
<p>{{ figures.completeness_text or figures.confirmed_count_text + "." }}</p>
{% if content.images.get(figures.label) %}
<div class="photos">{% for image in content.images[figures.label] %}
<figure><img alt="{{ figures.label }}" src="{{ image.data_url }}">
<figcaption>{{ image.caption }}</figcaption></figure>
{% endfor %}</div>
{% endif %}
{% if section.activity_svg %}
<div class="pair">
<div><h3>Activity <small>{{ section.peak }}</small></h3>{{ section.activity_svg | safe }}</div>
<div><h3>Events by {{ figures.period_name }} <small>
<span style="color: {{ palette.confirmed }}">■</span> {{ labels.CONFIRMED_LEGEND }}
<span style="color: {{ palette.unconfirmed }}">■</span> {{ labels.UNVERIFIED_LEGEND }}
</small></h3>{{ section.date_svg | safe }}</div>
</div>
{% endif %}
</div>
{% if section.map_svg %}
<figure><h3>Events by station{% if figures.unmapped_station_count %}
 <small>{{ format_count(figures.unmapped_station_count, "station") }} with no coordinates not shown
{{- "" }}</small>{% endif %}</h3>
{{ section.map_svg | safe }}<figcaption>{{ map_caption }}</figcaption></figure>
{% endif %}
{{ table(section.station_table.columns, section.station_table.rows) }}
{% if section.season_table.rows %}
<div class="whole"><h3>By season</h3>
{{ table(section.season_table.columns, section.season_table.rows) }}
{{ section.season_svg | safe }}</div>
{% endif %}
{% endfor %}
<div class="whole"><h2>Sign-off</h2>
<div class="signature"><div>{{ content.author }}</div><div></div><div></div>
<small>Prepared by</small><small>Signature</small><small>Date</small></div></div>
</html>
"""
