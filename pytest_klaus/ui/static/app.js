"use strict";

const POLL_MS = 500;
const SERVER_GONE = "klaus ui does not answer, so this page is no longer kept up to date. Start it again.";
const SERVER_NEW = "klaus ui was restarted. Open the new address that it printed, and this page will go on.";
const root = document.documentElement;

// A page opened from a file may be denied storage.
function remembered(store, key, value) {
  try {
    if (value !== undefined) window[store].setItem(key, value);
    return window[store].getItem(key);
  } catch {
    return null;
  }
}

function switchTheme() {
  const isDark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.dataset.theme = isDark ? "light" : "dark";
  remembered("localStorage", "klaus-theme", root.dataset.theme);
}

async function copy(button) {
  const source = button.nextElementSibling;
  try {
    await navigator.clipboard.writeText(source.textContent);
    button.textContent = "Copied";
  } catch {
    getSelection().selectAllChildren(source);
    button.textContent = "Selected: now copy it";
  }
}

function moveFocus(by) {
  const rows = [...document.querySelectorAll(".row-link:not(:disabled), summary.line")].filter((row) => row.checkVisibility());
  rows[Math.max(rows.indexOf(document.activeElement) + by, 0)]?.focus();
}

function moveInChart(event) {
  const bars = [...event.target.parentNode.querySelectorAll("a")];
  const at = bars.indexOf(event.target);
  const next = bars[{ ArrowLeft: at - 1, ArrowRight: at + 1, Home: 0, End: bars.length - 1 }[event.key]];
  if (!next) return;
  event.preventDefault();
  next.focus();
}

// The <details> that the user has clicked. A live update never closes one, and never reopens these.
const toggled = new WeakSet();

function patchAttributes(node, wanted) {
  for (const name of node.getAttributeNames()) {
    if (name !== "open" && !wanted.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (node.getAttribute(name) !== value && !(name === "open" && toggled.has(node))) node.setAttribute(name, value);
  }
}

function keyOf(node) {
  return `${node.nodeName} ${node.id || node.classList?.[0] || ""} ${node.nodeName === "OPTION" ? node.value : ""}`;
}

// Changes only what differs, so that a selection, the focus and what is unfolded stay as they are.
function patch(node, wanted) {
  if (node.isEqualNode(wanted)) return;
  if (node.nodeType !== Node.ELEMENT_NODE) {
    node.data = wanted.data;
    return;
  }
  patchAttributes(node, wanted);
  const spare = new Map();
  for (const child of [...node.childNodes].reverse()) {
    if (!spare.has(keyOf(child))) spare.set(keyOf(child), []);
    spare.get(keyOf(child)).push(child);
  }
  const pairs = [...wanted.childNodes].map((child) => [spare.get(keyOf(child))?.pop(), child]);
  for (const child of [...spare.values()].flat()) child.remove();
  let next = node.firstElementChild;
  const texts = [];
  for (const [old, child] of pairs) {
    if (old) patch(old, child);
    const placed = old ?? child;
    if (placed.nodeType !== Node.ELEMENT_NODE) texts.push(placed);
    else {
      if (placed === next) next = next.nextElementSibling;
      else node.insertBefore(placed, next);
      placeBefore(node, texts.splice(0), placed);
    }
  }
  placeBefore(node, texts, null);
}

// Moves text nodes rather than elements: a moved element loses its scroll position, and an open <select> closes.
function placeBefore(parent, texts, following) {
  for (const text of texts.reverse()) {
    if (text.parentNode !== parent || text.nextSibling !== following) parent.insertBefore(text, following);
    following = text;
  }
}

async function redraw(main) {
  const response = await fetch(main.dataset.address ?? location.href);
  const wanted = new DOMParser().parseFromString(await response.text(), "text/html").querySelector("main");
  if (!wanted) return;
  // A flow that fails moves to the top, and moving a node loses its focus and selection.
  const focused = document.activeElement;
  const { anchorNode, anchorOffset, focusNode, focusOffset, isCollapsed } = getSelection();
  patch(main, wanted);
  if (focused !== document.activeElement) focused.focus({ preventScroll: true });
  if (!isCollapsed && anchorNode.isConnected && focusNode.isConnected) {
    const within = (node, offset) => Math.min(offset, node.length ?? node.childNodes.length);
    getSelection().setBaseAndExtent(anchorNode, within(anchorNode, anchorOffset), focusNode, within(focusNode, focusOffset));
  }
}

let isLeaving = false;
addEventListener("beforeunload", () => (isLeaving = true));

async function follow(main, notice) {
  let trouble = notice.textContent;
  try {
    if (!document.hidden) {
      const response = await fetch(main.dataset.changes ?? "/changes");
      const state = await response.text();
      trouble = response.status === 401 ? SERVER_NEW : "";
      if (response.ok && "live" in main.dataset && state !== main.dataset.live) await redraw(main);
    }
  } catch {
    // Firefox cancels the requests of a page that is being left.
    if (!isLeaving) trouble = SERVER_GONE;
  }
  if (notice.textContent !== trouble) notice.textContent = trouble;
  notice.hidden = !trouble;
  isLeaving = false;
  setTimeout(follow, POLL_MS, main, notice);
}

function showTarget() {
  const target = document.getElementById(location.hash.slice(1));
  for (let fold = target?.closest("details"); fold; fold = fold.parentElement.closest("details")) fold.open = true;
  target?.scrollIntoView();
}

if (remembered("localStorage", "klaus-theme")) root.dataset.theme = remembered("localStorage", "klaus-theme");

document.addEventListener("click", (event) => {
  const { target } = event;
  if (target.closest("[data-switch-theme]")) switchTheme();
  if (target.matches("[data-copy]")) copy(target);
  if (target.closest("summary")) toggled.add(target.closest("summary").parentElement);
  if (event.detail > 1 && target.closest("button")?.form) event.preventDefault();
});

document.addEventListener("change", ({ target }) => {
  if (!(target.dataset.goesTo || target.form?.matches("[data-submit-on-change]"))) return;
  remembered("sessionStorage", "klaus-focus", target.id);
  if (target.dataset.goesTo) location.href = `${target.dataset.goesTo}?${new URLSearchParams({ [target.name]: target.value })}`;
  else target.form.submit();
});

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("select, input")) return;
  if (event.key === "j" || event.key === "k") moveFocus(event.key === "j" ? 1 : -1);
  if (event.target.matches(".chart a")) moveInChart(event);
});

// After Back, the browser's cached page would show the filters of the page that was just left.
addEventListener("pageshow", ({ persisted }) => {
  if (persisted) location.reload();
});

document.addEventListener("DOMContentLoaded", () => {
  const focus = remembered("sessionStorage", "klaus-focus");
  if (focus) document.getElementById(focus)?.focus();
  remembered("sessionStorage", "klaus-focus", "");
  if (location.hash) showTarget();
  const [main, notice] = [document.querySelector("main"), document.getElementById("connection")];
  if (notice) setTimeout(follow, main.dataset.live === "" ? 0 : POLL_MS, main, notice);
});
