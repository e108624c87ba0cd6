/** Ranges, and ticks that are round in the axis's own unit. */

import type { Axis } from "chart.js";
import * as format from "../format";
import { type Figure, formatValue, type Line, nearest } from "./figure";
import type { Range } from "./settings";

const CLOCK_STEPS = [15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200, 86400];
const Y_AXIS_PIXELS = 56;

function extent(values: number[]): Range | undefined {
  if (values.length === 0) return undefined;
  return [values.reduce((a, b) => Math.min(a, b)), values.reduce((a, b) => Math.max(a, b))];
}

function decimalStep(least: number): number {
  const power = 10 ** Math.floor(Math.log10(least));
  return power * ([1, 2, 5].find((factor) => factor * power >= least) ?? 10);
}

function clockStep(least: number): number {
  if (least <= 10) return Math.max(0.001, decimalStep(least));
  return CLOCK_STEPS.find((step) => step >= least) ?? 86400 * decimalStep(least / 86400);
}

function multiples([from, to]: Range, step: number): number[] {
  const first = Math.ceil(from / step);
  const length = Math.min(20, Math.floor(to / step) - first + 1);
  return Array.from({ length }, (_, index) => Number(((first + index) * step).toPrecision(15)));
}

function logTicks([from, to]: Range): number[] {
  const [low, high] = [Math.log10(from), Math.log10(to)];
  if (high - low > 2.5)
    return multiples([low, high], Math.ceil((high - low) / 6)).map((power) => 10 ** power);
  return multiples([low - 1, high], 1)
    .flatMap((power) => [1, 2, 5].map((factor) => factor * 10 ** power))
    .filter((value) => from <= value && value <= to);
}

function yTicks({ unit, settings }: Figure, [from, to]: Range, pixels: number): number[] {
  if (settings.log && to / from > 8) return logTicks([from, to]);
  const size = unit === "bytes" ? 1024 ** Math.max(0, Math.floor(Math.log2(to) / 10)) : 1;
  return multiples([from, to], size * decimalStep((to - from) / size / (4 + pixels / 70)));
}

export function xRange({ lines, settings }: Figure): Range {
  const ends = lines.flatMap(({ points }) => [...points.slice(0, 1), ...points.slice(-1)].map(({ x }) => x));
  const [from, to] = settings.zoom ?? extent(ends) ?? [0, 1];
  // Charts of one run line up when they all start at 0.
  if (!settings.zoom && from > 0 && (from < 0.7 * to || from === to)) return [0, to];
  return from < to ? [from, to] : [from, from + 1];
}

function yRange(figure: Figure, lines: Line[]): Range {
  const { log } = figure.settings;
  const [left, right] = xRange(figure);
  const seen = lines.flatMap(({ points }) => {
    const inside = points.filter(({ x }) => left <= x && x <= right);
    const middle = nearest(points, left);
    return inside.length > 1 ? inside : points.slice(Math.max(0, middle - 1), middle + 2);
  });
  const fromZero = figure.unit !== "number" && !log;
  const values = [...seen, ...figure.rules, ...(fromZero ? [{ y: 0 }] : [])]
    .map(({ y }) => (log ? Math.log10(y) : y))
    .filter(Number.isFinite);
  const [low, high] = extent(values) ?? [0, 1];
  const margin = 0.06 * (high - low || Math.abs(high) || 1);
  if (log) return [10 ** (low - margin), 10 ** (high + margin)];
  return [low >= 0 ? Math.max(0, low - margin) : low - margin, high + margin];
}

function axis(
  style: CSSStyleDeclaration,
  [min, max]: Range,
  ticks: number[],
  label: (value: number) => string,
): Axis {
  const [color, gridColor] = [style.getPropertyValue("--muted"), style.getPropertyValue("--grid")];
  return {
    type: "linear",
    min,
    max,
    grid: { color: gridColor, drawBorder: false, drawTicks: false, drawOnChartArea: true },
    ticks: {
      color,
      font: { family: style.fontFamily, size: 11 },
      padding: 8,
      maxRotation: 0,
      callback: label,
    },
    afterBuildTicks(scale) {
      scale.ticks = ticks.map((value) => ({ value }));
    },
  };
}

export function xAxis(figure: Figure, style: CSSStyleDeclaration, pixels: number): Axis {
  const range = xRange(figure);
  const least = (range[1] - range[0]) / Math.max(2, (pixels - Y_AXIS_PIXELS) / 60);
  if (figure.settings.axis === "step") {
    return axis(style, range, multiples(range, Math.max(1, decimalStep(least))), format.tick);
  }
  const label = (seconds: number): string =>
    range[1] < 60 ? `${format.tick(seconds)} s` : format.clock(seconds);
  return axis(style, range, multiples(range, clockStep(least)), label);
}

/** Fits `lines`, which may be the figure's own after smoothing. */
export function yAxis(figure: Figure, lines: Line[], style: CSSStyleDeclaration, pixels: number): Axis {
  const { unit, settings } = figure;
  const range = yRange(figure, lines);
  const label = (y: number): string =>
    unit === "seconds" || unit === "bytes" ? formatValue(y, unit) : format.tick(y);
  return {
    ...axis(style, range, yTicks(figure, range, pixels), label),
    type: settings.log ? "logarithmic" : "linear",
    afterFit(scale) {
      scale.width = Math.max(scale.width, Y_AXIS_PIXELS);
    },
  };
}
