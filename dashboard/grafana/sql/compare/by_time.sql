SELECT extract(epoch FROM p.time - m.start)::float8 AS seconds, m.title AS series, {{finite p.value}} AS value
FROM ({{compared_metric}}) AS m, lockstep.thin_by_time(m.uid, m.name, 300, only_rank => m.rank) AS p
ORDER BY 1, m.title, p.step
