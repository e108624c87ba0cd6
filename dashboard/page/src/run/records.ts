/** The tabs of what a run and its workers said: events and logs. */

import { apiAddress, get } from "../connection";
import { type Child, h, update } from "../dom";
import * as format from "../format";
import { Loader } from "../loader";
import { change, indexIn } from "../router";
import type { Log, Message, RunDetail, RunEvent } from "../rows";
import { isFinished } from "../runs";
import type { View } from "../view";
import { type Choice, type Column, download, failure, loading, menu, notice, pager, table } from "../widgets";
import { pathOf } from "./tab";

const PAGE_SIZE = 200;

/** A tab that is one request, made again when the run or the URL changes. */
abstract class FetchedTab<Reply> implements View {
  readonly element = h("div", {}, loading());
  private search = location.search;
  private readonly loader = new Loader(
    () => this.load(),
    (reply) => update(this.element, this.content(reply)),
    (error) => update(this.element, failure(error)),
  );

  constructor(protected readonly run: () => RunDetail) {}

  protected abstract load(): Promise<Reply>;
  protected abstract content(reply: Reply): Child;

  navigate(): void {
    if (location.search !== this.search) this.refresh();
  }

  refresh(): void {
    this.search = location.search;
    this.loader.now();
  }

  receive(message: Message): void {
    if (message.type !== "scalars") this.loader.soon();
  }

  close(): void {
    this.loader.cancel();
  }
}

interface Events {
  events: RunEvent[];
  total: number;
}

const EVENT_COLUMNS: Column<RunEvent>[] = [
  { title: "Time", cell: ({ time }) => h("time", { class: "muted", datetime: time }, format.moment(time)) },
  {
    title: "Reason",
    cell: ({ type, reason }) => h("b", { class: type === "Warning" ? "flag" : null, title: type }, reason),
  },
  { title: "Rank", kind: "number", cell: ({ rank }) => format.count(rank) },
  { title: "Message", kind: "fill prose", cell: ({ message }) => message },
];

export class EventsTab extends FetchedTab<Events> {
  protected load(): Promise<Events> {
    return get(pathOf(this.run(), "events"), { limit: PAGE_SIZE, offset: indexIn("offset") });
  }

  protected content({ events, total }: Events): Child {
    if (total === 0) return notice("No events yet", "Starts, restarts and warnings are listed here.");
    return h("section", {}, table("Events", EVENT_COLUMNS, events), pager(total, PAGE_SIZE));
  }
}

function choice(noun: string, total: number, chosen: number): Child {
  const name = noun.toLowerCase();
  const choices = Array.from({ length: total }, (_, index): Choice => [String(index), `${noun} ${index}`]);
  return menu(noun, choices, String(chosen), (value) => change({ [name]: value }));
}

export class LogsTab extends FetchedTab<Log[]> {
  protected async load(): Promise<Log[]> {
    return (await get<{ logs: Log[] }>(pathOf(this.run(), "logs"), { rank: indexIn("rank") ?? 0 })).logs;
  }

  protected content(logs: Log[]): Child {
    const run = this.run();
    const last = Math.max(0, ...logs.map(({ attempt }) => attempt));
    const attempt = indexIn("attempt") ?? last;
    const text = logs.find((log) => log.attempt === attempt)?.text;
    const command = h("code", {}, `lockstep logs ${run.uid}`);
    const why = isFinished(run)
      ? "This worker printed nothing, or its output was not stored."
      : ["A worker's output is stored when its attempt ends. Until then: ", command];
    const csv = download("CSV", apiAddress(pathOf(run, "logs"), { format: "csv" }));
    const menus = [choice("Rank", run.workers, indexIn("rank") ?? 0), choice("Attempt", last + 1, attempt)];
    return [
      h("div", { class: "toolbar" }, menus, h("div", { class: "end" }, csv)),
      text
        ? h("pre", { class: "log", tabindex: 0, role: "log", "aria-label": "Output" }, text)
        : notice("No output", why),
    ];
  }
}
