-- Hidden columns, from which a link to the run gets a time range that holds all of it.
r.uid,
floor(extract(epoch FROM r.created_at) * 1000 - 2000)::text AS "from",
coalesce(ceil(extract(epoch FROM r.finished_at) * 1000 + 5000)::text, 'now') AS "to"
