// Shows what a message holds: text, reasoning, calls and results.

import { box, longText, paged } from "./dom.js";
import { bytes, indentedLines, isJson, plural } from "./format.js";

const LONGEST_INDENTED = 200_000;

const labelled = (kind, label, ...content) => box(`div.part.${kind}`, box("div.label", label), content);
const short = (text) => (text.length > 64 ? `${text.slice(0, 64)}…` : text);

function indented(text) {
  return text.length < LONGEST_INDENTED && isJson(text) ? indentedLines(text).join("\n") : text;
}

function part(given) {
  switch (given.kind) {
    case "text":
      return longText(given.text, "div.part.prose");
    case "call": {
      const name = box("strong", given.name.slice(0, 256) || "(no name)");
      const label = ["Call ", name, " ", box("span.id", short(given.id) || "(no id)")];
      return labelled("call", label, longText(indented(given.text) || "(no arguments)", "pre", 50_000));
    }
    case "result":
      return labelled("result", [given.failed ? "Failed result " : "Result ", box("span.id", short(given.id || given.name))], parts(given.parts));
    case "media":
      return labelled("other", `${short(given.type)} ${short(given.name)} ${given.size ? bytes(given.size) : ""}`);
    case "other":
      return labelled("other", short(given.name), longText(given.text));
    default:
      return labelled(given.kind, given.kind === "reasoning" ? "Reasoning" : "Refusal", longText(given.text, "div.prose"));
  }
}

export const parts = (list) => paged(list, part, 50);

export function conversation({ problem, tools, turns, partial }) {
  if (problem) return box("p.faint", problem);
  const tool = ({ name, description, schema }) =>
    box("details", box("summary", box("code", short(name))), longText(description, "div.prose"), longText(indented(schema)));
  const turn = ({ role, parts: list }) => box("div.turn", box("div.role", role), parts(list));
  return box(
    "div.conversation",
    tools.length > 0 && box("details.tools", box("summary", plural(tools.length, "tool")), paged(tools, tool, 100)),
    partial && box("p.faint", "This request continues an earlier one. The Request tab shows what the provider got."),
    paged(turns, turn, 30, { fromEnd: true }),
  );
}

/** A body's lines. `marked` has the indexes of those that stand out. */
export function lines(own, marked = new Set()) {
  const line = (index) => longText(own[index] || " ", marked.has(index) ? "div.line.differs" : "div.line", 1000);
  return box("div.lines", paged([...own.keys()], line, 300));
}

export function linesOf(body) {
  return /^\s*[[{]/.test(body.slice(0, 100)) && isJson(body) ? indentedLines(body) : body.trimEnd().split("\n");
}

/** A message's first line and size, which open to show its headers. */
export function head({ method, url, status, headers, size, kept }) {
  const cut = kept < size ? `, of which only the first ${bytes(kept)} are kept` : "";
  const first = `${method ? `${method} ${url}` : `Status ${status}`}, ${bytes(size)}${cut}`;
  return box("details.head", box("summary", first), box("pre", headers.map((pair) => pair.join(": ")).join("\n")));
}
