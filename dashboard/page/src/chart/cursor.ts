/** Reading values off a chart, and choosing a range in it, with a pointer or the keyboard. */

import type Chart from "chart.js";
import { type Child, h, update } from "../dom";
import { swatch } from "../widgets";
import { type Figure, formatPosition, formatValue, type Line, nearest, type Point } from "./figure";
import { zoomTo } from "./settings";

const MOST_ROWS = 10;
const REACH_PIXELS = 6;
const EDGE_PIXELS = 4;

export interface Drawing {
  chart: Chart;
  figure: Figure;
  /** The figure's lines after smoothing. */
  lines: Line[];
}

interface Reading {
  line: Line;
  point: Point;
  raw: number;
}

function readingsAt({ chart, figure, lines }: Drawing, x: number): Reading[] {
  const reach = (chart.scales.x.max - chart.scales.x.min) / 50;
  const all = lines.flatMap((line, index) => {
    const at = nearest(line.points, x);
    const point = line.points[at];
    return point ? [{ line, point, raw: figure.lines[index]?.points[at]?.y ?? NaN }] : [];
  });
  const covers = ({ line: { points } }: Reading): boolean =>
    (points[0]?.x ?? x) - reach <= x && x <= (points[points.length - 1]?.x ?? x) + reach;
  return all.some(covers) ? all.filter(covers) : all;
}

function tooltip({ chart, figure }: Drawing, x: number, readings: Reading[], omitted: number): Child {
  const pixelOf = (value: number): number => chart.scales.x.getPixelForValue(value);
  const marks = figure.marks.filter((mark) => Math.abs(pixelOf(mark.x) - pixelOf(x)) <= REACH_PIXELS);
  const row = ({ line, point, raw }: Reading): Child =>
    h(
      "div",
      { class: "reading" },
      swatch(line.color),
      h("span", { class: "label" }, line.label),
      figure.settings.smoothing > 0 && h("span", { class: "muted" }, `raw ${formatValue(raw, figure.unit)}`),
      h("b", {}, formatValue(point.y, figure.unit)),
    );
  return [
    h("div", { class: "muted" }, formatPosition(x, figure.settings)),
    readings.map(row),
    omitted > 0 && h("div", { class: "muted" }, `and ${omitted} more`),
    marks.slice(0, 3).map((mark) => h("div", { class: `key ${mark.kind}` }, mark.label)),
  ];
}

export class Cursor {
  private readonly overlay = h("div", { class: "overlay" });
  private x: number | undefined;
  private pointerY: number | undefined;
  private dragStart: number | undefined;

  constructor(
    private readonly box: HTMLElement,
    private readonly drawing: () => Drawing | undefined,
  ) {
    box.append(this.overlay);
    box.onpointerdown = (event) => this.press(event);
    box.onpointermove = (event) => this.move(event);
    box.onpointerup = () => this.release();
    box.onpointerleave = box.onpointercancel = box.onblur = () => this.hide();
    box.ondblclick = () => zoomTo(undefined);
    box.onkeydown = (event) => this.key(event);
  }

  draw(): void {
    const drawing = this.drawing();
    const { x, dragStart } = this;
    if (!drawing || x === undefined) update(this.overlay);
    else if (dragStart !== undefined && dragStart !== x)
      update(this.overlay, this.selection(drawing, dragStart, x));
    else update(this.overlay, this.crosshair(drawing, x));
    this.keepOnScreen();
  }

  private keepOnScreen(): void {
    const tip = this.overlay.querySelector<HTMLElement>(".tooltip");
    if (!tip) return;
    const { left, right } = tip.getBoundingClientRect();
    const shift = Math.max(EDGE_PIXELS - left, Math.min(0, document.body.clientWidth - EDGE_PIXELS - right));
    tip.style.transform = `translateX(${shift}px)`;
  }

  private column({ chart }: Drawing, kind: string, from: number, to: number): Child {
    const { top, bottom } = chart.chartArea;
    const [left, right] = [chart.scales.x.getPixelForValue(from), chart.scales.x.getPixelForValue(to)];
    const style = `left: ${left}px; width: ${right - left}px; top: ${top}px; height: ${bottom - top}px`;
    return h("div", { class: kind, style });
  }

