SELECT namespace AS __text, {{key namespace}} AS __value FROM lockstep.runs GROUP BY namespace ORDER BY 1
