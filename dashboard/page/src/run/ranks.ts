/** The tab that sets the ranks side by side: their steps, their CPU and their memory. */

import { Card } from "../chart/card";
import { Curve, type Subject } from "../chart/curve";
import { colorOf, type Figure, formatValue, type Line, type Rule } from "../chart/figure";
import { readSettings, scaleControls, zoomParameters } from "../chart/settings";
import { apiAddress, get } from "../connection";
import { type Child, h, update } from "../dom";
import * as format from "../format";
import { Loader } from "../loader";
import type { Message, Resource, RunDetail } from "../rows";
import { startOf } from "../runs";
import type { View } from "../view";
import { type Column, download, failure, meter, section, swatch, table } from "../widgets";
import { rankCount, rankLegend, rankSource } from "./by_rank";
import { markKeys, marksOf } from "./marks";
import { fetchSplit, PARTS, type Split, slowRank, splitBar, verdict } from "./split";
import { pathOf } from "./tab";

const POINTS_A_CHART = 3000;

const GAUGES = [
  { title: "CPU cores", unit: "cores", used: "cpu_cores", limit: "cpu_limit_cores" },
  { title: "Memory", unit: "bytes", used: "memory_bytes", limit: "memory_limit_bytes" },
] as const;
type Gauge = (typeof GAUGES)[number];

type Samples = Map<number, Resource[]>;

async function fetchSamples(run: RunDetail): Promise<Samples> {
  const points = Math.max(20, Math.min(400, Math.floor(POINTS_A_CHART / rankCount(run))));
  const request = { points, ...zoomParameters(readSettings(), startOf(run)) };
  const { resources } = await get<{ resources: Resource[] }>(pathOf(run, "resources"), request);
  const samples: Samples = new Map();
  for (const row of resources) {
    if (!samples.has(row.rank)) samples.set(row.rank, []);
    samples.get(row.rank)?.push(row);
  }
  return samples;
}

function gaugeFigure(run: RunDetail, samples: Samples, { unit, used, limit }: Gauge): Figure {
  const total = rankCount(run);
  const lines = [...samples].map(([rank, rows]): Line => {
    const read = rows.filter((row) => row[used] !== null);
    const points = read.map((row) => ({
      x: (Date.parse(row.time) - startOf(run)) / 1000,
      y: Number(row[used]),
    }));
    return { label: `rank ${rank}`, color: colorOf(rank, total), points: points.sort((a, b) => a.x - b.x) };
  });
  const limits = new Set([...samples.values()].flatMap((rows) => rows[rows.length - 1]?.[limit] ?? []));
  const rules = [...limits].map((y): Rule => ({ y, kind: "limit", label: `limit ${formatValue(y, unit)}` }));
  return { lines, marks: marksOf(run), rules, unit, settings: readSettings() };
}

function usage(rows: Resource[], { title, unit, used, limit }: Gauge): Child {
  const values = rows.flatMap((row) => row[used] ?? []);
  if (values.length === 0) return format.NOTHING;
  const value =
    unit === "bytes" ? Math.max(...values) : values.reduce((sum, one) => sum + one) / values.length;
  const most = rows[rows.length - 1]?.[limit];
  const bound = !!most && [
    h("span", { class: "muted" }, ` of ${formatValue(most, unit, 3)}`),
    meter(value / most, `${title} against the limit`),
  ];
  return h(
    "span",
    { class: most && value > 0.9 * most ? "tight" : null },
    formatValue(value, unit, 3),
    bound,
  );
}

function splitColumns(split: Split): Column<number>[] {
  const seconds = PARTS.map(
    (part): Column<number> => ({
      title: h("span", { class: "key" }, h("span", { class: `swatch ${part}` }), part),
      kind: "number",
      cell: (rank) => format.duration(split.ranks.get(rank)?.[part] ?? null),
    }),
  );
  return [{ title: "One step", kind: "fill", cell: (rank) => splitBar(split, rank) }, ...seconds];
}

