/** What the list, a run's page and a comparison all say of a run. */

import { type Child, h } from "./dom";
import * as format from "./format";
import { address } from "./router";
import type { Goal, Run, Value } from "./rows";

export const SWEEP_LABEL = "lockstep.dev/sweep";
export const MOST_COMPARED = 50;

export function isFinished(run: Run): boolean {
  return run.phase === "Succeeded" || run.phase === "Failed";
}

export function startOf(run: Run): number {
  return Date.parse(run.started_at ?? run.created_at);
}

export function secondsOf(run: Run): number | null {
  if (!run.started_at || (!run.finished_at && run.phase !== "Running" && run.phase !== "Restarting"))
    return null;
  const seconds = ((run.finished_at ? Date.parse(run.finished_at) : Date.now()) - startOf(run)) / 1000;
  return run.finished_at ? seconds : Math.max(1, Math.round(seconds));
}

export function metricOf(run: Run, name: string): Value | undefined {
  // A metric may be called "constructor".
  return Object.getOwnPropertyDescriptor(run.metrics ?? {}, name)?.value;
}

export function targetOf(goal: Goal): number {
  return goal.atLeast ?? goal.atMost ?? 0;
}

export function boundOf(goal: Goal): string {
  return `${goal.atLeast === undefined ? "≤" : "≥"} ${targetOf(goal)}`;
}

export function formatMetric(name: string, value: Value | undefined): string {
  return name.startsWith("time/") && value != null ? format.duration(Number(value)) : format.number(value);
}

export function isAboutSpeed(name: string): boolean {
  return name.startsWith("time/") || name === "samples_per_second";
}

/** What tells most about learning comes first. */
export function inOrderOfInterest(names: Iterable<string>, goals: (string | undefined)[] = []): string[] {
  const patterns = [
    /^(train\/)?loss$/,
    /^(test|val\w*)\/(?!loss)/,
    /^(test|val\w*)\//,
    /^(?!time\/|samples_per)/,
    /^(?!time\/checkpoint)/,
  ];
  const place = (name: string): number => {
    const index = patterns.findIndex((pattern) => pattern.test(name));
    return goals.includes(name) ? -1 : index < 0 ? patterns.length : index;
  };
  return [...new Set(names)].sort((a, b) => place(a) - place(b) || format.byName(a, b));
}

export function runLink(run: Run, text = run.name): HTMLElement {
  return h("a", { class: "name", href: `/runs/${encodeURIComponent(run.uid)}`, title: run.name }, text);
}

export function phaseBadge(run: Run): HTMLElement {
  return h("span", { class: "phase", "data-phase": run.phase, title: run.message ?? run.phase }, run.phase);
}

export function labelText(key: string, value: string): string {
  return key === SWEEP_LABEL ? `sweep: ${value}` : `${key}=${value}`;
}

export function labelLinks(run: Run, most = Infinity): Child {
  const labels = Object.entries(run.labels ?? {}).sort(
    ([a], [b]) => +(b === SWEEP_LABEL) - +(a === SWEEP_LABEL),
  );
  const rest = labels.slice(most).map(([key, value]) => labelText(key, value));
  const links = labels.slice(0, most).map(([key, value]) => {
    const href = address("/", { label: `${key}=${value}` });
    return h("a", { class: "chip", href, title: "Show the runs with this label" }, labelText(key, value));
  });
  return [links, rest.length > 0 && h("span", { class: "chip", title: rest.join("\n") }, `+${rest.length}`)];
}

export function timeToGoal(run: Run): Child {
  if (run.seconds_to_goal !== null) return format.duration(run.seconds_to_goal);
  return h("span", { class: "muted" }, run.spec?.goal && isFinished(run) ? "not reached" : format.NOTHING);
}
