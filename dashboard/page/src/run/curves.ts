/** The tab with a chart for each scalar. */

import { Board, passesFilter } from "../chart/board";
import type { Subject } from "../chart/curve";
import { axisControl, scaleControls } from "../chart/settings";
import { apiAddress } from "../connection";
import { type Child, h, update } from "../dom";
import { change, indexIn, query } from "../router";
import type { Message, RunDetail, Value } from "../rows";
import { formatMetric, inOrderOfInterest, isFinished } from "../runs";
import type { View } from "../view";
import { type Choice, download, menu, searchBox, section } from "../widgets";
import { rankCount, rankLegend, rankSource } from "./by_rank";
import { markKeys, marksOf } from "./marks";
import { pathOf } from "./tab";

function reporters(run: RunDetail): Map<string, Set<number>> {
  const ranks = new Map<string, Set<number>>();
  for (const { name, rank } of run.series) ranks.set(name, (ranks.get(name) ?? new Set<number>()).add(rank));
  return ranks;
}

/** The scalars of a finished run that are one number, which makes a poor chart, unless it has no others. */
function reportedOnce(run: RunDetail): Map<string, Value> {
  const points = new Map<string, number>();
  for (const series of run.series) points.set(series.name, (points.get(series.name) ?? 0) + series.points);
  const single = run.series.filter(({ name }) => points.get(name) === 1);
  const apart = isFinished(run) && single.length < run.series.length;
  return new Map(apart ? single.map(({ name, last_value }) => [name, last_value]) : []);
}

function singleValues(values: Map<string, Value>): Child {
  const items = inOrderOfInterest(values.keys())
    .filter(passesFilter)
    .map((name) =>
      h("div", {}, h("dt", {}, name), h("dd", {}, h("b", {}, formatMetric(name, values.get(name))))),
    );
  return items.length > 0 && section("Reported once", null, h("dl", { class: "once" }, items));
}

export class CurvesTab implements View {
  private readonly toolbar = h("div", { class: "toolbar" });
  private readonly board = new Board();
  private readonly values = h("div");
  readonly element = h("div", {}, this.toolbar, this.board.element, this.values);

  constructor(private readonly run: () => RunDetail) {}

  navigate(): void {
    const run = this.run();
    const [ranks, total, marks] = [reporters(run), rankCount(run), marksOf(run)];
    const chosen = query().get("rank") === "all" ? "all" : indexIn("rank");
    const subjectOf = (name: string): Subject => {
      const own = [...(ranks.get(name) ?? [])];
      const rank = own.length > 1 && chosen !== undefined ? chosen : Math.min(...own);
      const note = rank === "all" ? `${own.length} ranks` : own.length > 1 || rank > 0 ? `rank ${rank}` : "";
      return { sources: [rankSource(run, rank, total)], marks, note };
    };
    const once = reportedOnce(run);
    const names = [...ranks]
      .filter(([name, own]) => !once.has(name) && (typeof chosen !== "number" || own.has(chosen)))
      .map(([name]) => name);
    this.board.show(inOrderOfInterest(names, [run.spec?.goal?.metric]), subjectOf);
    update(this.values, singleValues(once));

    const each = Array.from({ length: total }, (_, rank): Choice => [String(rank), `Rank ${rank}`]);
    const choices: Choice[] = [["", "First rank"], ["all", "All ranks"], ...each];
    const csv = download("CSV", apiAddress(pathOf(run, "scalars"), { points: 0, format: "csv" }));
    update(
      this.toolbar,
      searchBox("Filter scalars", "filter"),
      total > 1 && menu("Rank", choices, String(chosen ?? ""), (rank) => change({ rank })),
      axisControl(),
      scaleControls(),
      h("div", { class: "end" }, chosen === "all" && rankLegend(total), markKeys(marks), csv),
    );
  }

  refresh(): void {
    this.board.refresh();
  }

  receive(message: Message): void {
    this.board.receive(message);
  }

  close(): void {
    this.board.close();
  }
}
