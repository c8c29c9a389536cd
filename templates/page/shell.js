// The frame around the views: title, tabs, language and theme.

import { drawCharts } from "./chart.js";
import { shell } from "./data.js";
import { el, fill } from "./dom.js";
import { link, onSelection, prefer, selected } from "./state.js";
import { language, t } from "./text.js";
import { choose, notice, unmetRequests } from "./widgets.js";

/**
 * @typedef {object} View
 * @property {string} id Its value of the fragment's `view`.
 * @property {string} label The text key of its tab.
 * @property {() => any} render Its elements. Runs again whenever the selection, language or theme changes.
 * @property {string} [question] The text key of the reader's question that it answers, which groups the tabs.
 * @property {boolean} [needsBlocks] It reads the bulk data at the end of the file, so it waits for that to load.
 */

const systemDark = matchMedia("(prefers-color-scheme: dark)");
const header = document.querySelector("header");
const main = document.querySelector("main");
const footer = document.querySelector("footer");
let shownView = null;

/**
 * Runs the page.
 * @param {View[]} views
 */
export function start(views) {
  systemDark.addEventListener("change", () => draw(views));
  onSelection((scroll) => draw(views, scroll));
}

function theme() {
  const chosen = selected("theme");
  if (chosen === "light" || chosen === "dark") return chosen;
  return systemDark.matches ? "dark" : "light";
}

function draw(views, earlierScroll) {
  const options = views.map((view) => ({ value: view.id, label: t(view.label), view }));
  const { view } = choose({ key: "view", label: t("page.view"), options });
  const focused = document.activeElement === document.body ? null : document.activeElement;
  const scroll = earlierScroll ?? (view === shownView ? scrollY : 0);
  drawFrame(views, view);
  if (view.needsBlocks && document.readyState === "loading") {
    document.addEventListener("DOMContentLoaded", () => draw(views), { once: true });
    return;
  }
  const content = view.render();
  fill(main, shell.simulated && notice(t("page.simulated"), "simulated"), unmetRequests(), content);
  main.dataset.fragment = location.hash;
  shownView = view;
  if (focused) {
    // A link inside the old view is gone, so the keyboard carries on from the new view's tab.
    const successor = document.getElementById(focused.id) ?? document.getElementById(`tab-${view.id}`);
    successor?.focus({ preventScroll: true });
  }
  scrollTo(0, scroll);
  drawCharts();
}

function drawFrame(views, current) {
  const title = t(`${shell.page}.title`);
  const otherLanguage = language() === "zh" ? "en" : "zh";
  const otherTheme = theme() === "dark" ? "light" : "dark";
  document.documentElement.lang = language() === "zh" ? "zh-CN" : "en";
  document.documentElement.dataset.theme = theme();
  document.title = `${title} · mstxan`;
  const masthead = el(
    "div",
    el("h1", el("span", "mstxan"), " ", title),
    el("nav", { "aria-label": t("page.views") }, views.length > 1 && tabGroups(views, current)),
    switchButton("lang", otherLanguage, t("page.other_language")),
    switchButton("theme", otherTheme, t(`page.${otherTheme}`)),
  );
  fill(header, masthead);
  fill(footer, t("page.footer", { version: shell.version }));
}

function tabGroups(views, current) {
  const tab = ({ id, label }) =>
    el("a", { id: `tab-${id}`, href: link({ view: id }), "aria-current": id === current.id && "page" }, t(label));
  const questions = new Set(views.map((view) => view.question));
  return [...questions].map((question) => {
    const tabs = el("div", views.filter((view) => view.question === question).map(tab));
    if (!question) return tabs;
    const caption = el("span", { "aria-hidden": "true" }, t(question));
    return el("div", { class: "question", role: "group", "aria-label": t(question) }, caption, tabs);
  });
}

const switchButton = (key, value, label) =>
  el("button", { type: "button", id: `switch-${key}`, onclick: () => prefer({ [key]: value }) }, label);
