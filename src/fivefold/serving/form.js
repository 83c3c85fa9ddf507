// Sends the form's row to /predict, and shows the answer. Users' words enter the page only as text.
const { names, menus } = JSON.parse(document.getElementById("exact").textContent);
let latest = 0;

function cell(column) {
  const field = document.getElementById(`field-${column + 1}`);
  if (menus[column].length) return menus[column][field.selectedIndex - 1] ?? null;
  return field.value.trim() || null;
}

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

function card([name, value]) {
  const rounded = typeof value === "number" && !Number.isInteger(value);
  const digits = Math.abs(value) < 1000 ? { maximumSignificantDigits: 4 } : { maximumFractionDigits: 0 };
  const shown = rounded ? value.toLocaleString("en", digits) : String(value);
  return element("div", "card", element("span", "", name), element("b", "", shown));
}

async function ask(row) {
  try {
    const request = { method: "POST", headers: { "Content-Type": "application/json" } };
    const response = await fetch("predict", { ...request, body: JSON.stringify({ rows: [row] }) });
    const reply = await response.json();
    return response.ok ? [reply.rows[0], reply.warnings] : [{}, [reply.detail]];
  } catch {
    return [{}, ["The server gave no answer. See whether it is still running."]];
  }
}

document.addEventListener("submit", async (event) => {
  event.preventDefault();
  const turn = ++latest;
  const [answer, messages] = await ask(Object.fromEntries(names.map((name, j) => [name, cell(j)])));
  if (turn !== latest) return;
  document.getElementById("answer").replaceChildren(...Object.entries(answer).map(card));
  document.getElementById("messages").replaceChildren(...messages.map((m) => element("p", "warning", m)));
  document.getElementById("result").scrollIntoView({ block: "nearest" });
});
