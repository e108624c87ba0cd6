-- A run is measured only against runs of the same spec, so that a better learning rate is not taken for scaling.
WITH medians AS (
    SELECT r.spec - 'workers' - 'seed' AS configuration, r.workers,
        percentile_cont(0.5) WITHIN GROUP (ORDER BY r.seconds_to_goal) AS to_goal,
        percentile_cont(0.5) WITHIN GROUP (ORDER BY r.train_seconds / nullif(r.samples, 0)) AS per_sample,
        percentile_cont(0.5) WITHIN GROUP (ORDER BY extract(epoch FROM r.finished_at - r.started_at)) AS duration
    FROM ({{compared}}) AS r
    WHERE r.phase = 'Succeeded' AND r.workers > 0
    GROUP BY 1, 2
), varied AS (
    SELECT *, min(workers) OVER () AS fewest FROM medians
    WHERE configuration IN (SELECT configuration FROM medians GROUP BY 1 HAVING count(*) > 1)
)
SELECT m.workers,
    percentile_cont(0.5) WITHIN GROUP (ORDER BY base.to_goal / nullif(m.to_goal, 0)) AS "to the goal",
    percentile_cont(0.5) WITHIN GROUP (ORDER BY base.per_sample / nullif(m.per_sample, 0)) AS "samples a second",
    percentile_cont(0.5) WITHIN GROUP (ORDER BY base.duration / nullif(m.duration, 0)) AS "whole run",
    m.workers / m.fewest::float8 AS ideal
FROM varied m JOIN varied base ON base.configuration = m.configuration AND base.workers = m.fewest
GROUP BY m.workers, m.fewest ORDER BY m.workers
