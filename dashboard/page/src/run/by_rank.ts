/** Lines that stand for ranks. A rank has the same colour in every chart. */

import type { Source } from "../chart/curve";
import { colorOf } from "../chart/figure";
import { type Child, h } from "../dom";
import type { RunDetail } from "../rows";
import { swatch } from "../widgets";

const MOST_IN_LEGEND = 10;

/** Also counts the ranks that a resized run once had. */
export function rankCount(run: RunDetail): number {
  return run.series.reduce((most, { rank }) => Math.max(most, rank + 1), run.workers);
}

export function rankSource(run: RunDetail, rank: number | "all", total: number): Source {
  const appearance: Source["appearance"] = (one) => ({ label: `rank ${one}`, color: colorOf(one, total) });
  return { run, rank, lines: rank === "all" ? total : 1, appearance };
}

export function rankLegend(total: number): Child {
  const all = Array.from({ length: total }, (_, rank) => rank);
  const ranks =
    total <= MOST_IN_LEGEND ? all : [0, 0.25, 0.5, 0.75, 1].map((share) => Math.round(share * (total - 1)));
  return ranks.map((rank) => h("span", { class: "key" }, swatch(colorOf(rank, total)), `rank ${rank}`));
}
