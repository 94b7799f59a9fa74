// Local times, keys and live updates. Every decision is a plain form, which works without this.
"use strict";

const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const one = (selector, within = document) => within.querySelector(selector);

// Times

const local = new Intl.DateTimeFormat(undefined, {
  year: "numeric", month: "short", day: "numeric",
  hour: "2-digit", minute: "2-digit", timeZoneName: "short",
});
// Deadlines follow the server's clock, which the reader's may not match.
const skew = Date.parse(document.body.dataset.now) - Date.now() || 0;

function span(seconds) {
  const units = [["d", 86400], ["h", 3600], ["min", 60], ["s", 1]];
  const at = units.findIndex(([, size]) => seconds >= size || size === 1);
  const [unit, size] = units[at];
  const rest = size > 60 && seconds < 10 * size && Math.floor((seconds % size) / units[at + 1][1]);
  return `${Math.floor(seconds / size)} ${unit}` + (rest ? ` ${rest} ${units[at + 1][0]}` : "");
}

function showTimes() {
  for (const time of all("time[datetime]")) {
    const at = new Date(time.dateTime);
    const ahead = (at - Date.now() - skew) / 1000;
    let words = local.format(at);
    if ("relative" in time.dataset) {
      time.title = words;
      words = ahead > 0 ? `in ${span(ahead)}` : ahead > -60 ? "just now" : `${span(-ahead)} ago`;
    }
    if (time.textContent !== words) time.textContent = words;
  }
}
showTimes();
setInterval(showTimes, 15000);

// Forms

all("[data-needs-script]").forEach((element) => (element.hidden = false));
const CONTROL = ":is(input:not([type=hidden]), select, textarea)";
(one("[aria-invalid]") ?? one("[role=alert]") ?? one(`[data-focus] ${CONTROL}`))?.focus();
// As after Tab, so that typing replaces the value and does not land in front of it.
if (document.activeElement.matches("input[type=text]")) document.activeElement.select();

// A sign-in link carries its secret after the #, which no server is sent.
function takeLink() {
  const secret = new URLSearchParams(location.hash.slice(1)).get("token");
  if (!secret || !one("#token")) return;
  history.replaceState(null, "", location.pathname + location.search);
  one("#token").value = secret;
  all("[data-link]").forEach((part) => (part.hidden = part.dataset.link !== "with"));
  one("button", one("#token").form).focus();
}
takeLink();
addEventListener("hashchange", takeLink);

all("input[name=zone]").forEach((field) => (field.value = local.resolvedOptions().timeZone));

// What a reviewer has selected or typed outlasts a page, in this tab only.

const { root, me } = document.body.dataset;
const slot = (name) => `approvals-kept ${JSON.stringify([root, me, name])}`;

function recall(name) {
  try {
    return JSON.parse(sessionStorage.getItem(slot(name)));
  } catch {
    return null;
  }
}

function keep(name, value) {
  try {
    if (value?.length) sessionStorage.setItem(slot(name), JSON.stringify(value));
    else sessionStorage.removeItem(slot(name));
  } catch {
    // Storage is full or turned off. The page works without it.
  }
}

// A draft is dropped by the page that answers its form, unless the session had ended.
try {
  for (const mark of Object.keys(sessionStorage).filter((key) => key.startsWith("approvals-sent "))) {
    if (me) sessionStorage.removeItem(sessionStorage.getItem(mark));
    sessionStorage.removeItem(mark);
  }
} catch {
  // Storage is turned off.
}

if (one("#done")) keep(one("#done").dataset.id, null);
for (const form of all("form[data-draft]")) {
  const note = one("textarea", form);
  note.value ||= recall(form.dataset.draft) ?? "";
  note.addEventListener("input", () => keep(form.dataset.draft, note.value));
}
one("form[action$='/sign-out']")?.addEventListener("submit", () => {
  const ours = Object.keys(sessionStorage).filter((key) => key.startsWith("approvals-"));
  ours.forEach((key) => sessionStorage.removeItem(key));
});

const boxes = () => all(".row input[type=checkbox]:enabled");

function countSelected() {
  const ids = boxes().filter((box) => box.checked).map((box) => box.value);
  const [chosen, every] = [ids.length, one("#select-all")];
  if (!every) return;
  const elsewhere = (recall("selected") ?? []).filter((id) => !one(`.row[data-id="${id}"]`));
  keep("selected", [...elsewhere.slice(-500), ...ids]);
  one("#selected").textContent = `${chosen} selected`;
  every.checked = chosen > 0 && chosen === boxes().length;
  every.indeterminate = chosen > 0 && !every.checked;
}
if (one("[data-results]")) keep("selected", null);
boxes().forEach((box) => (box.checked = (recall("selected") ?? []).includes(box.value)));
countSelected();
addEventListener("pageshow", countSelected);

