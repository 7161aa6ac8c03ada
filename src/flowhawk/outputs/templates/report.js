"use strict";
const all = (selector) => [...document.querySelectorAll(selector)];
const search = document.getElementById("search");
const severity = document.getElementById("severity");
const families = all("button[data-family]");
const incidents = all(".incident");
const hosts = all("tr[data-address]");
const addresses = new Set(hosts.map((row) => row.dataset.address));
const words = new Map([...incidents, ...hosts].map((item) => [item, item.textContent.toLowerCase()]));

// A whole address matches only itself, so that 10.0.0.1 does not bring up 10.0.0.15.
function matches(item, term) {
  if (addresses.has(term)) return item.dataset.address.split(" ").includes(term);
  return words.get(item).includes(term);
}

function filter() {
  const terms = search.value.toLowerCase().split(/\s+/).filter(Boolean);
  const chosen = families.filter((button) => button.ariaPressed === "true").map((button) => button.dataset.family);
  const mildest = Number(severity?.value ?? 3);
  for (const incident of incidents) {
    incident.hidden = !(
      terms.every((term) => matches(incident, term)) &&
      (!chosen.length || chosen.includes(incident.dataset.family)) &&
      Number(incident.dataset.severity) <= mildest
    );
  }
  const isShown = (link) => !document.getElementById(link.getAttribute("href").slice(1)).hidden;
  for (const link of all(".timeline a")) link.classList.toggle("faded", !isShown(link));
  for (const host of hosts) {
    const involved = [...host.querySelectorAll("a")].some(isShown);
    host.hidden = !involved && (chosen.length > 0 || mildest < 3 || !terms.every((term) => matches(host, term)));
  }
  for (const [id, items] of [["incidents-shown", incidents], ["hosts-shown", hosts]]) {
    const shown = items.filter((item) => !item.hidden).length;
    if (items.length) document.getElementById(id).textContent = shown < items.length ? `${shown} of ${items.length} match` : "";
  }
}

function reset(query = "") {
  search.value = query;
  if (severity) severity.value = "3";
  for (const button of families) button.ariaPressed = "false";
  filter();
}

async function copy(button) {
  const code = button.previousElementSibling;
  getSelection().selectAllChildren(code);
  try {
    await navigator.clipboard.writeText(code.textContent);
    button.textContent = "Copied";
  } catch {
    button.textContent = "Press Ctrl-C";
  }
  setTimeout(() => (button.textContent = "Copy"), 2000);
}

search?.addEventListener("input", filter);
severity?.addEventListener("change", filter);
document.addEventListener("click", ({ target }) => {
  const control = target.closest("button, a[href^='#']");
  if (!control) return;
  if (control.matches("a")) {
    if (document.querySelector(control.getAttribute("href")).hidden) reset();
  } else if (control.matches("[data-family]")) {
    control.ariaPressed = String(control.ariaPressed !== "true");
    filter();
  } else if (control.matches(".address")) {
    reset(control.textContent);
    document.getElementById("incidents")?.scrollIntoView();
  } else if (control.matches("#clear")) {
    reset();
  } else {
    copy(control);
  }
});
// Without scripts, as in a mail preview, the page reads the same and shows no dead controls.
for (const control of all(".filters, .filter button")) control.hidden = false;
