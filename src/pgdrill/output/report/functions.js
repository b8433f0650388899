// Two lists beside the tree: functions by their own cost, and the callers of one.

const LISTED = 12;

function sumByName(nodes, name) {
  const sums = new Map();
  for (const node of nodes) {
    const sum = sums.get(name(node)) ?? { total: 0, self: 0, widest: node };
    sum.total += node.total;
    sum.self += node.self;
    if (node.total > sum.widest.total) sum.widest = node;
    sums.set(name(node), sum);
  }
  return [...sums];
}

function drawList(id, entries, cost, target) {
  const rows = entries
    .filter(([, sum]) => sum[cost])
    .sort(([, a], [, b]) => b[cost] - a[cost])
    .slice(0, LISTED)
    .map(([name, sum]) => {
      const button = element("button", "", name);
      button.dataset.node = target(sum.widest).index;
      const [row, cell] = [element("tr"), element("td")];
      cell.append(button);
      row.append(element("td", "number", figure(sum[cost])), cell);
      return row;
    });
  byId(id).replaceChildren(...rows);
}

function drawOwnCosts(top, unit) {
  byId("own-title").textContent = `Own cost under ${top.name}, in ${unit}`;
  const functions = walk(top, () => true).filter(isFunction);
  drawList("own-rows", sumByName(functions, (node) => node.name), "self", (node) => node);
}

// Outermost calls only, so that recursion counts once.
function drawCallers(root, selected, unit) {
  byId("callers").hidden = !isFunction(selected);
  if (!isFunction(selected)) return;
  byId("callers-title").textContent = `Callers of ${selected.name}, in ${unit}`;
  const same = (node) => isFunction(node) && node.name === selected.name;
  const calls = walk(root, (node) => !same(node)).filter(same);
  drawList("callers-rows", sumByName(calls, (node) => node.parent.name), "total", (node) => node.parent);
}
