/** How the compared runs came out, and how they were set up differently. */

import { type Child, h } from "../dom";
import * as format from "../format";
import { here } from "../router";
import type { Comparison, Run } from "../rows";
import * as runs from "../runs";
import { type Column, section, swatch, table } from "../widgets";

const MOST_METRICS = 3;

/** A run, with what stands for it in charts and tables. */
export interface Entry {
  run: Run & { names: string[] };
  name: string;
  /** The name without what all the runs of a sweep begin with. */
  label: string;
  color: string;
}

/** 1 if more of a metric is better, -1 if less is, and 0 if neither a goal nor its name says. */
function directionOf(name: string, entries: Entry[]): number {
  const goal = entries.map(({ run }) => run.spec?.goal).find((one) => one?.metric === name);
  if (goal) return goal.atLeast === undefined ? -1 : 1;
  if (/(^|[/_])(loss|error|rmse|mse|mae|objective|perplexity)$/.test(name)) return -1;
  return /(^|[/_])(accuracy|acc|auc|mrr|f1|hits@\d+|per_second)$/.test(name) ? 1 : 0;
}

/** A column in which the best of `rivals` is marked, unless they are all equal. */
function contest(
  title: string,
  rivals: Entry[],
  score: (run: Run) => number,
  text: (run: Run) => Child,
): Column<Entry> {
  const scores = rivals.map(({ run }) => score(run)).filter(Number.isFinite);
  const best = Math.max(...scores);
  const decided = scores.some((other) => other < best) || (scores.length === 1 && rivals.length > 1);
  const cell = (entry: Entry): Child =>
    decided && rivals.includes(entry) && score(entry.run) === best
      ? h("mark", { title: "Best" }, text(entry.run))
      : text(entry.run);
  return { title, kind: "number", cell };
}

function costColumns(entries: Entry[]): Column<Entry>[] {
  // A run that failed early or fell short of its goal is cheap, and no winner.
  const arrived = entries.filter(({ run }) => run.seconds_to_goal !== null);
  const rivals = arrived.length > 0 ? arrived : entries.filter(({ run }) => run.phase === "Succeeded");
  const cost = (title: string, of: (run: Run) => number | null, text: (value: number | null) => string) =>
    contest(
      title,
      rivals,
      (run) => -(of(run) ?? NaN),
      (run) => text(of(run)),
    );
  return [
    contest("Time to goal", entries, (run) => -(run.seconds_to_goal ?? NaN), runs.timeToGoal),
    cost("Duration", runs.secondsOf, format.duration),
    cost(
      "CPU-seconds",
      (run) => run.cpu_seconds,
      (value) => format.number(value, 3),
    ),
    cost("Peak memory", (run) => run.peak_memory_bytes, format.bytes),
  ];
}

function removal({ run, label }: Entry, entries: Entry[]): Child {
  const href = here({ run: entries.map((entry) => entry.run.uid).filter((uid) => uid !== run.uid) });
  return (
    entries.length > 1 &&
    h("a", { class: "drop", href, title: "Remove", "aria-label": `Remove ${label}` }, "×")
  );
}

export function outcomes(entries: Entry[], names: string[]): Child {
  const metric = (name: string): Column<Entry> => {
    const direction = directionOf(name, entries) || NaN;
    const score = (run: Run): number => direction * Number(runs.metricOf(run, name));
    return contest(name, entries, score, (run) => runs.formatMetric(name, runs.metricOf(run, name)));
  };
  const columns: Column<Entry>[] = [
    {
      title: "Run",
      cell: ({ run, name, color }) => h("div", { class: "named" }, swatch(color), runs.runLink(run, name)),
    },
    { title: "Phase", cell: ({ run }) => runs.phaseBadge(run) },
    { title: "Workers", kind: "number minor", cell: ({ run }) => format.count(run.workers) },
    ...names.slice(0, MOST_METRICS).map(metric),
    { title: "Step", kind: "number minor", cell: ({ run }) => format.count(run.step) },
    ...costColumns(entries),
    {
      title: h("span", { class: "unseen" }, "Remove"),
      kind: "tick",
      cell: (entry) => removal(entry, entries),
    },
  ];
  return h("div", { class: "short" }, table("Outcomes", columns, entries));
}

export function differences(entries: Entry[], rows: Comparison["differences"]): Child {
  if (rows.length === 0) return section("Differences", "These runs have the same spec and params.");
  type Row = (typeof rows)[number];
  const name = ({ kind, name }: Row): Child => [
    name,
    kind === "param" && h("span", { class: "chip" }, "param"),
  ];
  const values = entries.map(
    ({ label, color }, index): Column<Row> => ({
      title: h("span", { class: "key" }, swatch(color), h("span", { class: "clipped", title: label }, label)),
      kind: "prose",
      cell({ values }) {
        const value = values[index];
        return value == null
          ? h("span", { class: "muted", title: "Not set" }, format.NOTHING)
          : h("code", {}, value);
      },
    }),
  );
  const content = table("Differences", [{ title: "Setting", cell: name }, ...values], rows);
  return section(
    "Differences",
    "Every other field and param is the same.",
    h("div", { class: "short" }, content),
  );
}
