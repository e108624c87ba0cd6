-- The value by which a variable knows a name. Grafana's quoting changes ", its macros expand $__ even inside a
-- string, and in a URL it takes All for every option. So any unusual name travels in hex.
CASE WHEN @1 ~ '^(?!All$)[A-Za-z0-9_./-]+$' THEN @1 ELSE '~' || encode(convert_to(@1, 'UTF8'), 'hex') END
