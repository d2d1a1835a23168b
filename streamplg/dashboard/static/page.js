// What the parts of the page share. Text from the node only ever becomes text nodes.

export const $ = (id) => document.getElementById(id);

export function element(tag, properties, ...children) {
  const result = Object.assign(document.createElement(tag), properties);
  result.append(...children);
  return result;
}

// What has not changed is left alone, so that it keeps its focus and its selected text.
export function fill(parent, children) {
  children.forEach((child, index) => {
    const old = parent.childNodes[index];
    if (!old) parent.append(child);
    else if (!old.isEqualNode(child)) old.replaceWith(child);
  });
  while (parent.childNodes.length > children.length) parent.lastChild.remove();
}

export const write = (id, text) => fill($(id), text ? [new Text(text)] : []);
export const badge = (text, kind = "") => element("span", { className: `badge ${kind}` }, text);
export const link = (name) => `#${new URLSearchParams({ stream: name })}`;
export const chosen = () => new URLSearchParams(location.hash.slice(1)).get("stream");

export const count = (value) => Math.round(value).toLocaleString("en");
export const counted = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
export const number = (value, digits = 5) =>
  Number.isFinite(value) ? String(Number(value.toPrecision(digits))) : "–";
export const ratio = (value) =>
  value >= 1e4 ? value.toExponential(0) : value >= 10 ? count(value) : value >= 0.01 ? value.toFixed(2)
    : value === null ? "–" : "<0.01";
export const clock = (seconds) => new Date(1000 * seconds).toLocaleTimeString("en-GB");

export function badges(row) {
  const result = row.alarms.map((kind) => badge(kind, "alarm"));
  if (row.mode) result.push(badge(row.mode, "loop"));
  if (row.warming) result.push(badge("warming"));
  return result;
}

export function eventItem(event, subject) {
  const momentary = ["restart", "model"].includes(event.kind);
  const label = event.active
    ? badge(event.kind, momentary ? "" : "alarm")
    : badge(`${event.kind} cleared`, "good");
  const time = element("time", {}, clock(event.time));
  return element("li", {}, label, subject, time, element("p", {}, event.message));
}

export async function get(what, query = {}) {
  const address = `api/${what}?${new URLSearchParams(query)}`;
  const response = await fetch(address, { cache: "no-store", signal: AbortSignal.timeout(10_000) });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

// Ask for `query()` and show the answer, or null if none came, again and again while the page is
// visible. Return a function that asks at once; an answer that it overtakes is not shown.
export function poll(what, query, show, milliseconds) {
  let timer, latest = 0;
  async function ask() {
    clearTimeout(timer);
    const turn = ++latest, fields = query();
    const wanted = fields && !document.hidden;
    const answer = wanted && (await get(what, fields).catch(() => null));
    if (turn !== latest) return;
    timer = setTimeout(ask, milliseconds);
    if (wanted) show(answer);
  }
  ask();
  return ask;
}
