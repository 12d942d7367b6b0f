// Elements are built from text alone, so nothing that a dump holds can become markup.

const byId = (id) => document.getElementById(id);

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else element.setAttribute(name, value);
  }
  element.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS(byId("canvas").namespaceURI, tag), attributes, children);

const data = JSON.parse(byId("data").textContent);

/** One node of a sheet, by name of field. */
function nodeOf(sheet, index) {
  const [name, meaning, place, operands, group, result, line, text] = sheet.nodes[index];
  const [source, scope] = sheet.places[place];
  const values = (sheet.values[index] ?? []).map(([size, nans, infinities, min, max, mean]) => (
    { size, nans, infinities, min, max, mean }
  ));
  const health = values.some((v) => v.nans) ? "NaN" : values.some((v) => v.infinities) ? "Inf" : "";
  return { name, operands, group, result, line, text, source, scope, values, health, ...sheet.meanings[meaning] };
}

function usersOf(sheet, index) {
  if (!sheet.users) {
    sheet.users = sheet.nodes.map(() => []);
    sheet.nodes.forEach(([, , , operands], user) => new Set(operands).forEach((o) => sheet.users[o].push(user)));
  }
  return sheet.users[index];
}

/** The node in whose box a node is written: itself, unless it is folded. */
function hostOf(sheet, index) {
  while (nodeOf(sheet, index).group < 0) index = usersOf(sheet, index)[0];
  return index;
}

function nodeSummary(node) {
  return [
    html("span", { class: "faint" }, node.name), " ", html("b", {}, node.op.replace(/^\w+::/, "")), " ",
    node.health && html("span", { class: `badge ${node.health}` }, node.health), " ",
    html("span", { class: "faint" }, node.shape),
  ];
}