document.addEventListener("change", ({ target }) => {
  if (target.id === "select-all") boxes().forEach((box) => (box.checked = target.checked));
  if (target.id === "use-keys") localStorage.setItem("approvals-keys", target.checked);
  countSelected();
});

document.addEventListener("click", (event) => {
  // The second half of a double click could land on the next request's button.
  if (event.detail > 1 && event.target.closest("form[method=post] button")) event.preventDefault();
  if (event.target.closest("[data-help]")) one("#keys").showModal();
  const details = event.target.closest("summary")?.parentElement;
  if (details && !details.open && one("textarea", details)) {
    event.preventDefault();
    details.open = true;
    one("textarea", details).focus();
  }
});

// Keys

function move(step) {
  const links = all(".row .what a");
  const at = links.indexOf(one(".what a", document.activeElement.closest(".row") ?? document.head));
  const onward = step > 0 ? links.slice(at + 1) : links.slice(0, Math.max(at, 0)).reverse();
  onward.find((link) => !link.closest(".gone"))?.focus();
}

// The deciding button that a shortcut moved to. Only Enter presses it.
let armed = null;

function arm(button) {
  const field = one(CONTROL, button.form);
  armed = field ? null : button;
  (field ?? button).focus();
}

function disarm(event) {
  const isHeld = event.repeat && event.key === armed?.dataset.key;
  if (event.key === "Enter" || isHeld) return;
  if (event.target === armed && event.key !== "Tab") {
    if (event.key === " ") event.preventDefault();
    armed.blur();
  }
  armed = null;
}

const isShortcut = (key) =>
  /^[jkx]$/.test(key) || all("[data-key]").some((each) => each.dataset.key === key);

// A character that is no shortcut comes from someone who thinks that they are in a text box. The
// rest of their word is no shortcut either, or a search for "Sofia" and Enter would approve.
const WORD_GAP = 1500;
let wordEnds = 0;

function isInWord({ key, timeStamp }) {
  if (/^(Shift|CapsLock|AltGraph|Backspace)$/.test(key)) return false;
  const isCharacter = /^(\S|Dead)$/u.test(key);
  const inWord = isCharacter && (timeStamp < wordEnds || !isShortcut(key));
  wordEnds = inWord ? timeStamp + WORD_GAP : 0;
  return inWord;
}

function press(key) {
  const row = document.activeElement.closest(".row");
  if (key === "j" || key === "k") return move(key === "j" ? 1 : -1);
  if (key === "x") return row && one("input:enabled", row)?.click();
  const target = all("[data-key]").find((each) => each.dataset.key === key && each.offsetParent);
  if (!target) return;
  // One stray key never decides: it only moves to the button, and Enter sends.
  if (target.matches("[data-confirm]")) return arm(target);
  if (target.matches("input[type=search]")) return target.select(), target.focus();
  if (target.matches("details[open] > summary")) return one("textarea", target.parentElement).focus();
  target.click();
}

const useKeys = one("#use-keys");
if (useKeys) useKeys.checked = localStorage.getItem("approvals-keys") !== "false";

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  disarm(event);
  if (key === "Enter" && event.repeat && !target.matches("textarea")) return event.preventDefault();
  if (key === "Enter" && (event.ctrlKey || event.metaKey) && target.matches("textarea, select")) {
    event.preventDefault();
    // A form with two answers, such as "happened" and "did not", has no default.
    if (!event.repeat && !target.form.matches("[data-no-default]")) target.form.requestSubmit();
    return;
  }
  if (one("dialog[open]") || event.ctrlKey || event.metaKey || event.altKey) return;
  const takesKeys = useKeys?.checked && !target.matches("textarea, select, input:not([type=checkbox])");
  if (takesKeys && isInWord(event)) {
    if (target.matches("form[method=post] button")) target.blur();
    return;
  }
  if (key === "Escape") {
    const details = target.closest("details[open]");
    if (details) details.open = false;
    return details ? one("summary", details).focus() : target.blur();
  }
  if (!takesKeys || !isShortcut(key) || (event.repeat && key !== "j" && key !== "k")) return;
  event.preventDefault();
  press(key);
});

// Live updates. They change words in place, and never add, remove or reorder a row.

const live = one("[data-live]");
let cursor = live?.dataset.cursor ?? "";
let polls = 0;
let news = "";

