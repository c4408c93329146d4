// Starts the page: it follows the address, asks the gateway twice a second, and takes the keys.

import { hasKey, useKey } from "./api.js";
import { byId } from "./dom.js";
import { focusRow, select, setUpList, step, toggle, updateList } from "./list.js";
import { choose, openRequest, updateRequest } from "./request.js";
import { TABS } from "./tabs.js";
import { updateTargets } from "./targets.js";

const POLL_MS = 500;
let place = { view: "requests", name: "" };
let isLocked = false;

function followAddress() {
  const [, view, name = ""] = location.hash.split("/");
  const left = place.name;
  place = view === "targets" ? { view, name: "" } : { view: "requests", name: decodeURIComponent(name) };
  showView();
  select(place.name);
  if (!place.name) focusRow(left);
  openRequest(place.name).catch(showFailure);
}

function showView() {
  byId("unlock").hidden = !isLocked;
  for (const view of ["requests", "targets"]) {
    byId(view).hidden = isLocked || view !== place.view;
    byId(`to-${view}`).setAttribute("aria-current", view === place.view && "page");
  }
  byId("requests").classList.toggle("has-open", Boolean(place.name));
}

function showConnection(kind, text) {
  byId("connection").className = `badge ${kind}`;
  if (byId("connection").textContent !== text) byId("connection").textContent = text;
}

function showFailure(error) {
  if (error.status !== 401) return showConnection("bad", "reconnecting");
  isLocked = true;
  showConnection("faint", "locked");
  byId("wrong-key").hidden = !hasKey();
  showView();
  byId("key").focus();
}

async function poll() {
  if (!isLocked && !document.hidden) {
    try {
      await (place.view === "targets" ? updateTargets() : updateList().then(updateRequest));
      showConnection("good", "live");
    } catch (error) {
      showFailure(error);
    }
  }
  setTimeout(poll, POLL_MS);
}

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || isLocked || place.view !== "requests") return;
  const arrows = { ArrowDown: () => step(1), ArrowUp: () => step(-1) };
  const actions = byId("list").contains(event.target) ? arrows : {};
  if (!event.target.matches("input")) {
    Object.assign(actions, {
      j: () => step(1),
      k: () => step(-1),
      p: () => toggle("pause"),
      "/": () => byId("filter").focus(),
      Escape: () => (location.hash = "#/requests"),
    });
    Object.keys(TABS).forEach((tab, index) => (actions[index + 1] = () => choose({ tab })));
  }
  if (Object.hasOwn(actions, event.key)) {
    event.preventDefault();
    actions[event.key]();
  }
}

byId("unlock").addEventListener("submit", (event) => {
  event.preventDefault();
  useKey(byId("key").value);
  byId("key").value = "";
  isLocked = false;
  showView();
});
addEventListener("hashchange", followAddress);
addEventListener("keydown", onKey);
setUpList();
followAddress();
poll();
