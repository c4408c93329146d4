// Each target's health, and how its recent attempts went.

import { getJson } from "./api.js";
import { box, byId, copyButton, refill } from "./dom.js";
import { duration, plural, total } from "./format.js";

let drawn = "";

export async function updateTargets() {
  const { targets } = await getJson("targets");
  if (JSON.stringify(targets) === drawn) return;
  drawn = JSON.stringify(targets);
  const none = box("p.faint", "No target yet. One appears once the config names it or a request reaches it.");
  refill(byId("targets"), targets.length ? targets.map(card) : none);
}

function card(target) {
  const { breaker, queue, calls } = target;
  const spread = (times) => (times ? `${duration(times.median)} median, ${duration(times.p95)} p95` : "–");
  const repaired = (calls.repaired ?? 0) + (calls.recovered ?? 0);
  const broken = (calls.invalid ?? 0) + (calls.truncated ?? 0);
  const share = (count) => `${Math.round((100 * count) / total(calls))}%`;
  const facts = {
    Attempts: `${target.attempts} recent, ${target.failed} failed, ${target.in_flight} open`,
    Queue: queue ? `${queue.taken} of ${plural(queue.slots, "slot")} taken, ${queue.waiting} waiting` : "no limit",
    "First token": spread(target.first_token),
    Duration: spread(target.duration),
    Calls: total(calls) ? `${share(repaired)} of ${total(calls)} repaired, ${share(broken)} broken or cut` : "–",
  };
  const wait = breaker.state === "open" ? `, next try in ${Math.ceil(breaker.wait)} s` : "";
  const state = box(`span.badge.${breaker.state === "closed" ? "good" : "bad"}`, `breaker ${breaker.state}${wait}`);
  return box(
    "article.target",
    box("div.heading", box("h2", target.name), state),
    box("dl", Object.entries(facts).flatMap(([name, value]) => [box("dt", name), box("dd", value)])),
    target.config && [box("h3", "Learned quirks", copyButton("Copy config", () => target.config)), box("pre", target.config)],
  );
}
