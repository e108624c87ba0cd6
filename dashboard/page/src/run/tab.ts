import type { RunDetail } from "../rows";
import type { View } from "../view";

/** A part of a run's page. `navigate` is also called whenever the run has changed. */
export type Tab = new (run: () => RunDetail) => View;

export function pathOf(run: RunDetail, part: string): string {
  return `runs/${encodeURIComponent(run.uid)}/${part}`;
}
