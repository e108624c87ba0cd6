/** One scalar's chart: its history from the API, and then new points from the socket. */

import { get } from "../connection";
import { type Child, h } from "../dom";
import { Loader } from "../loader";
import { fitsInUrl } from "../router";
import type { Message, Run, Scalar } from "../rows";
import { boundOf, formatMetric, startOf, targetOf } from "../runs";
import { Card } from "./card";
import type { Line, Mark, Rule } from "./figure";
import { readSettings, type Settings, zoomParameters } from "./settings";

const POINTS_A_LINE = 600;
const POINTS_A_CHART = 6000;
const REDRAW_MS = 400;

/** Where a chart's lines come from. */
export interface Source {
  run: Run;
  /** "lowest" is for a run of which it is not known which ranks report. */
  rank: number | "lowest" | "all";
  lines: number;
  appearance(rank: number): Omit<Line, "points">;
}

export interface Subject {
  sources: Source[];
  marks: Mark[];
  note: string;
}

interface Sample {
  step: number;
  time: number;
  value: number;
}

/** One rank's points, and the latest of them that came as history. */
interface Track {
  samples: Sample[];
  fetched: Sample | undefined;
}

type Tracks = Map<number, Track>;

function sampleOf({ step, time, value }: Scalar): Sample {
  return { step: Number(step), time: Date.parse(time), value: Number(value) };
}

function isLater(sample: Sample, than: Sample | undefined): boolean {
  return !than || sample.time > than.time || (sample.time === than.time && sample.step > than.step);
}

function trackOf(tracks: Tracks, rank: number): Track {
  const track = tracks.get(rank) ?? { samples: [], fetched: undefined };
  tracks.set(rank, track);
  return track;
}

async function fetchTracks(
  name: string,
  source: Source,
  settings: Settings,
  points: number,
): Promise<Tracks> {
  const ask = async (rank: number | undefined, range = {}): Promise<Scalar[]> => {
    const path = `runs/${encodeURIComponent(source.run.uid)}/scalars`;
    const wanted = { name: fitsInUrl(name) ? name : undefined, points, axis: settings.axis, rank, ...range };
    const reply = await get<{ scalars: Scalar[]; omitted_names: number }>(path, wanted);
    const own = reply.scalars.filter((row) => row.name === name);
    if (own.length === 0 && reply.omitted_names > 0)
      throw new Error("With a line break in its name, this scalar is only in the CSV.");
    return own;
  };
  let rank = source.rank === "all" ? undefined : source.rank === "lowest" ? 0 : source.rank;
  let rows = await ask(rank);
  if (rows.length === 0 && source.rank === "lowest") {
    rows = await ask(undefined);
    rank = rows[0]?.rank;
    rows = rows.filter((row) => row.rank === rank);
  }
  if (settings.zoom) {
    // The coarse points outside the range lead the line to the chart's edges.
    const [from, to] = settings.zoom;
    const outside = rows.map((row) => ({ row, x: xOf(sampleOf(row), source.run, settings) }));
    const fine = await ask(rank, zoomParameters(settings, startOf(source.run)));
    rows = [...outside.filter(({ x }) => x < from || x > to).map(({ row }) => row), ...fine];
  }
  const tracks: Tracks = new Map();
  for (const row of rows) {
    const [track, sample] = [trackOf(tracks, row.rank), sampleOf(row)];
    track.samples.push(sample);
    if (isLater(sample, track.fetched)) track.fetched = sample;
  }
  return tracks;
}

function xOf(sample: Sample, run: Run, { axis }: Settings): number {
  return axis === "step" ? sample.step : (sample.time - startOf(run)) / 1000;
}

function goalRules(name: string, sources: Source[]): Rule[] {
  const goals = sources.flatMap(({ run }) => (run.spec?.goal?.metric === name ? [run.spec.goal] : []));
  const rules = goals.map(
    (goal): Rule => ({ y: targetOf(goal), kind: "goal", label: `goal ${boundOf(goal)}` }),
  );
  return [...new Map(rules.map((rule) => [rule.label, rule])).values()];
}

export class Curve {
  readonly card: Card;
  private readonly loader = new Loader(
    () => this.fetchAll(),
    (tracks) => this.loaded(tracks),
    (error) => this.card.say(error.message),
  );
  private tracks = new Map<string, Tracks>();
  /** What came from the socket during a request, whose answer may or may not have it. */
  private meanwhile: [uid: string, row: Scalar][] = [];
  private stale = true;
  private request = "";
  private shown = "";
  private timer: number | undefined;

