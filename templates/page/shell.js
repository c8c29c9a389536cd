// The frame around the views: title, tabs, language and theme.

import { drawCharts } from "./chart.js";
import { shell } from "./data.js";
import { el, fill } from "./dom.js";
import { link, onSelection, select, selected } from "./state.js";
import { language, t } from "./text.js";
import { notice } from "./widgets.js";

const systemDark = matchMedia("(prefers-color-scheme: dark)");
const [header, main, footer] = ["header", "main", "footer"].map((tag) => document.querySelector(tag));
let shownView = null;

/**
 * Runs the page. `views` are [{ id, label, render, needsBlocks? }]: `label` is a text key, and `render()`
 * returns the view's elements. It runs again whenever the selection, language or theme changes.
 */
export function start(views) {
  const redraw = () => draw(views);
  systemDark.addEventListener("change", redraw);
  onSelection(redraw);
}

function theme() {
  const chosen = selected("theme");
  if (chosen === "light" || chosen === "dark") return chosen;
  return systemDark.matches ? "dark" : "light";
}

function draw(views) {
  const view = views.find(({ id }) => id === selected("view")) ?? views[0];
  const focused = document.activeElement !== document.body && document.activeElement;
  const scrolled = view === shownView ? scrollY : 0;
  document.documentElement.lang = language() === "zh" ? "zh-CN" : "en";
  document.documentElement.dataset.theme = theme();
  document.title = `${t(`${shell.page}.title`)} · mstxan`;
  fill(header, masthead(views, view));
  fill(footer, t("page.footer", { version: shell.version }));
  if (view.needsBlocks && document.readyState === "loading") {
    document.addEventListener("DOMContentLoaded", () => draw(views), { once: true });
    return;
  }
  fill(main, shell.simulated && notice(t("page.simulated"), "simulated"), view.render());
  main.dataset.fragment = location.hash;
  shownView = view;
  // A link inside the old view is gone, so the keyboard carries on from the new view's tab.
  const successor = focused && (document.getElementById(focused.id) ?? header.querySelector("[aria-current]"));
  if (successor) successor.focus({ preventScroll: true });
  scrollTo(0, scrolled);
  drawCharts();
}

function masthead(views, current) {
  const tab = ({ id, label }) =>
    el("a", { id: `tab-${id}`, href: link({ view: id }), "aria-current": id === current.id && "page" }, t(label));
  const toggle = (key, value, label) =>
    el("button", { type: "button", id: `switch-${key}`, onclick: () => select({ [key]: value }) }, label);
  const otherTheme = theme() === "dark" ? "light" : "dark";
  return el(
    "div",
    el("h1", el("span", "mstxan"), " ", t(`${shell.page}.title`)),
    el("nav", { "aria-label": t("page.views") }, views.length > 1 && views.map(tab)),
    toggle("lang", language() === "zh" ? "en" : "zh", t("page.other_language")),
    toggle("theme", otherTheme, t(`page.${otherTheme}`)),
  );
}
