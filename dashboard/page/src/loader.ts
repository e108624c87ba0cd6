import { Away } from "./connection";

const PAUSE_MS = 1000;
const QUIET_MS = 1500;
/** A slow request is repeated less often, so that open pages do not keep the database busy. */
const MOST_BUSY_SHARE = 0.2;

/** Keeps one thing fetched. Only the latest request is shown, and a stream of changes costs at most one a second. */
export class Loader<Reply> {
  private latest = 0;
  private timer: number | undefined;
  private busy = false;
  private due = 0;
  private frame = 0;

  constructor(
    private readonly load: () => Promise<Reply>,
    private readonly show: (reply: Reply) => void,
    private readonly fail: (error: Error) => void,
  ) {}

  get loading(): boolean {
    return this.busy;
  }

  now(): void {
    this.cancel();
    this.busy = true;
    const began = performance.now();
    const mine = this.latest;
    const settle = (act: () => void): void => {
      if (mine !== this.latest) return;
      this.busy = false;
      this.due = began + Math.max(PAUSE_MS, (performance.now() - began) / MOST_BUSY_SHARE);
      act();
    };
    this.load().then(
      (reply) => settle(() => this.show(reply)),
      (error: Error) => settle(() => error instanceof Away || this.fail(error)),
    );
  }

  /**
   * For news from the socket, which also shows that the database is there. What cannot be fetched at once waits
   * for the next news, or for a silence so long that the socket would have told of an outage.
   */
  soon(): void {
    clearTimeout(this.timer);
    cancelAnimationFrame(this.frame);
    if (this.busy || performance.now() < this.due) this.timer = setTimeout(() => this.soon(), QUIET_MS);
    // A tab in the background gets no frames, and so asks for nothing until it is seen again.
    else this.frame = requestAnimationFrame(() => this.now());
  }

  cancel(): void {
    cancelAnimationFrame(this.frame);
    clearTimeout(this.timer);
    this.busy = false;
    this.latest++;
  }
}
