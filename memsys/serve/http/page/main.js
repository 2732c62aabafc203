// The views, and what ties them to the page.

import { call, download, dropToken, takeToken } from "./api.js";
import { correct, erase, explain, flag, forget, showHistory } from "./dialogs.js";
import {
  amendment, button, element, later, pauseButtons, provenance, quiet, standing, tags, textOf, why, wordings,
} from "./parts.js";
import { date, language, number, setLanguage, t } from "./words.js";

const PAGE = 50;
const MOST_PER_CALL = 1000;
const $ = (selector) => document.querySelector(selector);
const all = (selector) => [...document.querySelectorAll(selector)];
const state = { view: "current", shown: PAGE, search: null, wide: false, drawing: 0 };

function announce(text) {
  $("#notice").textContent = text;
  later("notice", () => $("#notice").replaceChildren(), 6000);
}

function lock() {
  state.drawing += 1;
  state.search = null;
  $("#query").value = $("#filter").value = "";
  $("main").hidden = true;
  $("#locked").hidden = false;
  $("#content").replaceChildren();
  $("#who").replaceChildren();
}

function fail(error) {
  if (error.code === "unauthorized" || error.code === "forbidden") lock();
  else announce(explain(error));
}

// Runs one action at a time and draws its result. Focus goes to the card that now stands where the action's card stood.
async function act(action, card = document.activeElement.closest(".card")) {
  if ($("main").ariaBusy) return;
  const place = all(".card").indexOf(card);
  $("main").ariaBusy = "true";
  const isChanged = await action().then(
    (word) => (word && announce(t(word)), Boolean(word)),
    (error) => (fail(error), true));
  if (isChanged) {
    await draw();
    pauseButtons();
    (all(".card")[place] ?? $("#content")).focus({ preventScroll: true });
  }
  $("main").ariaBusy = null;
}

function action(word, work, className) {
  return button(word, ({ target }) => act(work, target.closest(".card")), className);
}

function change(route, { id }, against) {
  return () => call(route, { id, against }).then(() => `done.${route}`);
}

function actions(memory, search, first) {
  const is = standing(memory);
  const isHeld = is === "quarantined";
  const isDoubted = is === "active" && (memory.maybe_replaced_by || memory.replaced_in?.length > 0);
  return element("div", { className: "actions" }, [
    first,
    isHeld && action("approve", change("approve", memory), "primary"),
    (is === "superseded" || isDoubted) && action("reinstate", change("reinstate", memory)),
    is === "active" && action("correct", () => correct(memory)),
    !isHeld && action("history", () => showHistory(memory)),
    action("flag", () => flag(memory, search)),
    action(isHeld ? "discard" : "forget", () => forget(memory, isHeld ? "discard" : "forget"), "danger"),
  ]);
}

function card(className, ...children) {
  return element("li", { className: `card ${className}`, tabIndex: -1 }, ...children);
}

function memoryCard(memory, search) {
  const is = standing(memory);
  const split = (wording) => element("div", { className: "actions" }, action("split", change("split", wording)));
  return card(is === "active" || is === "quarantined" ? "" : "past",
    is === "quarantined" && element("p", { className: "warning" }, t("held")),
    tags(memory), textOf(memory), provenance(memory), search && why(memory, search.isFound), actions(memory, search),
    amendment(memory), wordings(memory, split));
}

function withdrawnCard(memory) {
  const undo = () => call("reinstate", { id: memory.id }).then(() => "done.undo");
  return card("past", tags(memory), textOf(memory), provenance(memory),
    element("div", { className: "actions" },
      action("undo", undo, "primary"), action("eraseNow", () => forget(memory, "eraseNow"), "danger")),
    wordings(memory));
}

function conflictCard(memory) {
  const [rival] = memory.rivals;
  const side = (one, other) => element("div", { className: "side" }, textOf(one), provenance(one),
    one.project && quiet(t("inProject", { name: one.project })),
    actions(one, null, action("resolve", change("resolve", one, other.id), "primary")));
  return card("", element("p", { className: "warning" }, t("conflict")), side(memory, rival), side(rival, memory));
}

function list(cards, emptyWord) {
  return cards.length ? element("ul", {}, cards) : element("p", { className: "empty" }, t(emptyWord));
}

function more(word, widen) {
  return button(word, async () => {
    const place = all(".card").length;
    widen();
    await draw();
    pauseButtons();
    (all(".card")[place] ?? $("#content")).focus();
  });
}

