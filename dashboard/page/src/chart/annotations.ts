/** What is drawn under the lines: goals, limits, restarts, checkpoints, and where values were not finite. */

import type Chart from "chart.js";
import type { Figure, Mark, Rule } from "./figure";

function dashedLine(canvas: CanvasRenderingContext2D, x: number, y: number, toX: number, toY: number): void {
  canvas.setLineDash([4, 3]);
  canvas.beginPath();
  canvas.moveTo(x, y);
  canvas.lineTo(toX, toY);
  canvas.stroke();
}

function drawRule({ ctx, chartArea, scales }: Chart, rule: Rule): void {
  const y = Math.round(scales.y.getPixelForValue(rule.y)) + 0.5;
  dashedLine(ctx, chartArea.left, y, chartArea.right, y);
  ctx.fillText(rule.label, chartArea.left + 6, y - 5);
}

function drawMark({ ctx, chartArea, scales }: Chart, mark: Mark): void {
  const x = Math.round(scales.x.getPixelForValue(mark.x)) + 0.5;
  if (mark.kind === "restart") {
    dashedLine(ctx, x, chartArea.top, x, chartArea.bottom);
    return;
  }
  ctx.beginPath();
  ctx.moveTo(x, chartArea.bottom - 6);
  ctx.lineTo(x + 4, chartArea.bottom);
  ctx.lineTo(x - 4, chartArea.bottom);
  ctx.fill();
}

export function annotate(chart: Chart, figure: Figure, style: CSSStyleDeclaration): void {
  const { ctx, chartArea, scales } = chart;
  const inView = ({ x }: { x: number }): boolean => scales.x.min <= x && x <= scales.x.max;
  const paint = (kind: string): void => {
    ctx.strokeStyle = ctx.fillStyle = style.getPropertyValue(`--${kind}`);
  };
  ctx.save();
  ctx.font = `11px ${style.fontFamily}`;
  ctx.lineWidth = 1;
  for (const rule of figure.rules) {
    paint(rule.kind);
    drawRule(chart, rule);
  }
  for (const mark of figure.marks.filter(inView)) {
    paint(mark.kind);
    drawMark(chart, mark);
  }
  paint("limit");
  for (const point of figure.lines.flatMap(({ points }) => points.filter(({ y }) => !Number.isFinite(y)))) {
    if (inView(point)) ctx.fillRect(scales.x.getPixelForValue(point.x) - 1, chartArea.top, 2, 4);
  }
  ctx.restore();
}
