@1 LIKE 'time/%', @1 !~ 'loss', @1 COLLATE "C"
