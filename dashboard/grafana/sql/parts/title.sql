-- Names repeat, and Grafana merges options and series that have the same text.
r.namespace || '/' || r.name || ' (' || left(r.uid, 8) || ')'
