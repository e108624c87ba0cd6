/** One run: its summary, and one tab under it. */

import { existing, get, Refusal } from "../connection";
import { type Child, h, update } from "../dom";
import { Loader } from "../loader";
import { address, query } from "../router";
import type { Message, RunDetail } from "../rows";
import { setTitle, type View } from "../view";
import { failure, loading, notice } from "../widgets";
import { CurvesTab } from "./curves";
import { FilesTab, SettingsTab } from "./facts";
import { absorb, withLatest } from "./latest";
import { RanksTab } from "./ranks";
import { EventsTab, LogsTab } from "./records";
import { summary } from "./summary";
import type { Tab } from "./tab";

const TABS = new Map<string, [title: string, tab: Tab]>([
  ["", ["Curves", CurvesTab]],
  ["ranks", ["Ranks", RanksTab]],
  ["events", ["Events", EventsTab]],
  ["logs", ["Logs", LogsTab]],
  ["settings", ["Settings", SettingsTab]],
  ["files", ["Files", FilesTab]],
]);

/** The socket tells of new points and of the run's row. The rest, such as checkpoints, is fetched this often. */
const DETAIL_LASTS_MS = 5000;

function chosenTab(): string {
  const name = query().get("tab") ?? "";
  return TABS.has(name) ? name : "";
}

function tabLinks(): Child {
  const links = [...TABS].map(([tab, [title]]) =>
    h(
      "a",
      { href: address(location.pathname, { tab }), "aria-current": tab === chosenTab() && "page" },
      title,
    ),
  );
  return h("nav", { class: "tabs", "aria-label": "Parts of the run" }, links);
}

function problem(error: Error): Child {
  if (!(error instanceof Refusal) || error.status !== 404) return failure(error);
  setTitle("No such run");
  return notice(
    "No such run",
    "It was deleted, or is in another database. ",
    h("a", { href: "/" }, "See all runs"),
  );
}

export class RunView implements View {
  private readonly top = h("div", {}, loading());
  private readonly body = h("div");
  readonly element = h("div", {}, this.top, this.body);
  private run: RunDetail | undefined;
  private runTime = 0;
  private tab: { name: string; view: View } | undefined;
  private readonly ticker = setInterval(() => this.drawTop(), 1000);
  private readonly loader: Loader<RunDetail>;

  constructor(uid: string) {
    setTitle("Run");
    this.loader = new Loader(
      async () => {
        if (!this.run && (await existing([uid])).length === 0) throw new Refusal("no such run", 404);
        return get(`runs/${encodeURIComponent(uid)}`);
      },
      (run) => {
        [this.run, this.runTime] = [run, Date.now()];
        this.navigate();
      },
      (error) => {
        this.closeTab();
        this.run = undefined;
        update(this.top, problem(error));
      },
    );
  }

  navigate(): void {
    const { run } = this;
    if (!run) return;
    this.drawTop();
    const name = chosenTab();
    if (this.tab?.name === name) {
      this.tab.view.navigate();
      return;
    }
    this.closeTab();
    const view = new (TABS.get(name)?.[1] ?? CurvesTab)(() => this.run ?? run);
    this.tab = { name, view };
    this.body.append(view.element);
    view.navigate();
    view.refresh();
  }

  refresh(): void {
    this.loader.now();
    this.tab?.view.refresh();
  }

  receive(message: Message): void {
    const moved = message.type === "run" && message.run.phase !== this.run?.phase;
    const news = message.type === "scalars" && !absorb(this.run?.series ?? [], message.scalars);
    if (message.type === "run" && this.run) {
      this.run = { ...this.run, ...message.run };
      this.drawTop();
    }
    if (moved || news || message.type === "reset" || Date.now() - this.runTime > DETAIL_LASTS_MS)
      this.loader.soon();
    this.tab?.view.receive(message);
  }

  close(): void {
    clearInterval(this.ticker);
    this.loader.cancel();
    this.closeTab();
  }

  private closeTab(): void {
    this.tab?.view.close();
    this.tab = undefined;
    this.body.replaceChildren();
  }

  private drawTop(): void {
    if (!this.run) return;
    setTitle(`${this.run.name} · ${this.run.phase}`);
    update(this.top, summary(withLatest(this.run)), tabLinks());
  }
}
