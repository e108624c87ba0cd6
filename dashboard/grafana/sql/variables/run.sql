-- No limit: Grafana replaces a value that is not among the options, so a link to an old run would show another.
SELECT {{title}} AS __text, r.uid AS __value FROM lockstep.runs r
WHERE {{filters}}
ORDER BY r.created_at DESC, r.uid
