/** The controls that narrow the list. The URL's names for them are the API's. */

import { type Child, h } from "../dom";
import { byName, count } from "../format";
import { change, type Parameters, query } from "../router";
import type { Facets } from "../rows";
import { labelText, SWEEP_LABEL } from "../runs";
import { type Choice, menu, searchBox, toggle } from "../widgets";

const FILTERS = ["search", "name", "namespace", "phase", "label"];
const PHASES = ["Running", "Pending", "Restarting", "Suspended", "Succeeded", "Failed"];

export const NO_FILTERS: Parameters = Object.fromEntries([...FILTERS, "offset"].map((name) => [name, null]));

export function filters(): Parameters {
  return Object.fromEntries(FILTERS.map((name) => [name, query().getAll(name)]));
}

export function isFiltered(): boolean {
  return FILTERS.some((name) => query().has(name));
}

/** The values of a repeatable parameter, with `value` added or taken out. */
export function toggled(name: string, value: string): string[] {
  const values = query().getAll(name);
  return values.includes(value) ? values.filter((other) => other !== value) : [...values, value];
}

function narrow(changes: Parameters): void {
  change({ ...changes, offset: null });
}

function phaseButtons({ phases }: Facets): Child {
  const chosen = query().getAll("phase");
  const buttons = PHASES.filter((phase) => phases[phase] || chosen.includes(phase)).map((phase) => {
    const text = [phase, h("span", { class: "muted" }, count(phases[phase] ?? 0))];
    return toggle(text, chosen.includes(phase), () => narrow({ phase: toggled("phase", phase) }));
  });
  const all = toggle("All", chosen.length === 0, () => narrow({ phase: null }));
  return h("div", { class: "segments", role: "group", "aria-label": "Phase" }, all, buttons);
}

function sweepMenu({ labels }: Facets): Child {
  const prefix = `${SWEEP_LABEL}=`;
  const all = query().getAll("label");
  const chosen = all.find((label) => label.startsWith(prefix))?.slice(prefix.length) ?? "";
  const sweeps = (labels[SWEEP_LABEL] ?? []).map((name): Choice => [name, name]);
  const choose = (name: string): void =>
    narrow({ label: [...all.filter((label) => !label.startsWith(prefix)), name && prefix + name] });
  return (
    (sweeps.length > 0 || chosen !== "") && menu("Sweep", [["", "Any sweep"], ...sweeps], chosen, choose)
  );
}

function labelControls({ labels }: Facets): Child {
  const chosen = query().getAll("label");
  const choices = Object.entries(labels)
    .filter(([key]) => key !== SWEEP_LABEL)
    .flatMap(([key, values]) => values.map((value) => labelText(key, value)))
    .filter((label) => !chosen.includes(label))
    .sort(byName)
    .map((label): Choice => [label, label]);
  const flip = (label: string): void => narrow({ label: toggled("label", label) });
  const remover = (label: string): Child => {
    const attributes = { class: "button remove", "aria-label": `Remove the filter ${label}` };
    return h("button", { type: "button", onclick: () => flip(label), ...attributes }, label);
  };
  return [
    choices.length > 0 && menu("Label", [["", "Add a label…"], ...choices], "", flip),
    chosen.filter((label) => !label.startsWith(`${SWEEP_LABEL}=`)).map(remover),
  ];
}

export function filterControls(facets: Facets): Child {
  const namespace = query().get("namespace") ?? "";
  const namespaces: Choice[] = [
    ["", "Any namespace"],
    ...facets.namespaces.map((name): Choice => [name, name]),
  ];
  return [
    searchBox("Search runs", "search"),
    phaseButtons(facets),
    (facets.namespaces.length > 1 || namespace !== "") &&
      menu("Namespace", namespaces, namespace, (name) => narrow({ namespace: name })),
    sweepMenu(facets),
    labelControls(facets),
  ];
}