async function browse(view, first) {
  const contains = $("#filter").value;
  const { memories, total } = first;
  while (memories.length < Math.min(state.shown, total)) {
    const limit = Math.min(state.shown - memories.length, MOST_PER_CALL);
    const next = await call("memories", { view, contains, offset: memories.length, limit });
    if (!next.memories.length) break;
    memories.push(...next.memories);
  }
  const cardOf = view === "withdrawn" ? withdrawnCard : memoryCard;
  const cards = memories.map((one) => (view === "review" && one.rivals.length ? conflictCard(one) : cardOf(one)));
  return [
    list(cards, contains ? "empty.filter" : `empty.${view}`),
    total > PAGE && quiet(t("shown", { count: number(memories.length), total: number(total) })),
    total > memories.length && more("more", () => (state.shown += PAGE)),
  ];
}

async function search() {
  if (!state.search) return [];
  const { hits } = await call("recall", state.search);
  const found = list(hits.map((hit) => memoryCard(hit, { ...state.search, isFound: true })), "empty.search");
  if (!state.wide) return [found, more("widen", () => (state.wide = true))];
  const near = (await call("recall", { ...state.search, k: 25, min_score: 0 })).hits;
  const missed = near.filter((hit) => !hits.some(({ id }) => id === hit.id));
  return [found, element("h2", {}, t("near")),
    list(missed.map((hit) => memoryCard(hit, { ...state.search, isFound: false })), "empty.near")];
}

async function flags() {
  const cards = (await call("flags")).flags.map((one) => card("",
    element("div", { className: "tags" }, element("span", { className: "tag warn" }, t(`kind.${one.kind}`))),
    textOf(one.memory),
    quiet([date(one.at), one.query && t("searched", { query: one.query })].filter(Boolean).join(" · ")),
    element("div", { className: "actions" }, action("unflag", change("unflag", one)))));
  return [list(cards, "empty.flags"), cards.length > 0 && action("cases", () => download("cases", "mistakes.jsonl"))];
}

function drawFrame({ org, user, counts, projects }) {
  $("main").hidden = false;
  $("#locked").hidden = true;
  $("#who").textContent = org === "default" ? user : `${user} · ${org}`;
  for (const [view, count] of Object.entries(counts)) $(`[data-view=${view}] b`).textContent = number(count);
  $("[data-view=review] b").classList.toggle("waiting", counts.review > 0);
  $("[data-view=withdrawn]").hidden = !counts.withdrawn && state.view !== "withdrawn";
  for (const tab of all("nav button")) tab.ariaCurrent = tab.dataset.view === state.view ? "page" : null;
  $("#about").textContent = t(`about.${state.view}`);
  $("#filter").hidden = state.view !== "current" && state.view !== "past";
  $("#search").hidden = state.view !== "search";
  const chosen = $("#project").value;
  $("#project").hidden = !projects.length;
  $("#project").replaceChildren(new Option(t("noProject"), ""),
    ...projects.map((name) => new Option(name, name, false, name === chosen)));
}

async function draw() {
  const drawing = (state.drawing += 1);
  const { view } = state;
  const special = { search, flags }[view];
  try {
    const wanted = { view, contains: $("#filter").value, limit: Math.min(state.shown, MOST_PER_CALL) };
    const listing = await call("memories", special ? { limit: 0 } : wanted);
    const content = await (special ? special() : browse(view, listing));
    if (drawing !== state.drawing) return; // a later request has overtaken this one
    drawFrame(listing);
    $("#content").replaceChildren(...content.filter(Boolean));
  } catch (error) {
    if (drawing === state.drawing) fail(error);
  }
}

function start() {
  document.documentElement.lang = $("#language").value = language();
  document.title = t("title");
  for (const node of all("[data-text]")) node.textContent = t(node.dataset.text);
  for (const node of all("[data-label]")) node.ariaLabel = node.placeholder = t(node.dataset.label);
  if (takeToken()) draw();
  else lock();
}

for (const tab of all("nav button")) {
  tab.onclick = () => {
    Object.assign(state, { view: tab.dataset.view, shown: PAGE });
    $("#filter").value = "";
    draw();
  };
}
$("#filter").oninput = () => {
  state.shown = PAGE;
  later("filter", draw, 250);
};
$("#search").onsubmit = (event) => {
  event.preventDefault();
  Object.assign(state, { search: { query: $("#query").value, project: $("#project").value || null }, wide: false });
  draw();
};
$("#language").onchange = ({ target }) => {
  setLanguage(target.value);
  start();
};
$("#export").onclick = () => act(() => download("export", "memories.json"));
$("#erase").onclick = () => act(erase);
$("#leave").onclick = () => {
  dropToken();
  lock();
};
// A double click counts once, however slow the person has set it.
document.addEventListener("click", (event) => {
  if (event.detail < 2 || !event.target.closest("button")) return;
  event.preventDefault();
  event.stopPropagation();
}, { capture: true });
window.onhashchange = start;
start();
