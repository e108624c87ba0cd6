import { Away } from "./connection";

const PAUSE_MS = 1000;

/** Keeps one thing fetched. Only the latest request is shown, and a stream of changes costs one a second. */
export class Loader<Reply> {
  private latest = 0;
  private timer: number | undefined;
  private busy = false;
  private wanted = false;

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
    const mine = this.latest;
    const settle = (act: () => void): void => {
      if (mine !== this.latest) return;
      this.busy = false;
      if (this.wanted) this.soon();
      act();
    };
    this.load().then(
      (reply) => settle(() => this.show(reply)),
      (error: Error) => settle(() => error instanceof Away || this.fail(error)),
    );
  }

  soon(): void {
    if (this.busy) this.wanted = true;
    // A tab in the background gets no frames, and so asks for nothing until it is seen again.
    else this.timer ??= setTimeout(() => this.onNextFrame(), PAUSE_MS);
  }

  cancel(): void {
    clearTimeout(this.timer);
    this.timer = undefined;
    this.busy = this.wanted = false;
    this.latest++;
  }

  private onNextFrame(): void {
    const mine = this.latest;
    requestAnimationFrame(() => mine === this.latest && this.now());
  }
}
