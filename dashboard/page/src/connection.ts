/** Requests, the socket, and whether the server and its database can be reached. */

import { address, type Parameters } from "./router";
import type { Message, Run, Status } from "./rows";

export type State = "connecting" | "live" | "polling" | "no database" | "no server" | "no token";

export interface Listener {
  stateChanged(state: State): void;
  /** Whatever is shown may be out of date, and can be fetched now. */
  refresh(): void;
  receive(message: Message): void;
}

/** The server's answer to a request that it will not fulfil. */
export class Refusal extends Error {
  constructor(
    message: string,
    readonly status: number,
  ) {
    super(message);
  }
}

/** A request that failed for now. A refresh follows by itself. */
export class Away extends Error {}

const RETRY_MS = 2000;

let state: State = "connecting";
let listener: Listener | undefined;
let watched: string[] = [];
let socket: WebSocket | undefined;
let retry: number | undefined;

export function apiAddress(path: string, parameters: Parameters = {}): string {
  return address(`/api/v1/${path}`, parameters);
}

function enter(next: State): void {
  if (state === next && next !== "no token") return;
  state = next;
  listener?.stateChanged(next);
}

function probeLater(): void {
  retry ??= setTimeout(probe, RETRY_MS);
}

async function request<Reply>(url: string, options: RequestInit = {}): Promise<Reply> {
  const response = await fetch(url, options);
  const text = await response.text();
  const body = text && response.headers.get("Content-Type")?.includes("json") ? JSON.parse(text) : {};
  if (response.ok) return body;
  throw new Refusal(body.error ?? `the server answered ${response.status}`, response.status);
}

export async function get<Reply>(path: string, parameters: Parameters = {}): Promise<Reply> {
  if (state !== "live" && state !== "polling") throw new Away();
  try {
    return await request<Reply>(apiAddress(path, parameters));
  } catch (error) {
    const status = error instanceof Refusal ? error.status : 502;
    if (status !== 401 && status !== 502 && status !== 503) throw error;
    enter(status === 401 ? "no token" : status === 503 ? "no database" : "no server");
    if (status !== 401) probeLater();
    throw new Away();
  }
}

function receive(message: Message): void {
  if (message.type === "database" && !message.available) enter("no database");
  else if (message.type === "ready" || (message.type === "database" && state === "no database")) {
    enter("live");
    listener?.refresh();
  } else listener?.receive(message);
}

function closeSocket(): void {
  if (!socket) return;
  const old = socket;
  socket = undefined;
  old.onmessage = old.onclose = null;
  // Closing a socket that is still connecting counts as an error.
  if (old.readyState === WebSocket.CONNECTING) old.onopen = () => old.close();
  else old.close();
}

function openSocket(): void {
  closeSocket();
  const url = location.origin.replace(/^http/, "ws") + apiAddress("live", { run: watched });
  socket = new WebSocket(url);
  socket.onmessage = (event) => receive(JSON.parse(event.data));
  socket.onclose = () => {
    socket = undefined;
    const waiting = state === "connecting";
    if (waiting || state === "live") enter("polling");
    if (waiting) listener?.refresh();
    probeLater();
  };
}

/** Asks how things stand. Behind a proxy that passes no WebSockets, this repeats and so keeps the page fresh. */
async function probe(): Promise<void> {
  clearTimeout(retry);
  retry = undefined;
  const status = await request<Status>(apiAddress("status")).catch(() => undefined);
  if (status && !status.authenticated) return enter("no token");
  if (!status?.database) {
    enter(status ? "no database" : "no server");
    return probeLater();
  }
  if (state !== "connecting") {
    enter(socket?.readyState === WebSocket.OPEN ? "live" : "polling");
    listener?.refresh();
  }
  if (!socket) openSocket();
}

/** Follows these runs, or the list if there are none. A refresh follows once nothing can be missed. */
export function watch(uids: string[]): void {
  watched = uids;
  if (state === "live") openSocket();
  else {
    closeSocket();
    void probe();
  }
}

export function listen(to: Listener): void {
  listener = to;
}

/** Trades the token for a cookie that scripts cannot read. False if it is the wrong one. */
export async function signIn(token: string): Promise<boolean> {
  // No header can carry other characters.
  if (!/^[ -~]+$/.test(token)) return false;
  const headers = { Authorization: `Bearer ${token}` };
  if (!(await request<Status>(apiAddress("status"), { headers })).authenticated) return false;
  await request(apiAddress("session"), { method: "POST", headers });
  enter("connecting");
  return true;
}

/** Those of `uids` that the database has. Asking for another is a 404, which browsers report as an error. */
export async function existing(uids: string[]): Promise<string[]> {
  const { runs } = await get<{ runs: Run[] }>("runs", { uid: uids });
  return uids.filter((uid) => runs.some((run) => run.uid === uid));
}
