-- Whether the variable @1 has @2 among its values. "All" arrives as '*'.
('*' = ANY (ARRAY[${@1:sqlstring}]::text[])
    OR {{key @2}} = ANY (ARRAY[${@1:sqlstring}]::text[]))
