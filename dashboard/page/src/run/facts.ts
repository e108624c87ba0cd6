/** The tabs that need nothing but the run itself: its settings and its files. */

import { type Child, h, update } from "../dom";
import * as format from "../format";
import type { RunDetail, StoredFile } from "../rows";
import type { View } from "../view";
import { type Column, notice, section, table } from "../widgets";

type Fact = [name: string, value: string];

abstract class FactsTab implements View {
  readonly element = h("div");

  constructor(private readonly run: () => RunDetail) {}

  protected abstract content(run: RunDetail): Child;

  navigate(): void {
    update(this.element, this.content(this.run()));
  }

  refresh(): void {}
  receive(): void {}
  close(): void {}
}

/** The leaves of a spec, under the names that `--set` takes. */
function fields(value: unknown, path: string): Fact[] {
  const nested = typeof value === "object" && value !== null && !Array.isArray(value);
  if (!nested) return [[path, typeof value === "string" ? value : JSON.stringify(value)]];
  return Object.entries(value).flatMap(([key, inner]) => fields(inner, `${path}.${key}`));
}

/** Each value once, with the ranks that have it if the workers of the latest attempt differ. */
function provenance(run: RunDetail): Fact[] {
  const attempt = run.provenance.reduce((most, row) => Math.max(most, row.attempt), 0);
  const names = new Map<string, Map<string, number[]>>();
  for (const { name, value, rank } of run.provenance.filter((row) => row.attempt === attempt)) {
    const values = names.get(name) ?? new Map<string, number[]>();
    names.set(name, values.set(value, [...(values.get(value) ?? []), rank]));
  }
  return [...names].map(([name, values]) => {
    const lines = [...values].map(([value, ranks]) =>
      values.size > 1 ? `${value} (rank ${ranks.join(", ")})` : value,
    );
    return [name, lines.join("\n")];
  });
}

function factTable(title: string, facts: Fact[]): Child {
  const columns: Column<Fact>[] = [
    { title: "Name", kind: "field", cell: ([name]) => name },
    { title: "Value", kind: "prose", cell: ([, value]) => h("code", {}, value) },
  ];
  facts.sort(([a], [b]) => format.byName(a, b));
  return facts.length > 0 && section(title, null, table(title, columns, facts));
}

export class SettingsTab extends FactsTab {
  protected content(run: RunDetail): Child {
    const reported = [
      factTable("Params", Object.entries(run.params)),
      factTable("Tags", Object.entries(run.tags)),
      factTable("Provenance", provenance(run)),
    ];
    const spec = factTable("Spec", fields(run.spec ?? {}, "spec"));
    if (!spec && !reported.some(Boolean))
      return notice("No settings", "The spec, params and tags are listed here.");
    return h("div", { class: "halves" }, spec && h("div", {}, spec), h("div", {}, reported));
  }
}

const FILE_COLUMNS: Column<StoredFile>[] = [
  { title: "Time", cell: ({ time }) => h("time", { class: "muted", datetime: time }, format.moment(time)) },
  { title: "Size", kind: "number", cell: ({ bytes }) => format.bytes(bytes) },
  { title: "Path", kind: "fill prose", cell: ({ path }) => h("code", {}, path) },
  {
    title: "Checksum",
    cell: ({ checksum }) => h("code", { class: "clipped muted", title: checksum }, checksum),
  },
];

export class FilesTab extends FactsTab {
  protected content({ checkpoints, artifacts }: RunDetail): Child {
    if (checkpoints.length + artifacts.length === 0) {
      return notice(
        "No files yet",
        "Checkpoints and artifacts are listed here once a worker has written them.",
      );
    }
    const step = { title: "Step", kind: "number", cell: (file: { step: number }) => format.count(file.step) };
    const name = { title: "Name", cell: (file: { name: string | null }) => file.name };
    return [
      checkpoints.length > 0 &&
        section(
          "Checkpoints",
          null,
          table<(typeof checkpoints)[0]>("Checkpoints", [step, ...FILE_COLUMNS], checkpoints),
        ),
      artifacts.length > 0 &&
        section(
          "Artifacts",
          null,
          table<(typeof artifacts)[0]>("Artifacts", [name, ...FILE_COLUMNS], artifacts),
        ),
    ];
  }
}