  constructor(
    private readonly name: string,
    private subject: Subject,
  ) {
    this.card = new Card(name, () => this.stale && this.refresh());
    this.configure(subject);
  }

  /** Takes up changes of the subject and of the URL, and fetches only if they call for other points. */
  configure(subject: Subject): void {
    const settings = readSettings();
    const request = JSON.stringify([
      settings.axis,
      settings.zoom,
      subject.sources.map(({ run, rank }) => [run.uid, rank]),
    ]);
    const starts = subject.sources.map(({ run }) => startOf(run));
    const shown = JSON.stringify([settings, subject.marks, subject.note, starts]);
    this.subject = subject;
    this.card.drawHeader();
    if (request !== this.request) this.refresh();
    if (shown !== this.shown && this.tracks.size > 0) this.draw();
    [this.request, this.shown] = [request, shown];
  }

  refresh(): void {
    this.stale = true;
    if (this.card.visible) this.loader.now();
    else this.loader.cancel();
  }

  receive(message: Message): void {
    if (!("run_uid" in message) || !this.subject.sources.some(({ run }) => run.uid === message.run_uid))
      return;
    if (message.type === "reset") this.refreshSoon();
    if (message.type !== "scalars") return;
    const rows = message.scalars.filter(({ name }) => name === this.name);
    if (rows.length === 0) return;
    if (!this.card.visible) this.refresh();
    else if (document.hidden) this.refreshSoon();
    else for (const row of rows) this.append(message.run_uid, row);
  }

  close(): void {
    clearTimeout(this.timer);
    this.loader.cancel();
    this.card.close();
  }

  private get pointsWanted(): number {
    const lines = this.subject.sources.reduce((sum, source) => sum + source.lines, 0);
    return Math.max(50, Math.min(POINTS_A_LINE, Math.floor(POINTS_A_CHART / lines)));
  }

  private refreshSoon(): void {
    this.stale = true;
    if (this.card.visible) this.loader.soon();
  }

  private async fetchAll(): Promise<Map<string, Tracks>> {
    const settings = readSettings();
    this.meanwhile = [];
    const entries = this.subject.sources.map(
      async (source) =>
        [source.run.uid, await fetchTracks(this.name, source, settings, this.pointsWanted)] as const,
    );
    return new Map(await Promise.all(entries));
  }

  private loaded(tracks: Map<string, Tracks>): void {
    this.tracks = tracks;
    this.stale = false;
    for (const [uid, row] of this.meanwhile.splice(0)) this.append(uid, row);
    this.draw();
  }

  private append(uid: string, row: Scalar): void {
    if (this.loader.loading) {
      this.meanwhile.push([uid, row]);
      return;
    }
    const tracks = this.tracks.get(uid);
    const rank = this.subject.sources.find(({ run }) => run.uid === uid)?.rank;
    const wanted =
      rank === "lowest" ? tracks?.size === 0 || tracks?.has(row.rank) : rank === "all" || rank === row.rank;
    if (!tracks || !wanted) return;
    const [track, sample] = [trackOf(tracks, row.rank), sampleOf(row)];
    if (!isLater(sample, track.fetched)) return;
    // The server thins a line that has grown long, so that a page can stay open for days.
    if (track.samples.push(sample) > 3 * this.pointsWanted) this.refreshSoon();
    this.timer ??= setTimeout(() => this.draw(), REDRAW_MS);
  }

  private lines(settings: Settings): Line[] {
    return this.subject.sources.flatMap(({ run, appearance }) =>
      [...(this.tracks.get(run.uid) ?? [])].map(([rank, { samples }]) => {
        const points = samples.map((sample) => ({ x: xOf(sample, run, settings), y: sample.value }));
        return { ...appearance(rank), points: points.sort((a, b) => a.x - b.x) };
      }),
    );
  }

  private draw(): void {
    clearTimeout(this.timer);
    this.timer = undefined;
    const settings = readSettings();
    const { sources, marks } = this.subject;
    const lines = this.lines(settings);
    const last = lines.length === 1 ? lines[0]?.points.slice(-1)[0] : undefined;
    const note: Child = [
      this.subject.note,
      last && h("b", { title: "Last value" }, formatMetric(this.name, last.y)),
    ];
    const unit = this.name.startsWith("time/") ? "seconds" : "number";
    this.card.show({ lines, marks, rules: goalRules(this.name, sources), unit, settings }, note);
  }
}
