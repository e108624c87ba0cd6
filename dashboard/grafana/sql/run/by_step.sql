SELECT p.step, 'rank ' || p.rank AS series, {{finite p.value}} AS value
FROM ({{run_metric}}) AS m, lockstep.thin_by_step(m.run_uid, m.name, m.points) AS p
ORDER BY p.step, p.rank, p.time
