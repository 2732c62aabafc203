const [kind, search, shown, failures] = ["kind", "search", "shown", "failures"].map((id) => document.getElementById(id));

function filter() {
  const wanted = search.value.toLowerCase();
  let count = 0;
  for (const item of failures.children) {
    item.hidden = (kind.value && item.dataset.kind !== kind.value) || !item.textContent.toLowerCase().includes(wanted);
    count += !item.hidden;
  }
  shown.value = `${count} of ${failures.children.length}`;
}

function openTimeline(event) {
  const button = event.target.closest("button");
  if (!button) return;
  const dialog = document.getElementById(button.dataset.story);
  dialog.showModal();
  for (const step of dialog.querySelectorAll("li")) {
    if (step.classList.toggle("current", step.dataset.step === button.dataset.step)) {
      step.scrollIntoView({ block: "center" });
    }
  }
}

kind.addEventListener("input", filter);
search.addEventListener("input", filter);
failures.addEventListener("click", openTimeline);
filter();
