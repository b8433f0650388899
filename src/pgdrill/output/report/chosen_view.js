// Find and unpack the view that the drop-down lists choose, and draw what is said about it.

// The baseline has no difference from itself, so asking for one chooses the next build. Return a sentence if so.
function leaveBaseline(views) {
  const [scenario, build, , kind] = CHOICES.map((key) => byId(key).value);
  const diff = views.find((view) => view.scenario === scenario && view.kind === kind && view.baseline === build);
  if (!diff) return undefined;
  byId("build").value = diff.build;
  return `${build} is the baseline, so this shows ${diff.build} against it.`;
}

// Return the view, its tree, and the source listings of its builds. Without a tree, `missing` says why.
async function loadChosenView(views) {
  const [scenario, build, role, kind] = CHOICES.map((key) => byId(key).value);
  const find = (ofBuild, ofKind) =>
    views.find((view) => view.scenario === scenario && view.build === ofBuild && view.kind === ofKind);
  const view = find(build, kind) ?? { missing: "Not measured.", notes: [], warnings: [] };
  if (!view.packed) return { view, missing: view.missing };
  const tree = new Tree(await unpack(view.packed), role);
  if (!tree.root) {
    const onlyBlocked = tree.sides && tree.offCpu;
    return { view, missing: `No ${onlyBlocked ? "blocked time" : "stack"} was recorded for this role.` };
  }
  const sides = kind === "cpu-diff" ? [find(build, "cpu"), find(view.baseline, "cpu")] : [view];
  const listings = await Promise.all(sides.filter((side) => side.source).map((side) => unpack(side.source)));
  return { view, tree, listings };
}

function drawAbout({ view, tree, missing }) {
  byId("view-title").textContent = tree?.title ?? missing;
  byId("view-notes").replaceChildren(...view.notes.map((text) => element("p", "note", text)));
  byId("view-warnings").replaceChildren(...view.warnings.map((text) => element("p", "notice warning", text)));
  byId("viewer").hidden = byId("lists").hidden = byId("matches").hidden = byId("copy-tree").disabled = !tree;
  byId("key").hidden = !tree || Boolean(tree.sides);
  byId("diff-key").hidden = byId("brackets").hidden = !tree?.sides;
  drawChanges(tree && byId("role").value === "all" ? view.changes : []);
}

function drawChanges(changes) {
  const buttons = changes.map(({ label, amount, own }) => {
    const button = element("button", "", own ? `${label} self ` : `${label} `);
    button.dataset.query = exactQuery(label);
    button.append(element("b", amount.startsWith("+") ? "rose" : "fell", amount));
    return button;
  });
  byId("changes").replaceChildren(...(buttons.length ? ["Changed most:", ...buttons] : []));
}

// These sentences say how the view differs from what was asked for. They stay until the next zoom or choice.
function drawNotices(notices) {
  byId("view-notices").replaceChildren(...notices.filter(Boolean).map((text) => element("p", "notice", text)));
}
