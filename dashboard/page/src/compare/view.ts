/** Several runs side by side. */

import { Board } from "../chart/board";
import type { Source, Subject } from "../chart/curve";
import { colorOf } from "../chart/figure";
import { axisControl, scaleControls } from "../chart/settings";
import { apiAddress, existing, get } from "../connection";
import { type Child, h, update } from "../dom";
import { plural } from "../format";
import { Loader } from "../loader";
import { address, query } from "../router";
import type { Comparison, Message } from "../rows";
import { inOrderOfInterest, MOST_COMPARED, SWEEP_LABEL } from "../runs";
import { setTitle, type View } from "../view";
import { download, failure, loading, notice, searchBox } from "../widgets";
import { differences, type Entry, outcomes } from "./tables";

export function comparedRuns(): string[] {
  return [...new Set(query().getAll("run"))].filter(Boolean).slice(0, MOST_COMPARED);
}

/** An old link still shows the runs that remain. */
async function fetchComparison(uids: string[]): Promise<Comparison> {
  const run = await existing(uids);
  if (run.length === 0) throw new Error("None of these runs is in the database");
  return get("compare", { run });
}

function entriesOf({ runs }: Comparison): Entry[] {
  const sweep = `${runs[0]?.labels?.[SWEEP_LABEL]}-`;
  const shared = runs.every(({ name }) => name.startsWith(sweep)) ? sweep.length : 0;
  return runs.map((run, index) => {
    const ambiguous = runs.some((other) => other !== run && other.name === run.name);
    const name = ambiguous ? `${run.name} (${run.uid.slice(0, 8)})` : run.name;
    return { run, name, label: name.slice(shared), color: colorOf(index, runs.length) };
  });
}

function subjectOf(name: string, entries: Entry[]): Subject {
  const sources = entries
    .filter(({ run }) => run.names.includes(name))
    .map(
      ({ run, label, color }): Source => ({
        run,
        rank: "lowest",
        lines: 1,
        appearance: () => ({ label, color }),
      }),
    );
  return {
    sources,
    marks: [],
    note: sources.length < entries.length ? `${sources.length} of ${entries.length} runs` : "",
  };
}

function heading(entries: Entry[], asked: number): Child {
  const uids = entries.map(({ run }) => run.uid);
  const lost = asked > uids.length && h("span", { class: "flag" }, `${asked - uids.length} more not found`);
  const choose = h("a", { class: "button", href: address("/", { select: uids }) }, "Choose runs");
  const csv = download("CSV", apiAddress("runs", { uid: uids, format: "csv" }));
  const title = h("h1", {}, `Comparing ${plural(uids.length, "run")}`);
  return h("div", { class: "heading" }, title, lost, h("div", { class: "end" }, choose, csv));
}

export class CompareView implements View {
  private readonly top = h("div", {}, loading());
  private readonly toolbar = h("div", { class: "toolbar apart" });
  private readonly board = new Board();
  private readonly charts = h("div", { hidden: true }, this.toolbar, this.board.element);
  readonly element = h("div", {}, this.top, this.charts);
  private readonly uids = comparedRuns();
  private comparison: Comparison | undefined;
  private readonly loader = new Loader(
    () => fetchComparison(this.uids),
    (comparison) => {
      this.comparison = comparison;
      this.navigate();
    },
    (error) => this.showInstead(failure(error)),
  );

  constructor() {
    setTitle("Compare");
    if (this.uids.length > 0) return;
    this.showInstead(
      notice("Nothing to compare", "Tick two or more in ", h("a", { href: "/" }, "the list of runs"), "."),
    );
  }

  navigate(): void {
    if (!this.comparison) return;
    const entries = entriesOf(this.comparison);
    const goals = entries.map(({ run }) => run.spec?.goal?.metric);
    const names = inOrderOfInterest(
      entries.flatMap(({ run }) => run.names),
      goals,
    );
    update(
      this.top,
      heading(entries, this.uids.length),
      outcomes(entries, names),
      differences(entries, this.comparison.differences),
    );
    update(this.toolbar, searchBox("Filter scalars", "filter"), axisControl(), scaleControls());
    this.charts.hidden = false;
    this.board.show(names, (name) => subjectOf(name, entries));
  }

  refresh(): void {
    if (this.uids.length > 0) this.loader.now();
    this.board.refresh();
  }

  receive(message: Message): void {
    if (message.type === "run" || message.type === "reset") this.loader.soon();
    this.board.receive(message);
  }

  close(): void {
    this.loader.cancel();
    this.board.close();
  }

  private showInstead(content: Child): void {
    this.comparison = undefined;
    this.charts.hidden = true;
    update(this.top, content);
  }
}
