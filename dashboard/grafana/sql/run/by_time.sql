SELECT p.time, 'rank ' || p.rank AS series, {{finite p.value}} AS value
FROM ({{run_metric}}) AS m,
    lockstep.thin_by_time(m.run_uid, m.name, m.points, $__timeFrom(), $__timeTo()) AS p
ORDER BY p.time, p.rank, p.step
