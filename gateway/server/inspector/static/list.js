// The live list: its rows, its filters and what it shows when it is empty.

import { gatewayUrl, getJson, hasKey } from "./api.js";
import { box, byId, copyButton, element } from "./dom.js";
import { clock, dollars, duration, plural, tokens, total } from "./format.js";

export const linkTo = (name) => `#/requests/${encodeURIComponent(name)}`;
export const hasFailed = (row) => !["ok", "open", "cancelled"].includes(row.outcome);

export function outcomeBadge({ outcome, status }) {
  const kind = hasFailed({ outcome }) ? "bad" : outcome === "ok" ? "good" : "faint";
  return box(`span.badge.${kind}`, status >= 400 ? `${status} ${outcome}` : outcome);
}

function marks(row) {
  const [repairs, losses] = [total(row.repairs), total(row.losses)];
  return [
    repairs > 0 && box("span.badge.repair", plural(repairs, "repair")),
    losses > 0 && box("span.badge.loss", plural(losses, "loss", "losses")),
    row.reasks > 0 && box("span.badge.reask", plural(row.reasks, "re-ask")),
  ].filter(Boolean);
}

// Each column's heading, class and content. A narrow screen leaves out those that are `extra`.
const COLUMNS = [
  ["Time", "time", (row) => element("a", { href: linkTo(row.name) }, clock(row.time))],
  ["Client", "extra.name", (row) => row.client],
  ["Route", "extra.name", (row) => row.route || row.model || row.path],
  ["Target", "name", (row) => row.target],
  ["Outcome", "outcome", outcomeBadge],
  ["Marks", "marks", marks],
  ["Attempts", "extra.figure", (row) => row.attempts],
  ["First token", "extra.figure", (row) => duration(row.first_token)],
  ["Duration", "extra.figure", (row) => duration(row.duration)],
  ["Tokens", "extra.figure", (row) => tokens(row.tokens)],
  ["Cost", "extra.figure", (row) => dollars(row.cost)],
];

const items = new Map(); // by name: the row, its element and its text for the filter
let feed = { run: "", turn: 0 };
let endedNames = [];
let selected = "";

const isPressed = (id) => byId(id).getAttribute("aria-pressed") === "true";

export function toggle(id) {
  byId(id).setAttribute("aria-pressed", !isPressed(id));
  draw();
}

export function setUpList() {
  const headings = COLUMNS.map(([heading, kind]) => element(`th.${kind}`, { scope: "col" }, heading));
  byId("table").tHead.append(box("tr", headings));
  byId("filter").addEventListener("input", draw);
  for (const id of ["only-failed", "only-repaired", "pause"]) {
    byId(id).addEventListener("click", () => toggle(id));
  }
}

/** Asks what has changed, and shows that unless the list is paused. */
export async function updateList() {
  const changes = await getJson("requests", { run: feed.run, after: feed.turn });
  if (isPressed("pause")) return;
  if (changes.run !== feed.run) endedNames = [];
  endedNames.push(...changes.ended.map((row) => row.name));
  endedNames = endedNames.slice(Math.max(0, endedNames.length - changes.kept));
  const kept = new Set([...endedNames, ...changes.open.map((row) => row.name)]);
  const gone = [...items.keys()].filter((name) => !kept.has(name));
  for (const name of gone) {
    items.get(name).node.remove();
    items.delete(name);
  }
  const rows = [...changes.ended, ...changes.open];
  rows.forEach(keep);
  if (rows.length || gone.length || changes.run !== feed.run) draw();
  feed = changes;
}

function keep(row) {
  const node = items.get(row.name)?.node ?? element("tr", { onclick: () => (location.hash = linkTo(row.name)) });
  // The first cell stays, as its link may have the focus.
  while (node.cells.length > 1) node.deleteCell(1);
  node.append(...COLUMNS.slice(node.cells.length).map(([, kind, show]) => box(`td.${kind}`, show(row))));
  const words = [...node.cells].map((cell) => cell.textContent);
  words.push(row.id, row.model, row.path, row.error, ...row.tools);
  words.push(...Object.keys(row.repairs), ...Object.keys(row.losses));
  items.set(row.name, { row, node, text: words.join(" ").toLowerCase() });
}

function shownItems() {
  const words = byId("filter").value.toLowerCase().split(/\s+/);
  const isShown = ({ row, node, text }) =>
    words.every((word) => text.includes(word)) &&
    (!isPressed("only-failed") || hasFailed(row)) &&
    (!isPressed("only-repaired") || node.querySelector(".marks .badge"));
  return [...items.values()].filter(isShown).sort((one, other) => other.row.time - one.row.time);
}

function draw() {
  const [shown, body] = [shownItems(), byId("table").tBodies[0]];
  const wanted = new Set(shown.map(({ node }) => node));
  [...body.rows].filter((node) => !wanted.has(node)).forEach((node) => node.remove());
  let next = body.firstChild;
  for (const { row, node } of shown) {
    if (node === next) next = node.nextSibling;
    else body.insertBefore(node, next);
    node.classList.toggle("selected", row.name === selected);
  }
  const part = shown.length < items.size ? `${shown.length} of ` : "";
  byId("count").textContent = part + plural(items.size, "request");
  byId("table").hidden = shown.length === 0;
  byId("empty").hidden = shown.length > 0;
  byId("empty").replaceChildren(...(items.size ? [box("p", "No request matches the filter.")] : firstSteps()));
}

function firstSteps() {
  const city = { type: "object", properties: { city: { type: "string" } } };
  const tools = [{ type: "function", function: { name: "get_weather", parameters: city } }];
  const command = [
    `curl -s ${gatewayUrl()}/v1/chat/completions${hasKey() ? ' -H "authorization: Bearer $API_KEY"' : ""} -d '{`,
    '  "model": "demo",',
    '  "messages": [{"role": "user", "content": "What is the weather?"}],',
    `  "tools": ${JSON.stringify(tools)}}'`,
  ].join("\n");
  return [
    box("h2", "No requests yet"),
    box("p", "The demo provider sends a broken tool call for the gateway to repair. Try it:"),
    box("pre", command),
    copyButton("Copy command", () => command),
    box("p.faint", "If your config lists providers, add ", box("code", "demo: {}"), " and ask for ", box("code", "demo/demo"), "."),
  ];
}

export function select(name) {
  selected = name;
  for (const { row, node } of items.values()) node.classList.toggle("selected", row.name === name);
  items.get(name)?.node.scrollIntoView({ block: "nearest" });
}

export const focusRow = (name) => items.get(name)?.node.querySelector("a").focus();

/** Opens the request that is so many rows below the open one. */
export function step(rows) {
  const names = shownItems().map(({ row }) => row.name);
  const name = names[names.includes(selected) ? names.indexOf(selected) + rows : 0];
  if (name) {
    select(name);
    focusRow(name);
    location.hash = linkTo(name);
  }
}
