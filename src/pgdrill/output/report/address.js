// The part of the address after "#stacks?", which holds the choices, the zoom and the search.

const CHOICES = ["scenario", "build", "role", "kind"];
const ADDRESS_PREFIX = "#stacks?";

const hasOption = (id, value) => [...byId(id).options].some((option) => option.value === value);

// Set the controls from an address. Return the place to zoom to, and a sentence for each value that this report lacks.
function applyAddress(params) {
  const notices = [];
  for (const key of CHOICES) {
    const select = byId(key);
    const value = params.get(key);
    const usual = [...select.options].find((option) => option.defaultSelected);
    select.value = hasOption(key, value) ? value : usual.value;
    if (value && select.value !== value) {
      notices.push(`This report has no ${key === "kind" ? "view" : key} ${value}, so this shows ${usual.text}.`);
    }
  }
  byId("search").value = params.get("search") ?? "";
  const functions = params.get("zoom") ? params.get("zoom").split(";") : [];
  const role = functions[0] !== "all" && hasOption("role", functions[0]) ? functions.shift() : undefined;
  return { place: { role, functions }, notices };
}

// Return the address of what the controls show, zoomed to a node if there is one.
function addressOf(top) {
  const params = new URLSearchParams(CHOICES.map((key) => [key, byId(key).value]));
  if (top?.parent) params.set("zoom", pathTo(top).slice(1).map((node) => node.name).join(";"));
  if (byId("search").value) params.set("search", byId("search").value);
  return new URL(ADDRESS_PREFIX + params, location.href).href;
}

// Return the parameters of an address, or null if it is not one of the call stacks.
function parametersOf(address) {
  const { hash } = new URL(address);
  return hash.startsWith(ADDRESS_PREFIX) ? new URLSearchParams(hash.slice(ADDRESS_PREFIX.length)) : null;
}
