import type { Message } from "./rows";

/** A whole page, or one tab of it. */
export interface View {
  readonly element: HTMLElement;
  /** The URL's query has changed. */
  navigate(): void;
  /** Fetch everything again. Also the first thing that a view is asked. */
  refresh(): void;
  receive(message: Message): void;
  close(): void;
}

export function setTitle(title: string): void {
  document.title = `${title} · Lockstep`;
}
