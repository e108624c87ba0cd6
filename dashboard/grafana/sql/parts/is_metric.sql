{{key @1}} = ANY (ARRAY[${metric:sqlstring}]::text[])
