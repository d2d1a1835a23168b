// The chosen stream: its facts, its plots and its events.

import {
  $, badges, chosen, count, element, eventItem, fill, number, poll, ratio, write,
} from "./page.js";
import { draw, embedPlots } from "./plots.js";

const MENUS = ["channel", "action", "ahead", "span"];
const LEARNERS = ["#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#8a9099"];
const OVERALL = ["mixture", "model"]; // the curve of the forecasts that go out

export async function startStream() {
  await embedPlots();
  const refresh = poll("stream", query, show, 400);
  for (const id of MENUS) $(id).onchange = refresh;
  addEventListener("hashchange", () => {
    for (const id of ["channel", "action", "ahead"]) $(id).selectedIndex = 0;
    refresh();
  });
}

function query() {
  const picked = MENUS.map((id) => [id, $(id).value]).filter(([, value]) => value);
  return chosen() && { name: chosen(), ...Object.fromEntries(picked) };
}

function show(answer) {
  if (!answer) return;
  const { status, horizon, sources, events, error } = answer;
  document.title = `${chosen()} · streamplg`;
  write("name", chosen());
  const waiting = !horizon && "Waiting for its next sample. Plots start when a stream is first opened.";
  const notice = error ?? (status?.fault ? `The action is the safe one: ${status.fault}.` : waiting);
  write("notice", notice);
  $("notice").hidden = !notice;
  $("stream").hidden = false;
  $("stream").classList.toggle("unknown", !status);
  fill($("badges"), status ? badges(status) : []);
  fill($("facts"), status ? facts(status, sources.past) : []);
  if (!status) return;
  write("model", status.model);
  const tick = (event) => element("span", {}, `tick ${count(event.seq)}`);
  fill($("stream-events"), events.map((event) => eventItem(event, tick(event))));
  showMenus(status, horizon);
  showLegends(status, sources);
  draw(sources, Number($("span").value));
}

function facts(status, past) {
  const channel = Number($("channel").value);
  const latest = (column) => number(column.findLast((value) => value !== null));
  const loop = status.mode && { setpoint: number(status.setpoint[channel]), command: latest(past.command) };
  const idle = document.body.classList.contains("stale") ? null : status.idle;
  const all = {
    latest: latest(past.y),
    ...loop,
    "error ratio": ratio(status.error_ratio),
    samples: count(status.samples),
    missing: count(status.missing),
    ...(status.dt && { tick: duration(status.dt) }),
    "last heard": idle === null ? "–" : idle < 2 ? "just now" : `${duration(idle)} ago`,
    rule: status.rule,
  };
  return Object.entries(all).map(([name, value]) =>
    element("div", {}, element("dt", {}, name), element("dd", {}, value)));
}

function duration(seconds) {
  const units = [[86400, "d"], [3600, "h"], [60, "min"], [1, "s"]];
  const [size, unit] = units.find(([size]) => seconds >= size) ?? [0.001, "ms"];
  return `${number(seconds / size, 3)} ${unit}`;
}

function showMenus(status, horizon) {
  const offer = (id, pairs) => {
    fill($(id), pairs.map(([value, label]) => element("option", { value }, label)));
    $(id).hidden = pairs.length === 0;
    $(id).disabled = pairs.length === 1;
  };
  offer("channel", [...status.observations.entries()]);
  offer("action", [...status.actions.entries()]);
  const steps = [1, 2, 5, 10, 20, 50, 100].filter((step) => step < horizon).concat(horizon || []);
  offer("ahead", steps.map((step) => [step, `${step} ${step === 1 ? "step" : "steps"} ahead`]));
}

function showLegends(status, { past, alarms, restarts, progress }) {
  $("actions-card").hidden = status.actions.length === 0;
  $("setpoint-key").hidden = $("command-key").hidden = !status.mode;
  $("alarm-key").hidden = alarms.kind.length === 0;
  $("restart-key").hidden = restarts.x.length === 0;
  write("alarm-key", `alarm: ${[...new Set(alarms.kind)].join(", ")}`);
  write("command-key", status.mode === "shadow" ? "command, in shadow" : "command");

  const judged = [...past.y.keys()].filter((i) => past.y[i] !== null && past.mean[i] !== null);
  const inside = judged.filter((i) => past.low[i] <= past.y[i] && past.y[i] <= past.high[i]);
  write("coverage", judged.length >= 20 && `${count((100 * inside.length) / judged.length)}% came inside`);

  const learns = Object.keys(status.learners).length > 0;
  write("progress-title", learns ? "Learning" : "Accuracy");
  write("progress-note", `error ratio ${learns ? "over all steps" : "one step"} ahead; below 1 is good`);
  const overall = progress.name.map((name) => OVERALL.includes(name));
  progress.color = overall.map((is, i) => (is ? "#0072b2" : LEARNERS[i % LEARNERS.length]));
  progress.width = overall.map((is) => (is ? 3 : 1.2));
  fill($("learners"), progress.name.map((name, i) => {
    const style = `--key: ${progress.color[i]}`;
    return element("li", { style }, `${name} ${ratio(progress.ratio[i].at(-1))}`);
  }));
}
