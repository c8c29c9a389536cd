// Sentences in the chosen language.

import { shell } from "./data.js";
import { selected } from "./state.js";

const written = document.documentElement.lang;

export function language() {
  const chosen = selected("lang");
  return chosen === "en" || chosen === "zh" ? chosen : written;
}

/** A Python Message, which arrives as { en, zh }. Plain text passes through. */
export const say = (message) => (message?.constructor === Object ? message[language()] : message);

/** The sentence "topic.name" of templates/text/<topic>.json, with its {placeholders} filled. */
export function t(key, values = {}) {
  const dot = key.indexOf(".");
  const entry = shell.text[key.slice(0, dot)]?.[key.slice(dot + 1)];
  if (!entry) throw new Error(`No text for ${key}`);
  return say(entry).replace(/\{(\w+)\}/g, (_, name) => say(values[name]));
}

const SECTIONS = ["cluster", "versions", "profiler", "parallel", "environment", "training", "metadata"];

/** The heading under which a setting is listed. */
export const sectionName = ({ section }) => (SECTIONS.includes(section) ? t(`page.section_${section}`) : section);
