// Calls to the server. The token comes in the link's fragment, which a browser never sends, and lasts as long as the tab.

const KEY = "memsys.token";

export class Refusal extends Error {
  constructor(code) {
    super(code);
    this.code = code;
  }
}

export function takeToken() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (token !== null) {
    sessionStorage.setItem(KEY, token.replace(/[^\w-]/g, ""));
    history.replaceState(null, "", location.pathname);
  }
  return Boolean(sessionStorage.getItem(KEY));
}

export function dropToken() {
  sessionStorage.removeItem(KEY);
}

async function send(route, body) {
  const headers = { Authorization: `Bearer ${sessionStorage.getItem(KEY)}`, "Content-Type": "application/json" };
  const request = body ? { method: "POST", body: JSON.stringify(body) } : {};
  const response = await fetch(`v1/${route}`, { headers, ...request }).catch(() => null);
  if (response?.ok) return response;
  throw new Refusal((await response?.json().catch(() => null))?.error ?? "unavailable");
}

export async function call(route, body) {
  const response = await send(route, body);
  return response.status === 204 ? null : response.json();
}

export async function download(route, name) {
  const href = URL.createObjectURL(await (await send(route)).blob());
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
