/** The list's columns: what they show, and how they sort. */

import { type Child, h } from "../dom";
import * as format from "../format";
import { adjust, change, fitsInUrl, query } from "../router";
import type { Facets, Run } from "../rows";
import * as runs from "../runs";
import { type Choice, type Column, menu } from "../widgets";
import { toggled } from "./filters";

const NEWEST_FIRST = "-created_at";
const DEFAULT_METRICS = 2;
/** Stands in the URL for no metric at all, since an absent parameter means the default. */
const NO_METRIC = " ";

export function sortOrder(): string {
  return query().get("sort") ?? NEWEST_FIRST;
}

function sortable(title: string, key: string, kind: string, cell: (run: Run) => Child): Column<Run> {
  const order = sortOrder();
  const sorted = order === key ? "ascending" : order === `-${key}` ? "descending" : undefined;
  const next = sorted === "ascending" || (!sorted && key === "created_at") ? `-${key}` : key;
  const onclick = (): void => change({ sort: next === NEWEST_FIRST ? null : next, offset: null });
  return { title: h("button", { type: "button", class: "sort", title, onclick }, title), kind, sorted, cell };
}

function selection(page: Run[]): Column<Run> {
  const chosen = query().getAll("select");
  const uids = page.map(({ uid }) => uid);
  const all = uids.every((uid) => chosen.includes(uid));
  const others = chosen.filter((uid) => !uids.includes(uid));
  const box = (label: string, checked: boolean, select: string[]): Child => {
    const onchange = (): void => adjust({ select: select.slice(0, runs.MOST_COMPARED) });
    return h("input", { type: "checkbox", "aria-label": label, checked, onchange });
  };
  return {
    title: box("Select all on this page", all, all ? others : [...others, ...uids]),
    kind: "tick",
    cell: (run) => box(`Select ${run.name}`, chosen.includes(run.uid), toggled("select", run.uid)),
  };
}

/** The URL's choice, or else what the runs' goals are about and what is usually watched. */
export function metricColumns(page: Run[]): string[] {
  if (query().has("metric"))
    return query()
      .getAll("metric")
      .filter((name) => name !== NO_METRIC);
  const reporters = new Map<string, number>();
  for (const name of page.flatMap((run) => Object.keys(run.metrics ?? {})).filter(fitsInUrl)) {
    reporters.set(name, (reporters.get(name) ?? 0) + 1);
  }
  const most = [...reporters.values()].reduce((a, b) => Math.max(a, b), 0);
  const common = [...reporters].filter(([, amount]) => amount >= most / 3).map(([name]) => name);
  const goals = page.map((run) => run.spec?.goal?.metric);
  const usual = runs.inOrderOfInterest(common, goals).slice(0, DEFAULT_METRICS);
  const sortedBy = /^-?metric:(.+)/s.exec(sortOrder())?.[1];
  return sortedBy && !usual.includes(sortedBy) ? [...usual, sortedBy] : usual;
}

export function metricMenu(shown: string[], page: Run[], facets: Facets): Child {
  const names = [...shown, ...facets.metrics, ...page.flatMap((run) => Object.keys(run.metrics ?? {}))];
  const choices = runs
    .inOrderOfInterest(new Set(names.filter(fitsInUrl)))
    .slice(0, 500)
    .map((name): Choice => [name, `${shown.includes(name) ? "Hide" : "Show"} ${name}`]);
  const flip = (name: string): void => {
    const next = shown.includes(name) ? shown.filter((other) => other !== name) : [...shown, name];
    change({ metric: next.length > 0 ? next : NO_METRIC });
  };
  return choices.length > 0 && menu("Metric columns", [["", "Columns…"], ...choices], "", flip);
}

function phase(run: Run): Child {
  const restarts = run.restarts ? format.plural(run.restarts, "restart") : "";
  return [
    runs.phaseBadge(run),
    restarts && h("span", { class: "restarts", title: restarts }, `↻${run.restarts}`),
  ];
}

export function columns(page: Run[], metrics: string[], facets: Facets): Column<Run>[] {
  const name = (run: Run): Child => h("div", { class: "named" }, runs.runLink(run), runs.labelLinks(run, 1));
  const created = (run: Run): Child =>
    h("time", { datetime: run.created_at, title: format.moment(run.created_at) }, format.ago(run.created_at));
  const metric = (key: string): Column<Run> =>
    sortable(key, `metric:${key}`, "number", (run) => runs.formatMetric(key, runs.metricOf(run, key)));
  return [
    selection(page),
    sortable("Name", "name", "", name),
    ...(facets.namespaces.length > 1
      ? [sortable("Namespace", "namespace", "minor", (run) => run.namespace)]
      : []),
    sortable("Phase", "phase", "", phase),
    ...metrics.map(metric),
    sortable("Time to goal", "seconds_to_goal", "number", runs.timeToGoal),
    sortable("Step", "step", "number minor", (run) => format.count(run.step)),
    sortable("Workers", "workers", "number minor", (run) => format.count(run.workers)),
    sortable("CPU-seconds", "cpu_seconds", "number minor", (run) => format.number(run.cpu_seconds, 3)),
    sortable("Memory", "peak_memory_bytes", "number minor", (run) => format.bytes(run.peak_memory_bytes)),
    sortable("Duration", "duration", "number minor", (run) => format.duration(runs.secondsOf(run))),
    sortable("Created", "created_at", "number", created),
  ];
}