function rankTable(total: number, samples: Samples, split: Split | undefined): Child {
  const slow = split && slowRank(split)?.rank;
  const name = (rank: number): Child =>
    h(
      "span",
      { class: "key" },
      swatch(colorOf(rank, total)),
      String(rank),
      rank === slow && h("span", { class: "flag" }, "slow"),
    );
  const columns: Column<number>[] = [
    { title: "Rank", cell: name },
    ...(split ? splitColumns(split) : []),
    { title: "Mean CPU cores", kind: "number", cell: (rank) => usage(samples.get(rank) ?? [], GAUGES[0]) },
    { title: "Peak memory", kind: "number", cell: (rank) => usage(samples.get(rank) ?? [], GAUGES[1]) },
  ];
  const ranks = Array.from({ length: total }, (_, rank) => rank);
  // Among many ranks, the one to look at must not need scrolling to.
  if (total > 8) ranks.sort((a, b) => +(b === slow) - +(a === slow));
  return h("div", { class: "short" }, table("Ranks", columns, ranks));
}

export class RanksTab implements View {
  private readonly toolbar = h("div", { class: "toolbar" });
  private readonly overview = h("div");
  private readonly gauges = GAUGES.map((gauge) => ({ gauge, card: new Card(gauge.title) }));
  private readonly steps = h("div", { class: "cards" });
  private readonly stepSection = section("Steps", "Sync includes waiting for slower ranks.", this.steps);
  private readonly curves = new Map<string, Curve>();
  private data: [Samples, Split | undefined] | undefined;
  private zoom = String(readSettings().zoom);
  private readonly loader = new Loader(
    () => Promise.all([fetchSamples(this.run()), fetchSplit(this.run())]),
    (data) => {
      this.data = data;
      this.draw();
    },
    (error) => update(this.overview, failure(error)),
  );
  readonly element = h(
    "div",
    {},
    this.toolbar,
    this.overview,
    section(
      "Resources",
      null,
      h(
        "div",
        { class: "cards pair" },
        this.gauges.map(({ card }) => card.element),
      ),
    ),
    this.stepSection,
  );

  constructor(private readonly run: () => RunDetail) {}

  navigate(): void {
    const run = this.run();
    const [total, marks] = [rankCount(run), marksOf(run)];
    const subject: Subject = { sources: [rankSource(run, "all", total)], marks, note: "" };
    for (const name of PARTS.map((part) => `time/${part}`)) {
      this.curves.get(name)?.configure(subject);
      if (this.curves.has(name) || !run.series.some((series) => series.name === name)) continue;
      const curve = new Curve(name, subject);
      this.curves.set(name, curve);
      this.steps.append(curve.card.element);
    }
    this.stepSection.hidden = this.curves.size === 0;
    const csv = download("CSV", apiAddress(pathOf(run, "resources"), { format: "csv" }));
    update(
      this.toolbar,
      scaleControls(),
      h("div", { class: "end" }, rankLegend(total), markKeys(marks), csv),
    );
    if (String(readSettings().zoom) !== this.zoom) this.loader.now();
    this.zoom = String(readSettings().zoom);
    this.draw();
  }

  refresh(): void {
    this.loader.now();
    for (const curve of this.curves.values()) curve.refresh();
  }

  receive(message: Message): void {
    if (message.type !== "scalars") this.loader.soon();
    for (const curve of this.curves.values()) curve.receive(message);
  }

  close(): void {
    this.loader.cancel();
    for (const part of [...this.gauges.map(({ card }) => card), ...this.curves.values()]) part.close();
  }

  private draw(): void {
    if (!this.data) return;
    const [samples, split] = this.data;
    const note = split
      ? verdict(split)
      : "Report time/data, time/compute and time/sync to see how steps divide.";
    update(this.overview, section("Ranks", note, rankTable(rankCount(this.run()), samples, split)));
    for (const { gauge, card } of this.gauges) card.show(gaugeFigure(this.run(), samples, gauge), null);
  }
}
