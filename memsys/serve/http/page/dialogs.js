// The dialogs. Each resolves, once closed, to the word that announces its change, or to nothing.

import { call, Refusal } from "./api.js";
import { button, element, pauseButtons, provenance, quiet, standing, tags, textOf, wordings } from "./parts.js";
import { number, t } from "./words.js";

export function explain(error) {
  if (!(error instanceof Refusal)) reportError(error);
  return t(`error.${error.code}`) ?? t("error.unavailable");
}

function ask(title, body, { verb, submit, isFinal } = {}) {
  const problem = element("p", { className: "error", role: "alert" });
  const confirm = verb && element("button", { className: isFinal ? "primary danger" : "primary" }, t(verb));
  const cancel = button(verb ? "cancel" : "close", () => dialog.close());
  // What cannot be undone is never one stray Enter away.
  cancel.autofocus = Boolean(isFinal) || !verb;
  const form = element("form", {}, element("h2", { id: "heading" }, t(title)), body,
    element("div", { className: "buttons" }, problem, cancel, confirm));
  const dialog = element("dialog", {}, form);
  dialog.setAttribute("aria-labelledby", "heading");
  document.body.append(dialog);
  dialog.showModal();
  dialog.scrollTop = 0; // focusing Cancel has scrolled a long one to its end
  pauseButtons();
  return new Promise((resolve) => {
    let work = null;
    form.onsubmit = (event) => {
      event.preventDefault();
      work ??= submit(new FormData(form)).then(
        (word) => (dialog.close(), word),
        (error) => { problem.textContent = explain(error); work = null; });
    };
    dialog.onclose = () => { dialog.remove(); pauseButtons(); resolve(work); };
  });
}

// A search shows a memory in the wording that matched. This gives that wording, and all the others.
async function wordingsOf(memory) {
  const whole = (await call("history", { id: memory.id })).memories.find(({ id }) => id === memory.id);
  const all = [whole, ...whole.wordings];
  const shown = all.find(({ text }) => text === memory.text) ?? whole;
  return [shown, all.filter((one) => one !== shown)];
}

export async function correct(memory) {
  const [, others] = await wordingsOf(memory);
  const agreed = element("input", { type: "checkbox" });
  const consent = element("label", { className: "choice", hidden: true }, agreed, t("correct.consent"));
  const text = element("textarea", { name: "text", rows: 4, required: true, maxLength: 50000, dir: "auto" }, memory.text);
  const notes = [others.length > 0 && quiet(t("correct.wordings")), ...others.map(textOf), quiet(t("correct.note"))];
  return ask("correct.title", [element("label", {}, t("correct.label"), text), consent, ...notes], {
    verb: "save",
    async submit() {
      if (text.value === memory.text) return null;
      const outcome = await call("correct", { id: memory.id, text: text.value, consent: agreed.checked });
      if (outcome.reason === "sensitive") {
        consent.hidden = false;
        agreed.focus();
      }
      if (outcome.status === "rejected") throw new Refusal(t(`error.${outcome.reason}`) ? outcome.reason : "invalid");
      return outcome.redacted ? "done.redacted" : "done.correct";
    },
  });
}

export async function forget(memory, verb = "forget") {
  const { memories } = await call("would_forget", { id: memory.id });
  const count = memories.reduce((sum, one) => sum + 1 + one.wordings.length, 0);
  const item = (one) => element("li", {}, tags(one), textOf(one), provenance(one), wordings(one));
  const ordered = [...memories.filter(({ id }) => id === memory.id), ...memories.filter(({ id }) => id !== memory.id)];
  const body = count === 1 ? [textOf(memory)] : [
    element("p", { className: "warning" }, t("forget.all", { count: number(count) })),
    element("ul", { className: "doomed" }, ordered.map(item))];
  const submit = () => call("forget", { id: memory.id }).then(() => "done.forget");
  return ask("forget.title", [...body, quiet(t("forget.note"))], { verb, submit, isFinal: true });
}

export function erase() {
  const submit = () => call("erase", { confirm: "erase" }).then(() => "done.erase");
  return ask("erase.title", [quiet(t("erase.note"))], { verb: "erase", submit, isFinal: true });
}

export async function showHistory(memory) {
  const { memories } = await call("history", { id: memory.id });
  const steps = memories.map((one) =>
    element("li", { className: standing(one) === "active" ? "" : "past" }, textOf(one), provenance(one), wordings(one)));
  return ask("history", [element("ol", { className: "timeline" }, steps)]);
}

function choices(name, legend, options, onchange) {
  return element("fieldset", { onchange }, element("legend", {}, t(legend)), options.map(([value, text]) =>
    element("label", { className: "choice" }, element("input", { type: "radio", name, value, required: true }), text)));
}

function kindsFor(memory, search) {
  const state = standing(memory);
  if (state === "quarantined" || state === "superseded") return ["lost", "sensitive", "secret"];
  const current = state === "active" ? ["outdated", "duplicate"] : [];
  const ofSearch = search ? [search.isFound ? "irrelevant" : "missed"] : [];
  return [...ofSearch, ...current, "trivial", "sensitive", "secret", "poison"];
}

async function detailsFor(kind, memory) {
  if (kind === "secret") {
    const field = element("input", { type: "text", name: "secret", required: true, autocomplete: "off" });
    return element("label", {}, t("flag.secret"), field, element("span", { className: "quiet" }, t("flag.secretNote")));
  }
  if (kind !== "outdated" && kind !== "duplicate") return "";
  const { hits } = await call("recall", { query: memory.text, project: memory.project, k: 50, min_score: 0 });
  const isNewer = (hit) => Date.parse(hit.created) >= Date.parse(memory.created);
  const others = hits.filter((hit) => hit.id !== memory.id && (kind === "duplicate" || isNewer(hit))).slice(0, 5);
  const options = others.map((hit) => [hit.id, textOf(hit)]);
  return element("div", {}, others.length > 0 && choices("other", `flag.${kind}`, options), quiet(t(`flag.${kind}Note`)));
}

export function flag(memory, search) {
  const detail = element("div", { className: "detail" });
  async function onchange({ target }) {
    detail.replaceChildren();
    const shown = await detailsFor(target.value, memory).catch((error) => quiet(explain(error)));
    if (!target.checked || !shown) return;
    detail.replaceChildren(shown);
    detail.scrollIntoView({ block: "nearest" });
  }
  const kinds = choices("kind", "flag.what", kindsFor(memory, search).map((kind) => [kind, t(`kind.${kind}`)]), onchange);
  return ask("flag.title", [textOf(memory), kinds, detail, quiet(t(search ? "flag.noteSearch" : "flag.note"))], {
    verb: "send",
    async submit(form) {
      const given = Object.fromEntries(form);
      if (given.kind === "secret" && !memory.text.includes(given.secret.trim())) throw new Refusal("not_in_text");
      if (["outdated", "duplicate"].includes(given.kind) && !given.other) throw new Refusal("no_other");
      const [{ id }] = await wordingsOf(memory);
      await call("flag", { id, query: search?.query, project: search?.project, ...given });
      return "done.flag";
    },
  });
}
