/** The charts of many scalars, in groups. */

import { h } from "../dom";
import { plural } from "../format";
import { query } from "../router";
import type { Message } from "../rows";
import { isAboutSpeed } from "../runs";
import { notice, section } from "../widgets";
import { Curve, type Subject } from "./curve";

const MOST_CHARTS = 300;
const LEARNING = "Learning";
const SPEED = "Speed";

function groupOf(name: string): string {
  if (isAboutSpeed(name)) return SPEED;
  const prefix = /^([^/]+)\//.exec(name)?.[1];
  return !prefix || ["train", "test", "validation", "val", "eval"].includes(prefix) ? LEARNING : prefix;
}

/** Names go under their prefix, unless they are alone there. */
function grouped(names: string[]): [title: string, names: string[]][] {
  const sizes = new Map<string, number>();
  for (const group of names.map(groupOf)) sizes.set(group, (sizes.get(group) ?? 0) + 1);
  const groups = new Map<string, string[]>([
    [LEARNING, []],
    [SPEED, []],
  ]);
  for (const name of names) {
    const own = groupOf(name);
    const group = own === LEARNING || own === SPEED || sizes.get(own) !== 1 ? own : "Other";
    groups.set(group, [...(groups.get(group) ?? []), name]);
  }
  return [...groups].filter(([, members]) => members.length > 0);
}

export function passesFilter(name: string): boolean {
  return name.toLowerCase().includes((query().get("filter") ?? "").trim().toLowerCase());
}

export class Board {
  readonly element = h("div");
  private readonly curves = new Map<string, Curve>();
  private layout = "";

  /** Shows those of `all` that the URL's filter lets through. */
  show(all: string[], subjectOf: (name: string) => Subject): void {
    const matching = all.filter(passesFilter);
    const names = matching.slice(0, MOST_CHARTS);
    for (const [name, curve] of this.curves) {
      if (names.includes(name)) continue;
      curve.close();
      this.curves.delete(name);
    }
    for (const name of names) {
      const curve = this.curves.get(name);
      if (curve) curve.configure(subjectOf(name));
      else this.curves.set(name, new Curve(name, subjectOf(name)));
    }
    const layout = JSON.stringify([names, matching.length, all.length > 0]);
    if (layout !== this.layout) this.arrange(names, matching.length - names.length, all.length > 0);
    this.layout = layout;
  }

  refresh(): void {
    for (const curve of this.curves.values()) curve.refresh();
  }

  receive(message: Message): void {
    const named =
      message.type === "scalars" ? new Set(message.scalars.map(({ name }) => name)) : this.curves.keys();
    for (const name of named) this.curves.get(name)?.receive(message);
  }

  close(): void {
    for (const curve of this.curves.values()) curve.close();
  }

  private arrange(names: string[], omitted: number, any: boolean): void {
    const parts = grouped(names).map(([title, members]) => {
      const cards = members.map((name) => this.curves.get(name)?.card.element);
      return section(
        title,
        members.length > 6 && plural(members.length, "chart"),
        h("div", { class: "cards" }, cards),
      );
    });
    if (omitted > 0) parts.push(notice(`${plural(omitted, "more scalar")}`, "Filter by name to see them."));
    else if (!any) parts.push(notice("No scalars yet", "Curves appear here as soon as a worker reports."));
    else if (names.length === 0) parts.push(notice("No curve matches", "Try a shorter filter."));
    this.element.replaceChildren(...parts);
  }
}
