/** Where a run's restarts and checkpoints fall on its charts. */

import type { Mark } from "../chart/figure";
import { readSettings } from "../chart/settings";
import { type Child, h } from "../dom";
import { count } from "../format";
import type { RunDetail } from "../rows";
import { startOf } from "../runs";

export function marksOf(run: RunDetail): Mark[] {
  const byStep = readSettings().axis === "step";
  const place = (step: number, time: string): number =>
    byStep ? step : (Date.parse(time) - startOf(run)) / 1000;
  const starts = new Map<number, number>();
  for (const { attempt, first_step, first_time } of run.series) {
    if (attempt > 0)
      starts.set(attempt, Math.min(starts.get(attempt) ?? Infinity, place(first_step, first_time)));
  }
  return [
    ...[...starts].map(([attempt, x]): Mark => ({ x, kind: "restart", label: `attempt ${attempt} began` })),
    ...run.checkpoints.map(
      ({ step, time }): Mark => ({
        x: place(step, time),
        kind: "checkpoint",
        label: `checkpoint of step ${count(step)}`,
      }),
    ),
  ];
}

export function markKeys(marks: Mark[]): Child {
  return [...new Set(marks.map(({ kind }) => kind))].map((kind) => h("span", { class: `key ${kind}` }, kind));
}
