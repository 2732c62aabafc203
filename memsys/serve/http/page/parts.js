// The pieces that views and dialogs are built of. Text only ever becomes text nodes, never markup.

import { date, t, time } from "./words.js";

const DOUBLE_CLICK_MILLISECONDS = 500;
const timers = {};

export function later(name, action, milliseconds) {
  clearTimeout(timers[name]);
  timers[name] = setTimeout(action, milliseconds);
}

// For when other buttons have just come under the pointer. Not every touch screen counts a second tap as such.
export function pauseButtons() {
  document.body.classList.add("paused");
  later("pause", () => document.body.classList.remove("paused"), DOUBLE_CLICK_MILLISECONDS);
}

export function element(name, properties, ...children) {
  const node = Object.assign(document.createElement(name), properties);
  node.append(...children.flat().filter(Boolean));
  return node;
}

export function button(word, onclick, className = "") {
  return element("button", { type: "button", className, onclick }, t(word));
}

export function quiet(...children) {
  return element("p", { className: "quiet" }, ...children);
}

export function standing(memory) {
  return memory.standing ?? memory.state;
}

// Whoever approves a held text must see all that it says, the invisible characters too.
function revealed(memory, text) {
  if (memory.state !== "quarantined") return text;
  return text
    .replace(/[\u{e0020}-\u{e007e}]+/gu, (tags) =>
      `⟦${[...tags].map((tag) => String.fromCodePoint(tag.codePointAt(0) - 0xe0000)).join("")}⟧`)
    .replace(/\p{Default_Ignorable_Code_Point}|[^\P{Cc}\n\t]/gu, (mark) => `⟦U+${mark.codePointAt(0).toString(16).toUpperCase()}⟧`);
}

export function textOf(memory) {
  return element("p", { className: "text", dir: "auto" }, revealed(memory, memory.text));
}

function ending(memory) {
  const state = standing(memory);
  if (state === "expired") return t("ended.expired", { date: date(memory.valid_until) });
  if (state === "superseded" || state === "corrected") return t(`ended.${state}`, { date: date(memory.retired) });
  if (state === "withdrawn") return t("ended.withdrawn", { time: time(memory.withdrawn_until) });
  if (state === "quarantined") return null;
  return memory.valid_until ? t("until", { date: date(memory.valid_until) }) : t("forever");
}

// A wording has no end of its own.
export function provenance(memory, isWording = false) {
  const speaker = memory.speaker && revealed(memory, memory.speaker);
  const values = { date: date(memory.created), name: speaker };
  const facts = [
    memory.corrects && t("source.corrected", values),
    speaker && t("source.speaker", values),
    (memory.source !== "user" || !(memory.corrects || speaker)) && t(`source.${memory.source}`, values),
    memory.derived_from && t("fromChat"),
    date(memory.confirmed) !== date(memory.created) && t("repeated", { date: date(memory.confirmed) }),
    !isWording && ending(memory),
  ];
  return quiet(facts.filter(Boolean).join(" · "));
}

export function tags(memory) {
  const tag = (text, kind = "") => element("span", { className: `tag ${kind}` }, text);
  return element("div", { className: "tags" }, [
    tag(t(`type.${memory.type}`)),
    memory.project && tag(t("inProject", { name: memory.project })),
    memory.sensitivity !== "normal" && tag(t("sensitive"), "warn"),
    (memory.rivals ?? memory.conflicts_with).length > 0 && tag(t("disputed"), "warn"),
    standing(memory) === "active" && memory.maybe_replaced_by && tag(t(memory.amended ? "amended" : "doubtful"), "warn"),
    ...(memory.replaced_in ?? []).map((name) => tag(t("replacedIn", { name }), "warn")),
  ]);
}

export function wordings(memory, actionOn) {
  const item = (one) => element("li", {}, textOf(one), provenance(one, true), actionOn?.(one));
  return memory.wordings?.length > 0 &&
    element("div", { className: "wordings" }, quiet(t("wordings")), element("ul", {}, memory.wordings.map(item)));
}

export function amendment(memory) {
  return standing(memory) === "active" && memory.amended_by && element("div", { className: "wordings" },
    quiet(t("amendedBy", { date: date(memory.amended_by.created) })), textOf(memory.amended_by));
}

export function why(hit, isFound) {
  const reasons = Object.entries(hit.why);
  const helped = reasons.filter(([, weight]) => weight > 0).slice(0, 3).map(([name]) => t(`for.${name}`));
  const hindered = reasons.filter(([, weight]) => weight < 0).slice(-2).map(([name]) => t(`against.${name}`));
  if (isFound && hit.conflicts_with.length) helped.push(t("for.conflict"));
  if (isFound && !helped.length) helped.push(t("for.best"));
  const chance = t("chance", { percent: Math.min(99, Math.max(1, Math.round(hit.score * 100))) });
  return element("div", { className: "why" },
    element("p", {}, t(isFound ? "why" : "whyNot"),
      element("progress", { value: hit.score, ariaHidden: "true" }), element("span", { className: "quiet" }, chance)),
    element("ul", {},
      helped.map((text) => element("li", {}, text)),
      hindered.map((text) => element("li", { className: "against" }, text))));
}
