// The node's state, a page of its streams, and the latest events.

import {
  $, badges, chosen, clock, count, counted, element, eventItem, fill, link, poll, ratio, write,
} from "./page.js";

const HOLD = 1500; // milliseconds for which the rows keep still under a moving pointer
let offset = 0, limit = 0, heldUntil = 0, troubled = null;

export function startFleet() {
  const refresh = poll("fleet", () => ({ search: $("search").value, offset }), show, 1000);
  const turnTo = (first) => {
    [offset, heldUntil, $("rows").scrollTop] = [Math.max(0, first), 0, 0];
    refresh();
  };
  let typing;
  $("search").oninput = () => {
    clearTimeout(typing);
    typing = setTimeout(turnTo, 150, 0); // each search costs the node a pass over its streams
  };
  $("previous").onclick = () => turnTo(offset - limit);
  $("next").onclick = () => turnTo(offset + limit);
  $("rows").onpointermove = $("rows").onpointerdown = () => (heldUntil = Date.now() + HOLD);
  addEventListener("hashchange", markChosen);
}

function show(answer) {
  if (answer?.fleet) showRows(answer.fleet);
  showNode(answer?.node ?? { state: "offline" });
  if (!answer) return;
  const named = (event) => element("a", { href: link(event.stream) }, event.stream);
  fill($("events"), answer.events.map((event) => eventItem(event, named(event))));
}

function showNode(node) {
  const since = node.time ? `The node is gone, since ${clock(node.time)}` : "Waiting for the node";
  const [label, trouble] = {
    connecting: ["connecting"],
    live: ["live"],
    gone: ["node gone", `${since}: ${node.cause}`],
    mute: ["no outputs", `The node answers, but nothing comes from ${node.publish}. Check --from.`],
    offline: ["offline", "The dashboard's own process does not answer. This page keeps trying."],
  }[node.state];
  write("state", label);
  write("banner", trouble);
  $("state").className = `badge ${trouble ? "alarm" : "good"}`;
  $("banner").hidden = !trouble;
  document.body.classList.toggle("stale", Boolean(trouble));
  const totals = node.state !== "live" ? [] : [
    counted(node.streams, "stream"),
    troubled !== null && `${count(troubled)} in alarm`,
    node.rate !== null && `${count(node.rate)} samples/s`,
  ];
  write("totals", totals.filter(Boolean).join(" · "));
}

function showRows(fleet) {
  const { total, streams } = fleet, searching = $("search").value !== "";
  limit = fleet.limit;
  troubled = searching ? null : fleet.troubled;
  if (offset >= total) offset = 0;
  if (!chosen() && streams.length) location.replace(link(streams[0].name));
  const none = searching ? "No stream matches." : "The node has no streams yet.";
  const range = `${count(offset + 1)}–${count(offset + streams.length)} of ${count(total)}`;
  write("count", total > limit ? range : total ? counted(total, "stream") : none);
  $("previous").hidden = $("next").hidden = total <= limit;
  $("previous").disabled = offset === 0;
  $("next").disabled = offset + limit >= total;
  if (Date.now() < heldUntil) return;
  const focused = document.activeElement.closest("#rows a")?.hash;
  fill($("rows"), streams.map(row));
  [...$("rows").children].find((a) => a.hash === focused)?.focus({ preventScroll: true });
}

function row(stream) {
  const score = element("span", { className: "ratio" }, ratio(stream.error_ratio));
  return element(
    "a",
    { href: link(stream.name), ariaCurrent: String(stream.name === chosen()) },
    element("span", { className: "name" }, stream.name),
    element("span", { className: "badges" }, ...badges(stream), score),
  );
}

function markChosen() {
  for (const a of $("rows").children) a.ariaCurrent = String(a.hash === link(chosen()));
}
