{{chosen namespace r.namespace}}
AND {{chosen sweep r.labels->>'lockstep.dev/sweep'}}
AND ARRAY[${phase:sqlstring}]::text[] && ARRAY['*', r.phase]
