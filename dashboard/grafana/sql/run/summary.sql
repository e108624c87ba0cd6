SELECT r.name AS "Run",
    {{outcome}},
    r.message AS "Message",
    {{link}}
FROM lockstep.runs r WHERE r.uid = {{run}}
