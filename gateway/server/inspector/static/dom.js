// Builds elements. A string always becomes a text node, so no text can turn into markup.

export const byId = (id) => document.getElementById(id);

/** An element such as "span.faint". Attributes that begin with "on" are listeners. */
export function element(name, attributes, ...children) {
  const [tag, ...classes] = name.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  for (const [key, value] of Object.entries(attributes ?? {})) {
    if (key.startsWith("on")) node.addEventListener(key.slice(2), value);
    else node.setAttribute(key, value);
  }
  node.append(...children.flat().filter((child) => child || child === 0));
  return node;
}

/** An element with no attributes. */
export const box = (name, ...children) => element(name, null, ...children);

export const button = (label, onclick, attributes) =>
  element("button", { type: "button", onclick, ...attributes }, label);

/** Replaces an element's children, and gives the focus back to the one with the same data-focus. */
export function refill(parent, ...children) {
  const focused = parent.contains(document.activeElement) && document.activeElement.dataset.focus;
  parent.replaceChildren(...children.flat().filter(Boolean));
  if (focused) parent.querySelector(`[data-focus="${focused}"]`)?.focus({ preventScroll: true });
}

/** Text that may be megabytes long. It shows a part, and more on request. */
export function longText(text, name = "pre", shown = 4000) {
  const node = box(name, text.slice(0, shown));
  const label = () => `Show more (${(text.length - shown).toLocaleString("en")} characters)`;
  const more = button(label(), () => {
    more.before(text.slice(shown, (shown += 100_000)));
    more.textContent = label();
    if (shown >= text.length) more.remove();
  });
  if (text.length > shown) node.append(more);
  return node;
}

/** A list that may have thousands of items. It shows a page, from the start or from the end. */
export function paged(items, render, size, { fromEnd = false } = {}) {
  const list = box("div.paged");
  let shown = 0;
  const showPage = () => {
    const [near, far] = [shown, (shown = Math.min(items.length, shown + size))];
    const page = fromEnd ? items.slice(items.length - far, items.length - near) : items.slice(near, far);
    more[fromEnd ? "after" : "before"](...page.map((item) => render(item)));
    more.textContent = `Show ${fromEnd ? "earlier" : "more"} (${items.length - shown})`;
    if (shown === items.length) more.remove();
  };
  const more = button("", showPage);
  list.append(more);
  showPage();
  return list;
}

/** A button that does something slow or unseen, and then says how that went. */
export function actionButton(label, done, act) {
  const node = button(label, async () => {
    node.textContent = await act().then(() => done, (error) => error.message);
    setTimeout(() => (node.textContent = label), 2500);
  }, { "data-focus": label, "aria-live": "polite" });
  return node;
}

export const copyButton = (label, getText) =>
  actionButton(label, "Copied", async () => {
    const text = await getText();
    // Only a secure page has a clipboard.
    if (navigator.clipboard) await navigator.clipboard.writeText(text);
    else save("copied.txt", new Blob([text]));
  });

export function save(name, blob) {
  const href = URL.createObjectURL(blob);
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
