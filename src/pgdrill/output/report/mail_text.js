// The rows of the drill-down that are showing, as plain text for an email.

const MIN_COPIED_SHARE = 0.005; // Smaller rows are left out.

const wrapForMail = (text) => text.replace(/(.{1,78})(?: |$)/g, "$1\n").trimEnd();

function drillDownText({ tree, top, rows, expanded, search }, view) {
  const matters = (node) => node.width >= top.width * MIN_COPIED_SHARE || node.strength || search.matches(node);
  const kept = [...rows.keys()].filter((node) => matters(node) || expanded.has(node));
  const head = [...tree.headings(), "function"];
  const body = kept.map((node) => [...tree.cells(node), " ".repeat(node.depth - top.depth) + node.label]);
  const last = head.length - 1;
  const widths = head.map((title, i) => body.reduce((max, row) => Math.max(max, row[i].length), title.length));
  const line = (row) => row.map((cell, i) => (i < last ? cell.padStart(widths[i]) : cell)).join("  ");
  const rule = widths.map((width) => "-".repeat(Math.min(width, 40)));

  const notes = [];
  // Without its callers, the first row would be taken for all calls of its function.
  if (top.parent) notes.push(`These are the calls under ${pathTo(top).map((node) => node.name).join(" > ")}.`);
  if (search.hits.length) notes.push(`Search for "${search.query}". ${search.summary()}.`);
  if (tree.sides) notes.push("A change in brackets may be noise.");
  notes.push(...view.warnings.map((warning) => `Warning: ${warning}`));
  if (kept.length < rows.size) notes.push(`Rows under ${percent(MIN_COPIED_SHARE)} of the first are left out.`);
  notes.push(...view.notes);
  const lines = [wrapForMail(tree.title), "", ...[head, rule, ...body].map(line), "", ...notes.map(wrapForMail)];
  return `${lines.join("\n").trimEnd()}\n`;
}
