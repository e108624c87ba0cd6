-- An array, since a variable that has no options expands to nothing.
(ARRAY[${run:sqlstring}]::text[])[1]
