// A request's attempts as bars on one axis, with the waits between them.

import { box, element } from "./dom.js";
import { duration } from "./format.js";
import { hasFailed, outcomeBadge } from "./list.js";

const SHORTEST_WAIT_MS = 20;

export function timeline(report, chosen, choose, explanations) {
  const whole = Math.max(report.row.duration, 1);
  const bar = (kind, began, length) => {
    const node = box(`span.bar.${kind}`);
    node.style.left = `${(100 * began) / whole}%`;
    node.style.width = `${(100 * length) / whole}%`;
    return node;
  };
  const steps = report.attempts.flatMap((attempt, index) => {
    const before = report.attempts[index - 1];
    const waitBegan = before ? before.began + before.duration : attempt.began;
    const wait = attempt.began - waitBegan;
    const track = box(
      "span.track",
      bar(hasFailed(attempt) ? "bad" : "good", attempt.began, attempt.duration),
      attempt.queued > 0 && bar("wait", attempt.began, attempt.queued),
    );
    const step = element(
      "button.step",
      { "aria-pressed": index + 1 === chosen, "data-focus": `attempt-${index}`, onclick: () => choose(index + 1) },
      box("span.what", `${index + 1}. ${attempt.target}`),
      outcomeBadge({ outcome: attempt.outcome, status: attempt.reply.status }),
      track,
      box("span.figure", duration(attempt.duration)),
      box("span.notes", notes(attempt, before, explanations).join(" ")),
    );
    if (wait < SHORTEST_WAIT_MS) return [step];
    const waited = [box("span.what", "Waited"), box("span"), box("span.track", bar("wait", waitBegan, wait))];
    return [box("div.step.faint", waited, box("span.figure", duration(wait))), step];
  });
  return element("div.timeline", { role: "group", "aria-label": "Attempts" }, steps);
}

function notes(attempt, before, explanations) {
  const adapted = Object.entries(attempt.adapted).map(([name, value]) => `${name}: ${JSON.stringify(value)}`);
  const isRetry = before?.target === attempt.target && !attempt.asks_again && !adapted.length;
  return [
    attempt.asks_again && "Re-ask: the model was told what was wrong.",
    isRetry && "Retry.",
    before && before.target !== attempt.target && "Fallback.",
    adapted.length > 0 && `Adapted with ${adapted.join(", ")}.`,
    attempt.cached && "From the cache.",
    attempt.queued >= SHORTEST_WAIT_MS && `It waited ${duration(attempt.queued)} for a slot.`,
    attempt.first_token !== null && `First token after ${duration(attempt.first_token)}.`,
    attempt.outcome !== "ok" && (attempt.error || explanations.outcomes[attempt.outcome]),
  ].filter(Boolean);
}
