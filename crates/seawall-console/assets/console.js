// Pages work without this. It refreshes the parts marked data-live, and adds two shortcuts.
"use strict";

const REFRESH_MS = 2000;
const PATIENCE_MS = 10000;
const pause = document.getElementById("pause");
const stale = document.getElementById("stale");
let updatedAt = new Date();
let isPaused = false;

/** @param {Element} part */
function isInUse(part) {
  const selection = getSelection();
  return part.contains(document.activeElement) || (selection !== null && !selection.isCollapsed && selection.containsNode(part, true));
}

/** @param {string} why */
function warn(why) {
  if (stale) {
    stale.textContent = `This page has not been updated since ${updatedAt.toLocaleTimeString()}: ${why}.`;
    stale.hidden = why === "";
  }
}

async function refresh() {
  const answer = await fetch(location.href, { signal: AbortSignal.timeout(PATIENCE_MS) });
  if (!answer.ok) {
    return warn(answer.status === 401 ? "your sign-in has ended" : `Seawall answers ${answer.status}`);
  }
  const fresh = new DOMParser().parseFromString(await answer.text(), "text/html");
  let isHeld = false;
  for (const part of document.querySelectorAll("[data-live]")) {
    const next = fresh.getElementById(part.id);
    if (next && !next.isEqualNode(part)) {
      if (isInUse(part)) {
        isHeld = true;
      } else {
        part.replaceWith(next);
      }
    }
  }
  document.title = fresh.title;
  updatedAt = isHeld ? updatedAt : new Date();
  warn(Date.now() - updatedAt.getTime() > 3 * PATIENCE_MS ? "it holds still where your focus or selection is" : "");
}

async function refreshForEver() {
  while (document.querySelector("[data-live]")) {
    await new Promise((wake) => setTimeout(wake, REFRESH_MS));
    if (!isPaused && !document.hidden) {
      await refresh().catch(() => warn("Seawall cannot be reached"));
    }
  }
}

if (pause) {
  pause.hidden = false;
  pause.addEventListener("click", () => {
    isPaused = !isPaused;
    pause.setAttribute("aria-pressed", String(isPaused));
    warn(isPaused ? "updates are paused" : "");
  });
}

for (const all of document.querySelectorAll("input")) {
  if ("tickAll" in all.dataset) {
    all.hidden = false;
    all.addEventListener("change", () => all.form?.querySelectorAll("input").forEach((box) => (box.checked = all.checked)));
  }
}

document.addEventListener("keydown", (event) => {
  const isTyping = event.target instanceof Element && event.target.matches("input, textarea, select");
  if (event.key === "/" && !isTyping && !event.ctrlKey && !event.metaKey) {
    event.preventDefault();
    document.getElementById("search")?.focus();
  }
});

refreshForEver();