  private selection(drawing: Drawing, a: number, b: number): Child {
    return this.column(drawing, "selection", Math.min(a, b), Math.max(a, b));
  }

  private crosshair(drawing: Drawing, wanted: number): Child {
    const { scales, chartArea } = drawing.chart;
    const all = readingsAt(drawing, wanted);
    const x = all.map(({ point }) => point.x).sort((a, b) => Math.abs(a - wanted) - Math.abs(b - wanted))[0];
    if (x === undefined || x < scales.x.min || x > scales.x.max) return null;
    const yOf = ({ point }: Reading): number => scales.y.getPixelForValue(point.y);
    const distance = (reading: Reading): number => Math.abs(yOf(reading) - (this.pointerY ?? 0)) || 0;
    const readings = all.sort((a, b) => distance(a) - distance(b)).slice(0, MOST_ROWS);
    readings.sort((a, b) => b.point.y - a.point.y);
    const dots = readings
      .filter((reading) => chartArea.top <= yOf(reading) && yOf(reading) <= chartArea.bottom)
      .filter(({ point }) => scales.x.min <= point.x && point.x <= scales.x.max)
      .map((reading) => {
        const place = `left: ${scales.x.getPixelForValue(reading.point.x)}px; top: ${yOf(reading)}px`;
        return h("div", { class: "dot", style: `${place}; background: ${reading.line.color}` });
      });
    const [pixel, width] = [scales.x.getPixelForValue(x), this.box.clientWidth];
    const side = pixel < width / 2 ? `left: ${pixel + 12}px` : `right: ${width - pixel + 12}px`;
    const text = tooltip(drawing, x, readings, all.length - readings.length);
    return [
      h("div", { class: "tooltip", role: "status", style: side }, text),
      this.column(drawing, "crosshair", x, x),
      dots,
    ];
  }

  private hide(): void {
    this.x = this.dragStart = undefined;
    this.draw();
  }

  private move(event: PointerEvent): void {
    const scale = this.drawing()?.chart.scales.x;
    if (!scale) return;
    const { left, top } = this.box.getBoundingClientRect();
    this.x = Math.max(scale.min, Math.min(scale.max, scale.getValueForPixel(event.clientX - left)));
    this.pointerY = event.clientY - top;
    this.draw();
  }

  private press(event: PointerEvent): void {
    if (event.button !== 0) return;
    this.move(event);
    this.dragStart = this.x;
    this.box.setPointerCapture(event.pointerId);
  }

  private release(): void {
    const scale = this.drawing()?.chart.scales.x;
    const [a, b] = [this.dragStart, this.x];
    this.dragStart = undefined;
    if (!scale || a === undefined || b === undefined) return;
    if (Math.abs(scale.getPixelForValue(a) - scale.getPixelForValue(b)) < REACH_PIXELS) return;
    this.hide();
    zoomTo([Math.min(a, b), Math.max(a, b)]);
  }

  private key(event: KeyboardEvent): void {
    const drawing = this.drawing();
    if (!drawing || event.ctrlKey || event.metaKey || event.altKey) return;
    const { min, max } = drawing.chart.scales.x;
    const x = Math.max(min, Math.min(max, this.x ?? max));
    const stops = drawing.lines.flatMap(({ points }) => points.map((point) => point.x));
    const inView = [...new Set(stops)].filter((stop) => min <= stop && stop <= max).sort((a, b) => a - b);
    const stride = event.shiftKey ? 10 : 1;
    const scaled = (factor: number): void => zoomTo([x - (x - min) * factor, x + (max - x) * factor]);
    if (event.key === "ArrowLeft") this.x = inView.filter((stop) => stop < x).slice(-stride)[0] ?? x;
    else if (event.key === "ArrowRight")
      this.x =
        inView
          .filter((stop) => stop > x)
          .slice(0, stride)
          .pop() ?? x;
    else if (event.key === "Home" || event.key === "End") this.x = event.key === "Home" ? min : max;
    else if (event.key === "+" || event.key === "=") scaled(0.5);
    else if (event.key === "-" && drawing.figure.settings.zoom) scaled(2);
    else if (event.key === "0") zoomTo(undefined);
    else if (event.key === "Escape") this.x = undefined;
    else return;
    event.preventDefault();
    this.draw();
  }
}
