// The source of the selected function, with the cost of each line.

// `listings` has the chosen build's functions and, in a differential view, then the baseline's.
function drawSource(listings, node) {
  const hasNode = (candidate) => isFunction(node) && Object.hasOwn(candidate.functions, node.label);
  const callIsGone = !node.total;
  const listing = callIsGone ? listings.findLast(hasNode) : listings.find(hasNode);
  byId("source").hidden = !listing;
  if (!listing) return;
  const toLine = ([file, number, total, self, text]) => ({ file, number, total, self, text });
  const lines = listing.functions[node.label].map(toLine);
  const hottest = lines.reduce((best, line) => (line.total > best.total ? line : best));
  const files = [...new Set(lines.map((line) => line.file))];
  byId("source-title").textContent = `${node.label} in ${files.join(", ")}`;
  byId("source-about").textContent =
    `In ${listing.unit} on ${listing.build}, from all callers and roles. The hottest line is ${hottest.number}` +
    (files.length > 1 ? ` of ${hottest.file}.` : ".");
  const rows = lines.flatMap((line, index) => {
    const previous = lines[index - 1];
    const row = sourceRow(listing, line, hottest);
    if (line.file !== previous?.file) return files.length > 1 ? [fileRow(line.file), row] : [row];
    row.classList.toggle("gap", previous.number !== line.number - 1);
    return [row];
  });
  setChildren(byId("source-rows"), rows);
  showHottestLine();
}

function sourceRow(listing, line, hottest) {
  const row = element("tr");
  row.classList.toggle("hot", line.total > 0);
  row.classList.toggle("hottest", line === hottest);
  row.style.setProperty("--heat", `${(30 * line.total) / hottest.total}%`);
  const shown = (cost) => (cost ? sampledFigure(cost, listing.total, listing.sampleCost) : "");
  const numbers = [shown(line.total), shown(line.self), line.number];
  row.append(...numbers.map((cell) => element("td", "number", cell)), element("td", "", line.text));
  return row;
}

function fileRow(file) {
  const row = element("tr", "gap muted");
  row.appendChild(element("td", "", file)).colSpan = 4;
  return row;
}

function showHottestLine() {
  if (byId("source").hidden) return;
  byId("source-box").scrollLeft = 0;
  centre(byId("source-rows").querySelector(".hottest"), byId("source-box"));
}
