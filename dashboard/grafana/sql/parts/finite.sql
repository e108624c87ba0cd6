-- NULL is drawn as a gap.
CASE WHEN abs(@1) < 'Infinity' THEN @1 END
