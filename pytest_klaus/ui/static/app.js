"use strict";

const POLL_MS = 500;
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
  getSelection().selectAllChildren(source);
  try {
    await navigator.clipboard.writeText(source.textContent);
    button.textContent = "Copied";
  } catch {
    button.textContent = "Selected: now copy it";
  }
}

function moveFocus(by) {
  const rows = [...document.querySelectorAll(".row-link:not(:disabled), summary.line")].filter((row) => row.checkVisibility());
  rows[Math.max(rows.indexOf(document.activeElement) + by, 0)]?.focus();
}

// What the reader has folded or unfolded outlives a redraw; the rest follows the server, which opens failures.
const folds = new Map();

async function redraw(main) {
  const response = await fetch(location.href);
  if (!response.ok) return;
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  const focused = document.activeElement.id;
  main.replaceChildren(...page.querySelector("main").childNodes);
  for (const [id, open] of folds) document.getElementById(id)?.toggleAttribute("open", open);
  document.getElementById(focused)?.focus({ preventScroll: true });
}

async function follow(main, seen) {
  try {
    if (!document.hidden && !document.querySelector("select:focus:active, select:focus:hover")) {
      const response = await fetch("/changes");
      const state = await response.text();
      if (response.ok && state !== seen) await redraw(main);
      seen = state;
    }
  } catch {
    // The server is away; the page stays as it is until it is back.
  }
  setTimeout(follow, POLL_MS, main, seen);
}

if (remembered("localStorage", "klaus-theme")) root.dataset.theme = remembered("localStorage", "klaus-theme");

document.addEventListener("click", ({ target }) => {
  if (target.closest("[data-switch-theme]")) switchTheme();
  if (target.matches("[data-copy]")) copy(target);
  const fold = target.closest("summary")?.parentElement;
  if (fold?.id) folds.set(fold.id, !fold.open);
});

document.addEventListener("change", ({ target }) => {
  if (!target.form?.matches("[data-submit-on-change]")) return;
  remembered("sessionStorage", "klaus-focus", target.id);
  target.form.submit();
});

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("select, input")) return;
  if (event.key === "j" || event.key === "k") moveFocus(event.key === "j" ? 1 : -1);
});

document.addEventListener("DOMContentLoaded", () => {
  document.getElementById(remembered("sessionStorage", "klaus-focus"))?.focus();
  remembered("sessionStorage", "klaus-focus", "");
  const main = document.querySelector("main[data-live]");
  if (main) setTimeout(follow, POLL_MS, main, main.dataset.live);
});
