/** Draws a figure with Chart.js, which is given numbers and colours and never a user's text. */

import Chart, { type Dataset, type Options } from "chart.js";
import { h } from "../dom";
import { THEME_CHANGED } from "../theme";
import { annotate } from "./annotations";
import { xAxis, xRange, yAxis } from "./axes";
import { Cursor, type Drawing } from "./cursor";
import { type Figure, type Line, smooth } from "./figure";

/** At full smoothing, the average reaches over this share of the chart's width. */
const GREATEST_REACH = 0.08;
const MOST_DOTS = 40;

function smoothed(figure: Figure): Line[] {
  const [from, to] = xRange(figure);
  const reach = (to - from) * GREATEST_REACH * (figure.settings.smoothing / 100) ** 2;
  return reach > 0
    ? figure.lines.map((line) => ({ ...line, points: smooth(line.points, reach) }))
    : figure.lines;
}

/** The line, and dots for the points that would otherwise be lost: those of a short line, and those between gaps. */
function datasets(line: Line, color: string, log: boolean, thin: boolean): Dataset[] {
  const data = line.points.map(({ x, y }) => ({ x, y: Number.isFinite(y) && (!log || y > 0) ? y : NaN }));
  const drawn = (index: number): boolean => !Number.isNaN(data[index]?.y ?? NaN);
  const alone = data.filter((_, index) => drawn(index) && !drawn(index - 1) && !drawn(index + 1));
  const borderWidth = thin ? 1 : 1.5;
  const look = { borderColor: color, backgroundColor: color, borderJoinStyle: "round" as const, clip: 3 };
  return [
    { ...look, data, borderWidth, pointRadius: data.length <= MOST_DOTS && !thin ? 1.75 : 0 },
    ...alone.slice(0, MOST_DOTS).map((point) => ({ ...look, data: [point], borderWidth, pointRadius: 2 })),
  ];
}

function options(scales?: Options["scales"]): Options {
  return {
    animation: false,
    parsing: false,
    responsive: false,
    events: [],
    devicePixelRatio,
    layout: { autoPadding: false, padding: { top: 6, right: 14 } },
    plugins: { legend: false, tooltip: false, filler: false },
    scales,
  };
}

export class Plot {
  private readonly canvas = h("canvas");
  private readonly cursor: Cursor;
  private readonly sizes = new ResizeObserver(() => this.resize());
  private readonly redraw = (): void => this.drawing && this.draw(this.drawing.figure);
  private drawing: Drawing | undefined;
  private figure: Figure | undefined;
  private width = 0;

  constructor(private readonly box: HTMLElement) {
    box.replaceChildren(this.canvas);
    this.cursor = new Cursor(box, () => this.drawing);
    this.sizes.observe(box);
    addEventListener(THEME_CHANGED, this.redraw);
  }

  draw(figure: Figure): void {
    const style = getComputedStyle(this.box);
    const colorOf = ({ color }: Line): string =>
      color.replace(/var\((.*)\)/, (_, name) => style.getPropertyValue(name).trim());
    const lines = smoothed(figure);
    const { log } = figure.settings;
    const faint = lines === figure.lines || lines.length > 4 ? [] : figure.lines;
    const data = [
      ...lines.flatMap((line) => datasets(line, colorOf(line), log, lines.length > 10)),
      ...faint.flatMap((line) => datasets(line, `${colorOf(line)}30`, log, true)),
    ];
    const scales = {
      x: xAxis(figure, style, this.box.clientWidth),
      y: yAxis(figure, lines, style, this.box.clientHeight),
    };
    this.figure = figure;
    const chart = this.drawing?.chart ?? this.create(data, options(scales));
    if (this.drawing) {
      chart.data.datasets = data;
      chart.options = options(scales);
      chart.update();
    }
    this.drawing = { chart, figure, lines };
    this.cursor.draw();
  }

  close(): void {
    removeEventListener(THEME_CHANGED, this.redraw);
    this.sizes.disconnect();
    this.drawing?.chart.destroy();
    this.drawing = undefined;
    this.box.replaceChildren();
  }

  private create(data: Dataset[], chosen: Options): Chart {
    this.canvas.width = this.width = this.box.clientWidth;
    this.canvas.height = this.box.clientHeight;
    const beforeDatasetsDraw = (chart: Chart): void =>
      this.figure && annotate(chart, this.figure, getComputedStyle(this.box));
    const plugins = [{ id: "annotations", beforeDatasetsDraw }];
    return new Chart(this.canvas, { type: "line", data: { datasets: data }, options: chosen, plugins });
  }

  private resize(): void {
    if (this.box.clientWidth === this.width || this.box.clientWidth === 0) return;
    this.width = this.box.clientWidth;
    this.drawing?.chart.resize(this.width, this.box.clientHeight);
    this.redraw();
  }
}
