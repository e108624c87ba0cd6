-- The value by which a variable knows a name. Grafana's quoting changes " and its macros expand $__ even inside
-- a string, so a name with any unusual character travels in hex.
CASE WHEN @1 ~ '^[A-Za-z0-9_./-]+$' THEN @1 ELSE '~' || encode(convert_to(@1, 'UTF8'), 'hex') END
