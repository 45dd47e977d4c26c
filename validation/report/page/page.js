// Filtering, drilling down and copying. Users' text only ever goes into textContent.

const PAGE_LENGTH = 25;
const byId = (id) => document.getElementById(id);
const form = byId("filters");
const cases = await unpackCases(byId("packed").textContent);
let matches = [];

function caseElement(check) {
  const get = (name) => cases.get(name, check);
  const element = byId("row").content.firstElementChild.cloneNode(true);
  const fill = (selector, text) => (element.querySelector(selector).textContent = text);
  const bound = get("bound") ? `${get("bound")}% of the bound` : "";
  fill(".badge", get("outcome"));
  element.querySelector(".badge").classList.add(get("state"));
  fill(".who b", get("kernel"));
  fill(".who span", form.elements.column.options[Number(get("column")) + 1].dataset.label);
  fill(".id", get("case"));
  fill("small", [CHANGES[get("change")], get("weak") && "weak", bound].filter(Boolean).join(", "));
  const notes = [
    get("message"),
    get("variant") && `variant: ${get("variant")}`,
    get("known") && `known failure: ${get("known")}`,
    get("tolerance") && `the verdict rests on a declared tolerance of ${get("tolerance")}`,
    get("estimated") && "the limits are estimated; reference and oracle are one function",
    get("level") && `it met the ${get("level")} level`,
    get("weak") && "weak: an output of zeros would have passed too",
  ];
  fill("pre", notes.filter(Boolean).join("\n"));
  fill(".replay code", cases.replay(check));
  element.querySelector(".replay").hidden = !get("replay");
  return element;
}

function showMore(length) {
  const list = byId("list");
  const added = matches.slice(list.children.length, list.children.length + length).map(caseElement);
  list.append(...added);
  byId("more").hidden = list.children.length === matches.length;
  return added;
}

function refresh() {
  const filters = Object.fromEntries(new FormData(form));
  matches = cases.matching(filters);
  byId("having").hidden = !filters.having;
  const [found, all] = [matches, cases.order].map((checks) => checks.length.toLocaleString("en"));
  byId("count").textContent = `${found} of ${all} checks`;
  byId("list").replaceChildren();
  showMore(PAGE_LENGTH);
  history.replaceState(filters, ""); // for Back, Forward and a reload
}

function filterBy(filters) {
  form.reset();
  for (const field of form.elements) if (field.name in filters) field.value = filters[field.name];
  for (const select of form.querySelectorAll("select")) select.value ||= ""; // the page may have been rebuilt
  refresh();
}

async function copy(button) {
  const code = button.previousElementSibling;
  try {
    await navigator.clipboard.writeText(code.textContent);
    button.textContent = "Copied";
  } catch {
    // A page served over plain HTTP has no clipboard API.
    getSelection().selectAllChildren(code);
    button.textContent = document.execCommand("copy") ? "Copied" : "Press Ctrl+C";
  }
  setTimeout(() => (button.textContent = "Copy"), 2000);
}

const ACTIONS = {
  "[data-filter]": (link, event) => {
    event.preventDefault();
    history.pushState(null, "", "#cases"); // so that Back returns to the link
    filterBy(JSON.parse(link.dataset.filter));
    byId("cases").scrollIntoView();
    byId("count").focus({ preventScroll: true });
  },
  "a[href^='#finding-']": (link) => (document.querySelector(link.hash).open = true),
  ".copy": copy,
  ".fold": (button) => button.setAttribute("aria-expanded", button.getAttribute("aria-expanded") !== "true"),
  "#clear": () => filterBy({}),
  "#more": () => showMore(4 * PAGE_LENGTH)[0].firstElementChild.focus({ preventScroll: true }),
};

for (const select of form.querySelectorAll("[data-from-cases]")) {
  const values = cases.fields[select.name].values.filter(Boolean).sort();
  for (const value of values) select.add(new Option(value, value));
}
document.addEventListener("click", (event) => {
  for (const [selector, act] of Object.entries(ACTIONS)) {
    const target = event.target.closest(selector);
    if (target) act(target, event);
  }
});
form.addEventListener("input", refresh);
form.addEventListener("submit", (event) => event.preventDefault());
// A link to a section makes an entry without filters, which takes over those that are set.
addEventListener("popstate", () => (history.state ? filterBy(history.state) : refresh()));
filterBy(history.state ?? {});
