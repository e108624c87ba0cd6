/** The list of runs. The server filters, sorts and pages it. */

import { apiAddress, get } from "../connection";
import { type Child, h, update } from "../dom";
import { Loader } from "../loader";
import { address, adjust, go, here, indexIn, type Parameters, query } from "../router";
import type { Facets, Message, Run } from "../rows";
import { setTitle, type View } from "../view";
import { button, download, failure, loading, notice, pager, table } from "../widgets";
import { columns, metricColumns, metricMenu, sortOrder } from "./columns";
import { filterControls, filters, isFiltered, NO_FILTERS } from "./filters";

const PAGE_SIZE = 50;
const FACETS_LAST_MS = 10000;

interface Page {
  runs: Run[];
  total: number;
}

function request(): Parameters {
  return { ...filters(), sort: sortOrder(), limit: PAGE_SIZE, offset: indexIn("offset") };
}

function empty(): Child {
  if (isFiltered() || indexIn("offset")) {
    return notice("No run matches", h("a", { href: here(NO_FILTERS) }, "Clear the filters"));
  }
  const command = h("code", {}, "lockstep run manifests/examples/fashion-mlp.yaml");
  return notice("No runs yet", "Start one, and it appears here: ", command);
}

function compareControls(): Child {
  const chosen = query().getAll("select");
  const onclick = (): void => go(address("/compare", { run: chosen }));
  const disabled = chosen.length < 2;
  const attributes = {
    class: "button primary",
    title: disabled && "Tick two or more runs",
    onclick,
    disabled,
  };
  return [
    h("span", {}, chosen.length > 0 && button("Clear selection", () => adjust({ select: null }))),
    h(
      "button",
      { type: "button", ...attributes },
      chosen.length > 0 ? `Compare ${chosen.length}` : "Compare",
    ),
  ];
}

export class ListView implements View {
  readonly element = h("div");
  private page: Page | Error | undefined;
  private facets: Facets = { namespaces: [], phases: {}, labels: {}, metrics: [] };
  private facetsTime = 0;
  private requested = "";
  private readonly ticker = setInterval(() => this.draw(), 1000);
  private readonly pageLoader = new Loader(
    () => get<Page>("runs", request()),
    (page) => this.showPage(page),
    (error) => this.showPage(error),
  );
  private readonly facetLoader = new Loader(
    () => get<Facets>("facets"),
    (facets) => {
      [this.facets, this.facetsTime] = [facets, Date.now()];
      this.draw();
    },
    (error) => this.showPage(error),
  );

  constructor() {
    setTitle("Runs");
    this.draw();
  }

  navigate(): void {
    if (JSON.stringify(request()) !== this.requested) this.fetchPage();
    this.draw();
  }

  refresh(): void {
    this.fetchPage();
    this.facetLoader.now();
  }

  receive(message: Message): void {
    if (message.type !== "runs") return;
    this.pageLoader.soon();
    if (Date.now() - this.facetsTime > FACETS_LAST_MS) this.facetLoader.soon();
  }

  close(): void {
    clearInterval(this.ticker);
    this.pageLoader.cancel();
    this.facetLoader.cancel();
  }

  private fetchPage(): void {
    this.requested = JSON.stringify(request());
    this.pageLoader.now();
  }

  private showPage(page: Page | Error): void {
    const phases = (of: Page | Error): string =>
      of instanceof Error ? "" : [of.total, of.runs.map((run) => run.phase).sort()].join();
    if (this.page && phases(page) !== phases(this.page)) this.facetLoader.soon();
    this.page = page;
    this.draw();
  }

  private content(metrics: string[]): Child {
    if (!this.page) return loading();
    if (this.page instanceof Error) return failure(this.page);
    const { runs, total } = this.page;
    if (runs.length === 0) return empty();
    return [table("Runs", columns(runs, metrics, this.facets), runs), pager(total, PAGE_SIZE)];
  }

  private draw(): void {
    const runs = this.page && !(this.page instanceof Error) ? this.page.runs : [];
    const metrics = metricColumns(runs);
    const csv = apiAddress("runs", { ...filters(), sort: sortOrder(), format: "csv", limit: 0 });
    const extras = [metricMenu(metrics, runs, this.facets), download("CSV", csv)];
    update(
      this.element,
      h("div", { class: "heading" }, h("h1", {}, "Runs"), h("div", { class: "end" }, compareControls())),
      h("div", { class: "toolbar" }, filterControls(this.facets), h("div", { class: "end" }, extras)),
      this.content(metrics),
    );
  }
}
