// The source of the selected function, with the cost of each line.

function drawSource(tree, listings, name, unit) {
  const lines = listings && Object.hasOwn(listings, name) ? listings[name] : null;
  byId("source").hidden = !lines;
  if (!lines) return;
  const files = [...new Set(lines.map(([file]) => file))];
  byId("source-title").textContent = `${name} in ${files.join(", ")}: ${unit}, from all callers and roles`;
  const maxTotal = Math.max(...lines.map(([, , total]) => total));
  const rows = lines.map(([, line, total, self, text], index) => {
    const row = element("tr", index > 0 && lines[index - 1][1] !== line - 1 ? "gap" : "");
    if (total) row.classList.add("hot");
    row.style.setProperty("--heat", `${(30 * total) / maxTotal}%`);
    const numbers = [total ? tree.cost(total) : "", self ? tree.cost(self) : "", line];
    row.append(...numbers.map((cell) => element("td", "number", cell)), element("td", "", text));
    return row;
  });
  byId("source-rows").replaceChildren(...rows);
}
