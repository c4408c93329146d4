// Asks the gateway. The inspector's key, if it has one, is kept until the tab closes.

export class Refused extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export const hasKey = () => sessionStorage.getItem("key") !== null;
export const useKey = (key) => sessionStorage.setItem("key", key.replace(/[^ -~]/g, "?").trim());

/** Where the gateway is, as this browser reaches it. */
export const gatewayUrl = () => location.origin + location.pathname.replace(/\/inspect$/, "");

export async function get(path, query = {}) {
  const headers = hasKey() ? { authorization: `Bearer ${sessionStorage.getItem("key")}` } : {};
  const url = `inspect/api/${path}?${new URLSearchParams(query)}`;
  const reply = await fetch(url, { headers, signal: AbortSignal.timeout(30_000) });
  if (reply.ok) return reply;
  const body = await reply.json().catch(() => null);
  throw new Refused(reply.status, body?.error.message ?? `The gateway answered ${reply.status}.`);
}

export const getJson = async (path, query) => (await get(path, query)).json();

let explanations;

/** The sentences for repairs, losses and outcomes. */
export async function getExplanations() {
  return (explanations ??= await getJson("explanations"));
}
