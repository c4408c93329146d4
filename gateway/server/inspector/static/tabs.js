// The three views of one request. Each takes what is chosen, and loads what it shows.

import { get, getJson } from "./api.js";
import { differences } from "./diff.js";
import { actionButton, box, longText, save } from "./dom.js";
import { conversation, head, lines, linesOf, parts } from "./parts.js";

const CLIENT = 0; // attempts count from 1

export const pathOf = (report, view) => `requests/${encodeURIComponent(report.row.name)}/${view}`;
const bodyOf = async (report, view, attempt) => (await get(pathOf(report, view), { attempt })).text();
const side = (title, ...content) => box("section.side", box("h3", title), ...content);

export const downloadButton = (label, name, report, view, attempt) =>
  actionButton(label, "Saved", async () => save(name, await (await get(pathOf(report, view), { attempt })).blob()));

async function replyTab({ report, chosen, isRaw, explanations }) {
  const attempt = report.attempts[chosen - 1];
  const show = async (number, message) => {
    if (!message.status) return box("p.faint", "Nothing.");
    if (isRaw) return [head(message), lines(linesOf(await bodyOf(report, "reply-body", number)))];
    const reply = await getJson(pathOf(report, "reply"), { attempt: number });
    const isBlank = !reply.parts.length && !reply.error && !reply.finish;
    return [
      message.kept < message.size && head(message),
      parts(reply.parts),
      reply.error && longText(reply.error, "p.problem"),
      reply.finish && box("p.faint", `Finish reason: ${reply.finish}`),
      isBlank && box("p.faint", "No text and no calls. Raw shows the bytes."),
    ];
  };
  const [sent, got] = await Promise.all([attempt && show(chosen, attempt.reply), show(CLIENT, report.reply)]);
  return [
    box("div.pair", side("The provider sent", sent ?? box("p.faint", "No provider was asked.")), side("The client got", got)),
    attempt && changes(attempt, explanations),
  ];
}

function changes(attempt, explanations) {
  const rows = (kind, label) =>
    Object.entries(attempt[kind]).map(([name, times]) =>
      box("li", box(`span.badge.${label}`, times > 1 ? `${name} ×${times}` : name), box("span", explanations[kind][name])),
    );
  const all = [...rows("repairs", "repair"), ...rows("losses", "loss")];
  return box(
    "section.changes",
    box("h3", "What the gateway changed"),
    all.length ? box("ul", all) : box("p.faint", "Nothing was repaired or lost in this attempt."),
    attempt.dropped.length > 0 && box("p", `Left out: ${attempt.dropped.join(", ")}`),
  );
}

async function conversationTab({ report }) {
  return [conversation(await getJson(pathOf(report, "conversation")))];
}

async function requestTab({ report, chosen }) {
  const attempt = report.attempts[chosen - 1];
  const wasSent = attempt?.request.method;
  const own = linesOf(await bodyOf(report, "request-body", CLIENT));
  const sent = wasSent ? linesOf(await bodyOf(report, "request-body", chosen)) : [];
  const marked = wasSent && attempt.wire === report.row.dialect ? differences(own, sent) : [];
  const download = (name, number) => downloadButton("Download", name, report, "request-body", number);
  const clients = side(["The client sent", download("request.body", CLIENT)], head(report.request), lines(own, marked[0]));
  const providers = wasSent
    ? side(["The provider got", download("sent.body", chosen)], head(attempt.request), lines(sent, marked[1]))
    : side("The provider got", box("p.faint", "Nothing."));
  return [box("div.pair", clients, providers)];
}

export const TABS = { Reply: replyTab, Conversation: conversationTab, Request: requestTab };
