SELECT p.step, m.title AS series, {{finite p.value}} AS value
FROM ({{compared_metric}}) AS m, lockstep.thin_by_step(m.uid, m.name, 300, only_rank => m.rank) AS p
ORDER BY p.step, m.title, p.time