function toast(words) {
  one("#toast").hidden = !words;
  if (one("#toast p").textContent !== words) one("#toast p").textContent = words;
}

// A reload would cancel the link or the form that the reviewer has just used.
let leftAt = -Infinity;
addEventListener("beforeunload", () => (leftAt = performance.now()));
addEventListener("pageshow", () => (leftAt = -Infinity));

function reload() {
  if (performance.now() - leftAt > 30_000) location.reload();
}

function update(state) {
  cursor = state.cursor;
  for (const [name, count] of Object.entries(state.counts)) {
    all(`[data-count=${name}]`).forEach((badge) => {
      badge.textContent = count;
      badge.hidden = count === "0";
    });
  }
  news = "";
  if (one("[data-results]")) {
    for (const row of all("[data-result]")) {
      const now = state.requests[row.dataset.result];
      if (!now) continue;
      one(".notice", row).textContent = now.notice;
      one(".notice", row).className = `notice ${now.tone}`;
    }
  } else if (live?.dataset.request) {
    const now = state.requests[live.dataset.request];
    if (now && String(now.events) !== live.dataset.events) {
      if ("follow" in live.dataset) return reload();
      news = now.summary ? `${now.summary}.` : "This request has changed.";
    }
  } else if (live) {
    for (const row of all(".row[data-id]")) {
      const now = state.requests[row.dataset.id];
      if (!now) continue;
      const [tag, box] = [one(".state .tag", row), one("input", row)];
      const assignee = one(".assignee", row);
      if (tag.textContent !== now.summary || assignee.textContent !== now.assigned) fixHeight(row);
      assignee.textContent = now.assigned;
      row.classList.toggle("gone", !now.open);
      tag.textContent = now.summary;
      tag.className = `tag ${now.status}`;
      box.disabled = !now.open;
      box.checked &&= now.open;
    }
    countSelected();
    const typing = document.activeElement.closest(".filters") || one("dialog[open]");
    if (state.fresh && !one(".row") && !typing) return reload();
    if (state.fresh) news = `${state.fresh} more request${state.fresh > 1 ? "s" : ""} to show.`;
  }
  showDone(state.requests[one("#done")?.dataset.id]);
  showStops(state.stops);
}

const fixHeight = (element) => (element.style.height = `${element.getBoundingClientRect().height}px`);

let width = innerWidth;
addEventListener("resize", () => {
  if (width !== innerWidth) all("[style]").forEach((each) => (each.style.height = ""));
  width = innerWidth;
});

// A worker runs the effect a moment after the decision, and it may fail or be refused.
function showDone(now) {
  if (!now || one("#done strong").textContent === `${now.notice}:`) return;
  fixHeight(one("#done"));
  one("#done").className = `notice ${now.tone}`;
  one("#done strong").textContent = `${now.notice}:`;
}

// A banner that came or went would move the buttons under the reviewer's hand.
function showStops(stops) {
  const banners = all("[data-stop]");
  for (const banner of banners.filter((each) => !(each.dataset.stop in stops))) {
    if (!banner.matches(".stop")) continue;
    fixHeight(banner);
    banner.className = "notice";
    banner.textContent = "This emergency stop has been lifted.";
  }
  const added = Object.keys(stops).filter((mark) => !banners.some((b) => b.dataset.stop === mark));
  const tools = added.map((mark) => stops[mark]).join(" or ");
  if (tools) news = `Emergency stop. No effect of ${tools} starts until it is lifted. ${news}`;
  one("#toast").classList.toggle("stop", Boolean(tools));
}

async function poll() {
  if (!document.hidden) {
    const url = new URL(live?.dataset.live ?? `${root}/live`, location.href);
    const rows = all(".row[data-id], [data-result]");
    const ids = live?.dataset.request ?? rows.map((row) => row.dataset.id ?? row.dataset.result).join();
    url.searchParams.set("ids", ids);
    if (one("#done")) url.searchParams.set("done", one("#done").dataset.id);
    // Deadlines pass and requests escalate without any write, so look in full now and then.
    if (++polls % 15) url.searchParams.set("cursor", cursor);
    try {
      const response = await fetch(url, { redirect: "manual", signal: AbortSignal.timeout(20000) });
      if (response.status === 200) update(await response.json());
      const out = response.status === 401 || response.type === "opaqueredirect";
      toast(response.ok ? news : out ? "You are signed out." : "The inbox is not answering.");
    } catch {
      toast("No connection. This page may be out of date.");
    }
  }
  setTimeout(poll, 2000);
}
if (one("#toast")) setTimeout(poll, 2000);
