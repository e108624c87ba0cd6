/** The part of Chart.js 3.9 that the page uses. The build takes the library from the system. */
declare module "chart.js" {
  export interface Scale {
    min: number;
    max: number;
    width: number;
    height: number;
    ticks: { value: number }[];
    getPixelForValue(value: number): number;
    getValueForPixel(pixel: number): number;
  }

  export interface Axis {
    type: "linear" | "logarithmic";
    min: number;
    max: number;
    grid: { color: string; drawBorder: boolean; drawTicks: boolean; drawOnChartArea: boolean };
    ticks: {
      color: string;
      font: { family: string; size: number };
      padding: number;
      maxRotation: number;
      callback(value: number): string;
    };
    afterBuildTicks(scale: Scale): void;
    afterFit?(scale: Scale): void;
  }

  export interface Dataset {
    data: { x: number; y: number }[];
    borderColor: string;
    backgroundColor: string;
    borderWidth: number;
    borderJoinStyle: CanvasLineJoin;
    pointRadius: number;
    clip: number;
  }

  export interface Options {
    animation: false;
    parsing: false;
    responsive: false;
    events: [];
    devicePixelRatio: number;
    layout: { autoPadding: boolean; padding: { top: number; right: number } };
    plugins: { legend: false; tooltip: false; filler: false };
    scales?: { x: Axis; y: Axis };
  }

  export interface Plugin {
    id: string;
    beforeDatasetsDraw(chart: Chart): void;
  }

  export default class Chart {
    constructor(
      canvas: HTMLCanvasElement,
      config: { type: "line"; data: { datasets: Dataset[] }; options: Options; plugins: Plugin[] },
    );
    data: { datasets: Dataset[] };
    options: Options;
    readonly ctx: CanvasRenderingContext2D;
    readonly chartArea: { left: number; right: number; top: number; bottom: number };
    readonly scales: { x: Scale; y: Scale };
    update(): void;
    resize(width: number, height: number): void;
    destroy(): void;
  }
}
