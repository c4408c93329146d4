// One request: its heading, its timeline and its tabs.

import { gatewayUrl, getExplanations, getJson, Refused } from "./api.js";
import { box, button, byId, copyButton, element, longText, refill } from "./dom.js";
import { clock, dollars, duration, tokens } from "./format.js";
import { outcomeBadge, select } from "./list.js";
import { downloadButton, pathOf, TABS } from "./tabs.js";
import { timeline } from "./timeline.js";

const choices = { tab: "Reply", isRaw: false, attempt: 0 }; // with no attempt chosen, the latest shows
let shown = null; // the open request's name, its report, and the elements that show it
let latestLoad = 0;

export function openRequest(name) {
  choices.attempt = 0;
  shown = name ? { name, report: null, top: box("div"), panel: box("div.panel") } : null;
  byId("request").hidden = !shown;
  byId("request").replaceChildren(...(shown ? [shown.top, shown.panel] : []));
  return updateRequest();
}

/** Loads the open request, and follows it for as long as it runs. */
export async function updateRequest() {
  const current = shown;
  if (!current || (current.report && current.report.row.outcome !== "open")) return;
  try {
    const report = await getJson(`requests/${encodeURIComponent(current.name)}`);
    current.explanations = await getExplanations();
    if (current !== shown) return;
    const earlier = current.report;
    current.report = report;
    if (!earlier) select(report.row.name);
    drawTop();
    if (!earlier || progressOf(earlier) !== progressOf(report)) await drawPanel();
  } catch (error) {
    if (!(error instanceof Refused) || error.status !== 404) throw error;
    refill(current.top, box("div.heading", box("p.problem", error.message), closeLink()));
  }
}

/** What the open tab depends on. Only the reply changes with each token. */
function progressOf({ row, request, reply, attempts }) {
  const sizes = choices.tab === "Reply" ? [reply.size, attempts.at(-1)?.reply.size] : [];
  return String([row.outcome, request.size, attempts.length, attempts.at(-1)?.request.size, ...sizes]);
}

export function choose(changes) {
  Object.assign(choices, changes);
  if (shown?.report) {
    drawTop();
    drawPanel();
  }
}

const closeLink = () => element("a.close", { href: "#/requests", "data-focus": "close" }, "Close");
const chosenAttempt = () => choices.attempt || shown.report.attempts.length;

function drawTop() {
  const { report, explanations } = shown;
  const [row, chosen] = [report.row, chosenAttempt()];
  const curl = async () => (await getJson(pathOf(report, "curl"), { origin: gatewayUrl() })).command;
  const actions = box(
    "div.actions",
    report.attempts[chosen - 1]?.has_capture && downloadButton("Download capture", `${row.name}.capture.json`, report, "capture", chosen),
    copyButton("Copy as curl", curl),
    closeLink(),
  );
  const facts = [
    clock(row.time),
    row.id,
    row.client && `client ${row.client}`,
    row.dialect + (row.on_socket ? ", WebSocket" : row.stream ? ", streamed" : ""),
    duration(row.duration),
    row.tokens && `${tokens(row.tokens)} tokens`,
    dollars(row.cost),
  ];
  const choice = (label, isOn, changes) => button(label, () => choose(changes), { "aria-pressed": isOn, "data-focus": label });
  const tabs = Object.keys(TABS).map((tab) => choice(tab, tab === choices.tab, { tab }));
  refill(
    shown.top,
    box("div.heading", box("h2", row.model || row.path), outcomeBadge(row), actions),
    box("p.facts.faint", facts.filter(Boolean).map((fact) => box("span", fact))),
    row.error && longText(row.error, "p.problem"),
    timeline(report, chosen, (attempt) => choose({ attempt }), explanations),
    box("div.tab-bar", box("div.tabs", tabs), choices.tab === "Reply" && choice("Raw", choices.isRaw, { isRaw: !choices.isRaw })),
  );
}

async function drawPanel() {
  const [{ report, explanations, panel }, load] = [shown, ++latestLoad];
  const view = { report, explanations, chosen: chosenAttempt(), isRaw: choices.isRaw };
  const content = await TABS[choices.tab](view).catch((error) => [box("p.problem", error.message)]);
  if (load === latestLoad) refill(panel, content);
}
