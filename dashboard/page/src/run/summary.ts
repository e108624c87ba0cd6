/** The top of a run's page: whether it learns, how far it is, and what it has cost. */

import { type Child, h } from "../dom";
import * as format from "../format";
import type { Goal, RunDetail } from "../rows";
import * as runs from "../runs";
import { meter } from "../widgets";

function tile(title: Child, value: Child, note: Child, kind = ""): Child {
  const parts = [h("dt", {}, title), h("dd", { class: "value" }, value), h("dd", { class: "muted" }, note)];
  return h("div", { class: `tile ${kind}` }, parts);
}

function extremes(run: RunDetail, name: string): { least: number; most: number } {
  const own = run.series.filter((series) => series.name === name);
  return {
    least: Math.min(...own.map(({ min_value }) => min_value ?? Infinity)),
    most: Math.max(...own.map(({ max_value }) => max_value ?? -Infinity)),
  };
}

/** The meter runs from the worst value so far to the target. */
function goalTile(run: RunDetail, goal: Goal): Child {
  const value = runs.metricOf(run, goal.metric);
  const { least, most } = extremes(run, goal.metric);
  const worst = goal.atLeast === undefined ? most : least;
  const reached = run.seconds_to_goal !== null;
  const share = reached ? 1 : (Number(value) - worst) / (runs.targetOf(goal) - worst) || 0;
  const shown = [format.number(value), h("small", {}, `goal ${runs.boundOf(goal)}`)];
  return tile(goal.metric, shown, meter(share, "Progress to the goal"), reached ? "goal reached" : "goal");
}

function metricTile(run: RunDetail, name: string): Child {
  const { least, most } = extremes(run, name);
  const range = least < most && `range ${runs.formatMetric(name, least)} to ${runs.formatMetric(name, most)}`;
  return tile(name, runs.formatMetric(name, runs.metricOf(run, name)), range);
}

function tiles(run: RunDetail): Child {
  const goal = run.spec?.goal;
  const names = runs.inOrderOfInterest(run.series.map(({ name }) => name));
  const watched = names
    .filter((name) => name !== goal?.metric && !runs.isAboutSpeed(name))
    .slice(0, goal ? 1 : 2);
  const rate = runs.metricOf(run, "samples_per_second");
  const started = run.started_at ? `from ${format.moment(run.started_at)}` : "not started";
  const workers = format.plural(run.workers, "worker");
  const outlook =
    run.seconds_to_goal !== null ? "from the first step" : !runs.isFinished(run) && "not there yet";
  return [
    goal && [goalTile(run, goal), tile("Time to goal", runs.timeToGoal(run), outlook)],
    watched.map((name) => metricTile(run, name)),
    tile("Step", format.count(run.step), rate !== undefined && `${format.number(rate)} samples/s`),
    tile("Duration", format.duration(runs.secondsOf(run)), started),
    tile("CPU-seconds", format.number(run.cpu_seconds, 3), `on ${workers}`),
    tile("Peak memory", format.bytes(run.peak_memory_bytes), "of one worker"),
  ];
}

export function summary(run: RunDetail): Child {
  const namespace = h(
    "a",
    { class: "muted", href: `/?namespace=${encodeURIComponent(run.namespace)}` },
    run.namespace,
  );
  const restarts =
    !!run.restarts && h("span", { class: "restarts" }, `↻ ${format.plural(run.restarts, "restart")}`);
  return [
    h(
      "div",
      { class: "heading" },
      h("h1", {}, namespace, h("span", { class: "muted" }, " / "), run.name),
      runs.phaseBadge(run),
      restarts,
      runs.labelLinks(run),
      h("code", { class: "end muted minor", title: "UID" }, run.uid),
    ),
    h(
      "p",
      { class: run.phase === "Failed" ? "outcome failed" : "outcome" },
      run.reason && h("b", {}, run.reason),
      run.message,
    ),
    h("dl", { class: "tiles" }, tiles(run)),
  ];
}
