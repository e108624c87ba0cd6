SELECT {{title}} AS "Run",
    {{outcome}},
    {{link}}
FROM ({{compared}}) AS r
ORDER BY r.created_at DESC, r.uid
