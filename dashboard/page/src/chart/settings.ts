/** The settings that all charts of a page share, and their controls. */

import { type Child, enteredValue, h } from "../dom";
import { adjust, change, indexIn, query } from "../router";
import { button, toggle } from "../widgets";

export type Range = [from: number, to: number];

export interface Settings {
  axis: "step" | "time";
  /** From 0 to 100. */
  smoothing: number;
  log: boolean;
  /** In steps, or in seconds from the run's start. */
  zoom: Range | undefined;
}

export function readSettings(): Settings {
  const given = query();
  const [from, to] = [parseFloat(given.get("from") ?? ""), parseFloat(given.get("to") ?? "")];
  const axis = given.get("axis") === "time" || given.get("tab") === "ranks" ? "time" : "step";
  const farthest = axis === "time" ? 1e10 : Number.MAX_SAFE_INTEGER;
  return {
    axis,
    smoothing: Math.min(100, indexIn("smoothing") ?? 0),
    log: given.get("scale") === "log",
    zoom: -farthest < from && from < to && to < farthest ? [from, to] : undefined,
  };
}

export function zoomTo(range: Range | undefined): void {
  const scale = readSettings().axis === "step" ? 1 : 1000;
  change({
    from: range && Math.floor(range[0] * scale) / scale,
    to: range && Math.ceil(range[1] * scale) / scale,
  });
}

/** The API's parameters for the zoomed range of a run that started at `origin`, in milliseconds since 1970. */
export function zoomParameters({ axis, zoom }: Settings, origin: number): { from?: string; to?: string } {
  const [from, to] = (zoom ?? []).map((x) =>
    axis === "step" ? String(Math.round(x)) : new Date(origin + x * 1000).toISOString(),
  );
  return { from, to };
}

export function axisControl(): Child {
  const { axis } = readSettings();
  const choose = (next: string | null) => () => change({ axis: next, from: null, to: null });
  return h(
    "div",
    { class: "segments", role: "group", "aria-label": "Horizontal axis" },
    toggle("Step", axis === "step", choose(null)),
    toggle("Time", axis === "time", choose("time")),
  );
}

export function scaleControls(): Child {
  const { smoothing, log, zoom } = readSettings();
  const oninput = (event: Event): void => adjust({ smoothing: Number(enteredValue(event)) || null });
  return [
    toggle("Log scale", log, () => change({ scale: log ? null : "log" })),
    h(
      "label",
      { class: "slider" },
      "Smoothing",
      h("input", { type: "range", step: 5, value: smoothing, oninput }),
    ),
    zoom
      ? button("Reset zoom", () => zoomTo(undefined))
      : h("span", { class: "hint" }, "Drag over a chart to zoom"),
  ];
}
