/** Where each rank's steps spend their time, and which rank the others wait for. */

import { get } from "../connection";
import { type Child, h } from "../dom";
import * as format from "../format";
import type { RunDetail, Scalar } from "../rows";
import { pathOf } from "./tab";

export const PARTS = ["data", "compute", "sync"] as const;
type Part = (typeof PARTS)[number];

const MOST_REPORTS = 200;
const MOST_ROWS = 4500;
/** A rank is slow if its own work takes this many times as long as that of the other ranks' median. */
const SLOW = 1.2;

export interface Split {
  from: number;
  to: number;
  ranks: Map<number, Record<Part, number>>;
}

/** Averages the latest reports of the latest attempt. They are fetched whole: thinning keeps extremes, not means. */
export async function fetchSplit(run: RunDetail): Promise<Split | undefined> {
  const all = run.series.filter(({ name }) => name === "time/compute");
  const attempt = Math.max(...all.map((series) => series.attempt));
  const latest = all.filter((series) => series.attempt === attempt);
  const first = latest[0];
  if (!first) return undefined;
  const reports = Math.max(5, Math.min(MOST_REPORTS, Math.floor(MOST_ROWS / PARTS.length / latest.length)));
  const stride = (first.last_step - first.first_step) / Math.max(1, first.points - 1);
  const to = first.last_step;
  const from = Math.max(first.first_step, Math.ceil(to - stride * reports));
  const request = { name: PARTS.map((part) => `time/${part}`), from, to, points: 4 * reports };
  const { scalars } = await get<{ scalars: Scalar[] }>(pathOf(run, "scalars"), request);
  const ranks: Split["ranks"] = new Map();
  for (const { rank } of latest) {
    const own = scalars.filter((row) => row.rank === rank && Number.isFinite(row.value));
    const mean = (part: Part): number => {
      const values = own.filter(({ name }) => name === `time/${part}`).map(({ value }) => Number(value));
      return values.reduce((sum, value) => sum + value, 0) / Math.max(1, values.length);
    };
    if (own.length > 0) ranks.set(rank, { data: mean("data"), compute: mean("compute"), sync: mean("sync") });
  }
  return { from, to, ranks };
}

export function slowRank({ ranks }: Split): { rank: number; factor: number } | undefined {
  const work = [...ranks].map(([rank, { data, compute }]) => ({ rank, seconds: data + compute }));
  const slowest = work.sort((a, b) => a.seconds - b.seconds).pop();
  const usual = work[work.length >> 1];
  if (!slowest || !usual?.seconds || slowest.seconds < SLOW * usual.seconds) return undefined;
  return { rank: slowest.rank, factor: slowest.seconds / usual.seconds };
}

export function verdict(split: Split): string {
  const slow = slowRank(split);
  const steps = `Means over steps ${format.count(split.from)} to ${format.count(split.to)}.`;
  if (!slow) return split.ranks.size > 1 ? `No rank is much slower than the others. ${steps}` : steps;
  return `Rank ${slow.rank} is slow: its data and compute take ${slow.factor.toFixed(1)}× as long as the others'. ${steps}`;
}

export function splitBar(split: Split, rank: number): Child {
  const own = split.ranks.get(rank);
  const longest = Math.max(
    ...[...split.ranks.values()].map(({ data, compute, sync }) => data + compute + sync),
  );
  const piece = (part: Part, seconds: number): Child =>
    h("span", {
      class: part,
      title: `${part}: ${format.duration(seconds)}`,
      style: `width: ${(100 * seconds) / longest}%`,
    });
  return (
    own &&
    h(
      "div",
      { class: "split" },
      PARTS.map((part) => piece(part, own[part])),
    )
  );
}
