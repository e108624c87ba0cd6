/** What a chart shows, apart from how it is fetched and drawn. */

import * as format from "../format";
import type { Settings } from "./settings";

/** `y` is NaN or infinite where the line has a gap. */
export interface Point {
  x: number;
  y: number;
}

export interface Line {
  label: string;
  /** A CSS colour, which may be a variable. */
  color: string;
  /** In the order of x. */
  points: Point[];
}

export interface Mark {
  x: number;
  kind: "restart" | "checkpoint";
  label: string;
}

export interface Rule {
  y: number;
  kind: "goal" | "limit";
  label: string;
}

export type Unit = "number" | "seconds" | "bytes" | "cores";

export interface Figure {
  lines: Line[];
  marks: Mark[];
  rules: Rule[];
  unit: Unit;
  settings: Settings;
}

const PALETTE_SIZE = 10;

/** Distinct hues for a few lines. Many get a ramp, in which neighbours look alike. */
export function colorOf(index: number, total: number): string {
  if (total <= PALETTE_SIZE) return `var(--line-${index % PALETTE_SIZE})`;
  return `hsl(${Math.round(225 - (285 * index) / total + 360) % 360}, 62%, 52%)`;
}

export function formatValue(value: number, unit: Unit, digits = 4): string {
  if (unit === "seconds") return format.duration(value);
  return unit === "bytes" && Number.isFinite(value) ? format.bytes(value) : format.number(value, digits);
}

export function formatPosition(x: number, settings: Settings): string {
  return settings.axis === "step" ? `step ${format.count(x)}` : `${format.clock(x)} from the start`;
}

/** The index of the point whose x is nearest, or -1 if there are none. */
export function nearest(points: Point[], x: number): number {
  let [low, high] = [0, points.length - 1];
  const xAt = (index: number): number => points[index]?.x ?? NaN;
  while (high - low > 1) {
    const middle = (low + high) >> 1;
    if (xAt(middle) < x) low = middle;
    else high = middle;
  }
  return x - xAt(low) < xAt(high) - x ? low : high;
}

/**
 * A moving average whose weights fall off with the distance along x, not with the count of points. So it is the
 * same for thinned and whole stretches, and leaves a sparse curve nearly alone. Gaps stay gaps.
 */
export function smooth(points: Point[], reach: number): Point[] {
  let [sum, weight, previous] = [0, 0, -Infinity];
  return points.map(({ x, y }) => {
    if (!Number.isFinite(y)) return { x, y };
    const kept = Math.exp((previous - x) / reach);
    [sum, weight, previous] = [sum * kept + y, weight * kept + 1, x];
    return { x, y: sum / weight };
  });
}

/** For those who cannot see the canvas. */
export function describe(figure: Figure): string {
  const points = figure.lines.flatMap((line) => line.points);
  const gaps = points.filter(({ y }) => !Number.isFinite(y)).length;
  const end = points.reduce((most, { x }) => Math.max(most, x), -Infinity);
  return [
    format.plural(figure.lines.length, "line"),
    `${format.plural(points.length, "point")} up to ${formatPosition(end, figure.settings)}`,
    ...(gaps ? [`${format.count(gaps)} not finite`] : []),
    ...figure.marks.filter(({ kind }) => kind === "restart").map(({ label }) => label),
  ].join(", ");
}
