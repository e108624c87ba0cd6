SELECT r.* FROM lockstep.runs r
WHERE ARRAY[${runs:sqlstring}]::text[] && ARRAY['*', r.uid]
    AND {{filters}}
ORDER BY r.created_at DESC, r.uid LIMIT 50
