{{filters}}
AND strpos(lower(r.name), lower('${search:percentencode}')) > 0
