SELECT name AS __text, {{key name}} AS __value FROM lockstep.series
WHERE run_uid = {{run}}
GROUP BY name ORDER BY {{metric_order name}}
