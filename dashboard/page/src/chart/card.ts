/** A chart with its title. It holds a canvas only while it is on the screen, so that a page can have hundreds. */

import { type Child, h, update } from "../dom";
import { adjust, query } from "../router";
import { describe, type Figure } from "./figure";
import { Plot } from "./plot";

const KEYS = "Arrow keys read values, plus and minus zoom, and 0 resets the zoom.";

export class Card {
  readonly element: HTMLElement;
  visible = false;
  private readonly header = h("header");
  private readonly box = h("div", { class: "plot", role: "group", tabindex: 0, "aria-description": KEYS });
  private readonly sight: IntersectionObserver;
  private plot: Plot | undefined;
  private figure: Figure | undefined;
  private frame = 0;
  private note: Child;

  constructor(
    private readonly title: string,
    appeared: () => void = () => {},
  ) {
    this.element = h("article", { class: "card" }, this.header, this.box);
    this.sight = new IntersectionObserver(
      (entries) => {
        this.visible = entries.pop()?.isIntersecting ?? false;
        if (this.visible) appeared();
        this.draw();
      },
      { rootMargin: "100px" },
    );
    this.sight.observe(this.element);
    this.say("Loading…");
  }

  show(figure: Figure, note: Child): void {
    this.note = note;
    if (figure.lines.every(({ points }) => points.length === 0)) {
      this.say("No points");
      return;
    }
    this.figure = figure;
    this.drawHeader();
    this.frame ||= requestAnimationFrame(() => this.draw());
  }

  /** Shows words in place of a chart. */
  say(text: string): void {
    this.figure = undefined;
    this.draw();
    this.drawHeader();
    this.box.dataset.message = text;
    this.box.setAttribute("aria-label", `${this.title}: ${text}`);
  }

  drawHeader(): void {
    const key = this.title.replace(/[\r\n]/g, " ");
    const wide = query().get("wide") === key;
    const onclick = (): void => {
      adjust({ wide: wide ? null : key });
      this.element.scrollIntoView({ block: "nearest" });
    };
    const label = { title: "Enlarge", "aria-label": `Enlarge ${this.title}`, "aria-pressed": String(wide) };
    this.element.classList.toggle("wide", wide);
    update(
      this.header,
      h("h3", { title: this.title }, this.title),
      h("span", { class: "note" }, this.note),
      h("button", { type: "button", class: "enlarge", onclick, ...label }),
    );
  }

  close(): void {
    this.sight.disconnect();
    this.visible = false;
    this.draw();
  }

  private draw(): void {
    cancelAnimationFrame(this.frame);
    this.frame = 0;
    if (!this.visible || !this.figure) {
      this.plot?.close();
      this.plot = undefined;
      return;
    }
    this.plot ??= new Plot(this.box);
    this.plot.draw(this.figure);
    delete this.box.dataset.message;
    this.box.setAttribute("aria-label", `${this.title}: ${describe(this.figure)}`);
  }
}
