// Sort and filter the tables, and fit them to the screen.
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const controls = document.getElementById("controls");
const chosenMetric = () => document.querySelector("#metrics :checked").value;
const hiddenModels = () => new Set(all("#models input:not(:checked)").map((box) => box.value));
const metrics = new Set(all("#metrics input").map((box) => box.value));
const collator = new Intl.Collator("en", { numeric: true });

function showColumns(table, isShown) {
  const titles = all("th[scope]", table);
  const shown = titles.map(isShown);
  const groups = titles.map((th, index) => (shown[index] ? th.dataset.group : null));
  const edges = groups.map((group, index) => Boolean(group) && groups.indexOf(group) === index);
  for (const row of table.rows) {
    for (const [index, cell] of [...row.cells].entries()) {
      if (cell.classList.contains("group")) {
        const width = groups.filter((group) => group === cell.dataset.group).length;
        cell.colSpan = width || 1;
        cell.hidden = !width;
        cell.classList.toggle("edge", Boolean(cell.dataset.group));
      } else {
        cell.hidden = !shown[index];
        cell.classList.toggle("edge", edges[index]);
      }
    }
  }
  table.style.setProperty("--columns", shown.filter(Boolean).length);
}

// Each step is taken only if the table is still too wide.
function fit(table) {
  const frame = table.parentElement;
  const hidden = hiddenModels();
  const metric = chosenMetric();
  const hasMetric = all("th[scope]", table).some((th) => th.dataset.title === metric);
  const byModel = (th) => !hidden.has(th.dataset.group);
  const otherMetric = ({ dataset }) => metrics.has(dataset.title) && dataset.title !== metric;
  const steps = [
    () => table.classList.add("stacked"),
    () => {
      if (!hasMetric) return;
      showColumns(table, (th) => byModel(th) && !otherMetric(th));
      table.classList.remove("stacked");
    },
    () => table.classList.add("stacked"),
    () => table.classList.add("dense"),
    () => frame.classList.add("wide"),
  ];
  table.classList.remove("stacked", "dense");
  frame.classList.remove("wide");
  showColumns(table, byModel);
  for (const step of steps) if (table.offsetWidth > frame.offsetWidth) step();
}

function filterRows(table) {
  const words = document.getElementById("filter").value.toLowerCase().split(/\s+/).filter(Boolean);
  const hidden = hiddenModels();
  const modelColumn = all("th[scope]", table).findIndex((th) => th.dataset.title === "Model");
  const leaderboard = table.classList.contains("board");
  for (const row of table.tBodies[0].rows) {
    const labels = all(".text", row).map((cell) => cell.textContent.toLowerCase());
    // A number matches whole, so that 96 does not find 960.
    const has = (word) =>
      labels.some((text) => (/^\d+$/.test(word) ? text.split(/\D+/) : text).includes(word));
    row.hidden = hidden.has(row.cells[modelColumn]?.textContent) || !(leaderboard || words.every(has));
  }
  if (table.tFoot) table.tFoot.hidden = words.length > 0; // it sums up all the rows
}

// Clicks on a heading go from ascending to descending to the first order.
function makeSortable(table) {
  const rows = [...table.tBodies[0].rows];
  for (const th of all("th[scope]", table)) {
    th.addEventListener("click", () => {
      const order = { null: "ascending", ascending: "descending" }[th.getAttribute("aria-sort")];
      for (const other of all("th[aria-sort]", table)) other.removeAttribute("aria-sort");
      if (order) th.setAttribute("aria-sort", order);
      const sign = order === "ascending" ? 1 : -1;
      const compare = (first, second) => {
        const cells = [first, second].map((row) => row.cells[th.cellIndex]);
        if (th.classList.contains("text")) {
          return sign * collator.compare(...cells.map((cell) => cell.textContent));
        }
        const [a, b] = cells.map((cell) => parseFloat(cell.dataset.value ?? cell.textContent));
        return isNaN(a) - isNaN(b) || sign * (a - b) || 0; // empty cells come last
      };
      table.classList.toggle("sorted", Boolean(order));
      table.tBodies[0].append(...(order ? rows.toSorted(compare) : rows));
    });
  }
}

function update() {
  document.documentElement.style.setProperty("--controls", `${controls.offsetHeight}px`);
  for (const part of all("[data-metric]")) part.hidden = part.dataset.metric !== chosenMetric();
  for (const table of all("table")) {
    filterRows(table);
    fit(table);
  }
}

for (const section of all("section[data-name]")) {
  const link = { href: `#${section.id}`, textContent: section.dataset.name };
  document.querySelector("nav").append(Object.assign(document.createElement("a"), link));
}
for (const row of all(".scores tbody tr")) {
  row.classList.toggle("mean", all(".text", row).at(-1).textContent === "Avg");
}
all("table").forEach(makeSortable);
controls.addEventListener("input", update);
addEventListener("resize", update);
update();
