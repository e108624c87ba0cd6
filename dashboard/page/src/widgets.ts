/** The small parts that every view is made of. */

import { type Child, enteredValue, h } from "./dom";
import { count } from "./format";
import { adjust, change, indexIn, query } from "./router";

export interface Column<Row> {
  title: Child;
  cell: (row: Row) => Child;
  /** A class for the heading and the cells, such as "number". */
  kind?: string;
  sorted?: "ascending" | "descending";
}

export function table<Row>(label: string, columns: Column<Row>[], rows: Row[]): HTMLElement {
  const headings = columns.map(({ title, kind, sorted }) =>
    h("th", { scope: "col", class: kind, "aria-sort": sorted }, title),
  );
  const cells = (row: Row): Child => columns.map(({ cell, kind }) => h("td", { class: kind }, cell(row)));
  const body = rows.map((row) => h("tr", {}, cells(row)));
  const parts = [h("thead", {}, h("tr", {}, headings)), h("tbody", {}, body)];
  return h("div", { class: "table" }, h("table", { "aria-label": label }, parts));
}

export function section(title: string, note: Child, ...content: Child[]): HTMLElement {
  return h("section", {}, h("header", {}, h("h2", {}, title), h("span", { class: "muted" }, note)), content);
}

export function notice(title: string, ...text: Child[]): HTMLElement {
  return h("div", { class: "notice" }, h("h2", {}, title), h("p", {}, text));
}

export function loading(): HTMLElement {
  return h("div", { class: "notice loading", role: "status" }, "Loading…");
}

export function failure(error: Error): HTMLElement {
  return notice("This could not be loaded", `${error.message}. `, h("a", { href: "/" }, "See all runs"));
}

export function button(text: Child, onclick: () => void, disabled = false): HTMLElement {
  return h("button", { type: "button", class: "button", onclick, disabled }, text);
}

export function toggle(text: Child, pressed: boolean, onclick: () => void): HTMLElement {
  return h("button", { type: "button", class: "button", "aria-pressed": String(pressed), onclick }, text);
}

export function download(text: string, href: string): HTMLElement {
  return h("a", { class: "button", href, download: true }, text);
}

export type Choice = [value: string, text: string];

/** A value that is chosen and not among the choices, as from an old link, is shown too. */
export function menu(
  label: string,
  choices: Choice[],
  chosen: string,
  choose: (value: string) => void,
): Child {
  const all = choices.some(([value]) => value === chosen) ? choices : [...choices, [chosen, chosen]];
  const options = all.map(([value, text]) => h("option", { value, selected: value === chosen }, text));
  return h("select", { "aria-label": label, onchange: (event) => choose(enteredValue(event)) }, options);
}

let typing: number | undefined;

/** Keeps the URL's parameter `name` equal to what is typed. */
export function searchBox(label: string, name: string): HTMLElement {
  const oninput = (event: Event): void => {
    const box = event.target as HTMLInputElement;
    clearTimeout(typing);
    typing = setTimeout(() => box.isConnected && adjust({ [name]: box.value, offset: null }), 150);
  };
  const value = query().get(name) ?? "";
  return h("input", { type: "search", "aria-label": label, placeholder: label, value, oninput });
}

export function pager(total: number, size: number): HTMLElement {
  const offset = indexIn("offset") ?? 0;
  const end = Math.min(total, offset + size);
  const move = (to: number) => (): void => {
    change({ offset: to > 0 ? to : null });
    scrollTo(0, 0);
  };
  return h(
    "nav",
    { class: "pager", "aria-label": "Pages" },
    h("span", { class: "muted" }, `${count(Math.min(offset + 1, end))}–${count(end)} of ${count(total)}`),
    (offset > 0 || total > size) && [
      button("Previous", move(Math.min(offset, total) - size), offset === 0),
      button("Next", move(end), end >= total),
    ],
  );
}

export function swatch(color: string): HTMLElement {
  return h("span", { class: "swatch", style: `background: ${color}` });
}

export function meter(share: number, label: string): HTMLElement {
  const percent = Math.round(100 * Math.max(0, Math.min(1, share)));
  const attributes = { class: "meter", role: "meter", "aria-label": label, "aria-valuenow": percent };
  return h("span", attributes, h("span", { style: `width: ${percent}%` }));
}
