/** A run's status is written every few seconds and names few scalars. Its series know more, and sooner. */

import type { RunDetail, Scalar, Series } from "../rows";
import { isFinished } from "../runs";

function keyOf({ attempt, rank, name }: Scalar | Series): string {
  return `${attempt} ${rank} ${name}`;
}

/** Brings `series` up to date with new points. False if one belongs to a series that is not there. */
export function absorb(series: Series[], scalars: Scalar[]): boolean {
  const known = new Map(series.map((one) => [keyOf(one), one]));
  for (const scalar of scalars) {
    const one = known.get(keyOf(scalar));
    if (!one || scalar.step < one.last_step) continue;
    Object.assign(one, { last_step: scalar.step, last_value: scalar.value, points: one.points + 1 });
    if (typeof scalar.value !== "number") continue;
    one.min_value = Math.min(one.min_value ?? Infinity, scalar.value);
    one.max_value = Math.max(one.max_value ?? -Infinity, scalar.value);
  }
  return scalars.every((scalar) => known.has(keyOf(scalar)));
}

/** Each scalar's value is that of its latest attempt's lowest rank. A finished run's status stands. */
export function withLatest(run: RunDetail): RunDetail {
  const ordered = [...run.series].sort((a, b) => a.attempt - b.attempt || b.rank - a.rank);
  const latest = Object.fromEntries(ordered.map(({ name, last_value }) => [name, last_value]));
  if (isFinished(run))
    return { ...run, metrics: { ...latest, ...run.metrics }, step: run.step || stepOf(ordered) };
  return { ...run, metrics: { ...run.metrics, ...latest }, step: stepOf(ordered) ?? run.step };
}

function stepOf(ordered: Series[]): number | null {
  const attempt = ordered[ordered.length - 1]?.attempt;
  const steps = ordered.filter((one) => one.attempt === attempt).map(({ last_step }) => last_step);
  return steps.length > 0 ? steps.reduce((a, b) => Math.max(a, b)) : null;
}
