const PAGE = 200;
const byId = (id) => document.getElementById(id);
const [kind, search, shown, list, more] = ["kind", "search", "shown", "failures", "more"].map(byId);
const failures = JSON.parse(byId("listed").textContent).flatMap(([name, rows], story) =>
  rows.map(([measure, step, text, memory]) => ({ story, name, measure, step, text, memory })),
);
let matching = [];

// Strings become text nodes, never markup.
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function item(failure) {
  const title = element("span", {}, element("code", {}, failure.measure), " ", element("small", {}, failure.name));
  const text = element("span", { dir: "auto" }, failure.text, " ", element("small", {}, failure.memory));
  return element("li", {}, element("button", { onclick: () => openTimeline(failure) }, title, text));
}

function showMore() {
  const page = matching.slice(list.children.length, list.children.length + PAGE).map(item);
  list.append(...page);
  more.hidden = list.children.length === matching.length;
  return page;
}

function filter() {
  const wanted = search.value.toLowerCase();
  const says = (one) => `${one.measure} ${one.name} ${one.text} ${one.memory}`.toLowerCase().includes(wanted);
  matching = failures.filter((one) => (!kind.value || one.measure === kind.value) && (!wanted || says(one)));
  shown.value = `${matching.length} of ${failures.length}`;
  list.replaceChildren();
  showMore();
}

function openTimeline(failure) {
  byId("story-name").textContent = failure.name;
  byId("steps").innerHTML = byId(`story-${failure.story}`).textContent;
  byId("story").showModal();
  for (const step of byId("steps").children) {
    if (step.classList.toggle("current", step.dataset.step === failure.step)) {
      step.scrollIntoView({ block: "center" });
    }
  }
}

kind.addEventListener("input", filter);
search.addEventListener("input", filter);
more.addEventListener("click", () => showMore()[0].firstChild.focus());
filter();
