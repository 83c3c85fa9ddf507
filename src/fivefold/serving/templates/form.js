// Sends the form's row to `predict`, and shows the answer, which the server has worded and escaped.
{
  const byId = (id) => document.getElementById(id);
  const { names, menus, examples } = JSON.parse(byId("exact").textContent);
  const form = byId("row"), result = byId("result"), answer = byId("answer"), state = byId("state");
  const fields = names.map((_, j) => byId(`field-${j + 1}`));
  const WAIT = 30_000;
  let latest = 0;

  const cell = (j) => (menus[j].length ? menus[j][fields[j].selectedIndex - 1] : fields[j].value.trim()) || null;

  function note(field, text = "", fault = false) {
    byId(`${field.id}-message`).textContent = text;
    field.setAttribute("aria-invalid", fault);
  }

  function show(text, { stale = false, busy = false } = {}) {
    state.textContent = text;
    result.classList.toggle("stale", stale);
    result.setAttribute("aria-busy", busy);
  }

  async function ask() {
    const turn = ++latest, row = Object.fromEntries(names.map((name, j) => [name, cell(j)]));
    show("Working it out…", { busy: true });
    let page, trouble;
    try {
      const headers = { "Content-Type": "application/json", Accept: "text/html" };
      const body = JSON.stringify({ rows: [row] });
      const response = await fetch("predict", { method: "POST", headers, body, signal: AbortSignal.timeout(WAIT) });
      if (response.ok) page = await response.text();
      else trouble = (await response.json()).detail;
    } catch {
      trouble = "The server gave no answer. Check that it is still running, and try again.";
    }
    if (turn !== latest) return;
    answer.innerHTML = page ?? "";
    show(trouble ?? "", { stale: !!trouble });
    fields.forEach((field) => note(field));
    for (const said of answer.querySelectorAll("[data-field]")) {
      note(fields[said.dataset.field], said.textContent, "fault" in said.dataset);
      said.remove();
    }
    const faulty = form.querySelector("[aria-invalid=true]");
    faulty?.closest("details")?.setAttribute("open", "");
    if (faulty) faulty.focus();
    else result.scrollIntoView({ block: result.offsetHeight > innerHeight ? "start" : "nearest" });
  }

  form.addEventListener("submit", (event) => { event.preventDefault(); ask(); });
  form.addEventListener("input", ({ target }) => {
    note(target);
    if (latest++) show("Out of date: a field has changed. Press Predict again.", { stale: true });
    else latest = 0;
  });
  form.addEventListener("reset", () => {
    fields.forEach((field) => note(field));
    answer.replaceChildren();
    show("The answer will show here.");
    latest += !!latest;
  });
  byId("example")?.addEventListener("click", () => {
    fields.forEach((field, j) => {
      if (menus[j].length) field.selectedIndex = menus[j].indexOf(examples[j]) + 1;
      else field.value = examples[j];
    });
    ask();
  });
}
