-- Grafana shows an annotation's text as HTML.
replace(replace(replace(@1, '&', '&amp;'), '<', '&lt;'), '>', '&gt;')
