/** Numbers, sizes and times as people read them. */

import type { Value } from "./rows";

export const NOTHING = "–";

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 6 });
const moments = new Intl.DateTimeFormat("sv", { dateStyle: "short", timeStyle: "medium" });
const collator = new Intl.Collator("en", { numeric: true });

export const byName = collator.compare;

function rounded(value: number, digits: number): string {
  return String(Number(value.toPrecision(digits)));
}

export function count(value: number | null): string {
  return value === null ? NOTHING : whole.format(value);
}

export function plural(amount: number, noun: string): string {
  return `${count(amount)} ${noun}${amount === 1 ? "" : "s"}`;
}

export function number(given: Value | null | undefined, digits = 4): string {
  if (given == null) return NOTHING;
  const value = Number(given);
  const size = Math.abs(value);
  if (!Number.isFinite(value) || value === 0) return String(value).replace("Infinity", "∞");
  if (size < 1e-3 || size >= 1e12) return value.toExponential(digits - 2).replace(/\.?0+e/, "e");
  return size >= 1000
    ? whole.format(value)
    : Number.isInteger(value)
      ? String(value)
      : value.toPrecision(digits);
}

/** For an axis, where 200K is clearer than 200,000. */
export function tick(value: number): string {
  const size = Math.abs(value);
  if (size !== 0 && (size < 1e-4 || size >= 1e15)) return number(value, 6);
  if (size < 1000) return rounded(value, 8);
  return size >= 1e4 && value === Number(value.toPrecision(4))
    ? short.format(value)
    : value.toLocaleString("en");
}

export function bytes(value: number | null): string {
  if (value === null) return NOTHING;
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  const power = Math.max(0, Math.min(units.length - 1, Math.floor(Math.log2(value) / 10)));
  const scaled = value / 1024 ** power;
  return `${rounded(scaled, scaled >= 1000 ? 4 : 3)} ${units[power]}`;
}

export function duration(seconds: number | null): string {
  if (seconds === null) return NOTHING;
  if (!Number.isFinite(seconds)) return number(seconds);
  if (seconds < 0) return `-${duration(-seconds)}`;
  if (seconds === 0) return "0";
  if (seconds < 1e-3) return `${rounded(seconds * 1e6, 3)} µs`;
  if (seconds < 1) return `${rounded(seconds * 1e3, 3)} ms`;
  if (seconds < 60) return `${rounded(seconds, 3)} s`;
  const pair = (size: number, large: string, parts: number, small: string): string => {
    const total = Math.round((seconds / size) * parts);
    return `${Math.floor(total / parts)} ${large}${total % parts ? ` ${total % parts} ${small}` : ""}`;
  };
  if (seconds < 3600) return pair(60, "min", 60, "s");
  return seconds < 86400 ? pair(3600, "h", 60, "min") : pair(86400, "d", 24, "h");
}

/** Time since a run's start, to the millisecond if it has any: 1:05, or 26:00:30.5. */
export function clock(seconds: number): string {
  const total = Math.round(Math.abs(seconds) * 1000);
  const minutes = Math.floor(total / 60000);
  const rest = (total % 60000) / 1000;
  const front =
    minutes < 60 ? minutes : `${Math.floor(minutes / 60)}:${String(minutes % 60).padStart(2, "0")}`;
  return `${seconds < 0 ? "-" : ""}${front}:${rest < 10 ? "0" : ""}${rest}`;
}

/** In the viewer's time zone. */
export function moment(time: string): string {
  const date = new Date(time);
  return Number.isNaN(date.getTime()) ? time : moments.format(date);
}

export function ago(time: string): string {
  const minutes = Math.floor((Date.now() - Date.parse(time)) / 60000);
  if (minutes < 1) return "just now";
  if (minutes < 60) return `${minutes} min ago`;
  if (minutes < 24 * 60) return `${Math.floor(minutes / 60)} h ago`;
  return minutes < 7 * 24 * 60 ? `${Math.floor(minutes / (24 * 60))} d ago` : moment(time).slice(0, 10);
}
